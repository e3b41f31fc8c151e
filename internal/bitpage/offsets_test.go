package bitpage

import (
	"math/rand/v2"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

// fewUsers crowd around the places where a byte carries, so that two sets often overlap.
func fewUsers(random *rand.Rand) *roaring.Bitmap {
	users, starts := roaring.New(), []uint32{0, 1<<8 - 4, 1<<16 - 4, Bits - 8, random.Uint32N(Bits - 8)}
	for range random.IntN(1 << random.IntN(7)) {
		users.Add(starts[random.IntN(len(starts))] + random.Uint32N(8))
	}
	return users
}

func TestOffsetsAgreeWithBitmaps(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		a, b := fewUsers(random), fewUsers(random)
		offsets := OffsetsOf(a)
		if !offsets.Valid() || offsets.Len() != int(a.GetCardinality()) || !offsets.Bitmap().Equals(a) {
			t.Fatalf("seed %d: %v became %q", seed, a, offsets)
		}
		if got, want := offsets.Or(OffsetsOf(b)), OffsetsOf(roaring.Or(a, b)); got != want {
			t.Fatalf("seed %d: %v or %v = %q, want %q", seed, a, b, got, want)
		}
		if got, want := offsets.Except(b), OffsetsOf(roaring.AndNot(a, b)); got != want {
			t.Fatalf("seed %d: %v except %v = %q, want %q", seed, a, b, got, want)
		}
	}
}

func TestOffsetsAreValidOnlyIfWholeAscendingAndWithinAPage(t *testing.T) {
	for offsets, want := range map[Offsets]bool{
		"":                         true,
		"\x00\x00\x00\x0e\xff\xff": true,
		"\x0f\x00\x00":             false,
		"\x00\x00\x01\x00\x00\x01": false,
		"\x00\x01\x00\x00\x00\xff": false,
		"\x00\x00\x01\x00":         false,
	} {
		if offsets.Valid() != want {
			t.Errorf("%q: valid = %t, want %t", offsets, !want, want)
		}
	}
}
