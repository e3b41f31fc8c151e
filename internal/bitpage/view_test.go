package bitpage

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/RoaringBitmap/roaring/v2"
)

// evenUsers is a page of bitmap containers.
func evenUsers() *roaring.Bitmap {
	return roaring.FromDense(slices.Repeat([]uint64{0x5555555555555555}, Bits/64), true)
}

func TestAViewSharesItsValueButNothingMadeFromItDoes(t *testing.T) {
	body := EncodePacked(evenUsers())[HeaderBytes:]
	view, err := viewOf(unsafe.String(&body[0], len(body)))
	if err != nil {
		t.Fatal(err)
	}
	one := roaring.BitmapOf(1)
	made := map[string]*roaring.Bitmap{
		"a clone":      view.Clone(),
		"a union":      Union(Parts{one, view}),
		"a difference": roaring.AndNot(view, one),
	}
	const last = Bits - 2
	body[len(body)-1] = 0
	if view.Contains(last) {
		t.Error("the view is a copy")
	}
	for name, users := range made {
		if !users.Contains(last) {
			t.Errorf("%s keeps the view's value in memory", name)
		}
	}
}

func TestAValueThatIsCutAnywhereIsRefusedEvenWithTheRightHash(t *testing.T) {
	users := roaring.BitmapOf(1, 5, 1<<16, 2<<16)
	users.AddRange(3<<16, 3<<16+100)
	for _, whole := range [][]byte{EncodePacked(users), EncodePacked(roaring.BitmapOf(1, 5, 1<<16))} {
		for end := HeaderBytes; end < len(whole); end++ {
			if _, err := DecodePacked(string(seal(slices.Clone(whole[:end]), packedMagic))); err == nil {
				t.Errorf("%d of %d bytes were taken for a page", end, len(whole))
			}
		}
	}
}

func TestAViewIsChargedForTheAllocationThatItKeeps(t *testing.T) {
	for _, limit := range []uint64{100, 3000, 1 << 16, 4 << 16, Bits} {
		users := evenUsers()
		users.RemoveRange(limit, Bits)
		value := string(EncodePacked(users))
		page, err := DecodePacked(value)
		allocated := int64(cap(slices.Grow([]byte(nil), len(value))))
		if err != nil || page.HeapBytes < allocated || page.HeapBytes > allocated*7/6+2000 {
			t.Errorf("a value in %d bytes is charged %d, %v", allocated, page.HeapBytes, err)
		}
	}
}
