package bitpage

import (
	"math/rand/v2"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/ident"
)

func TestCompressedUsersStayTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(count, from, to int) *roaring.Bitmap {
		users := roaring.New()
		for range count {
			users.AddInt(from + random.IntN(to-from))
		}
		return users
	}
	run := roaring.New()
	run.AddRange(70_000, 200_000)
	sets := []*roaring.Bitmap{
		roaring.New(), roaring.BitmapOf(0), roaring.BitmapOf(Bits - 1), roaring.BitmapOf(0, 1, 2, 63, 64, Bits-1), run,
		draw(300, 0, Bits), draw(50_000, 0, Bits), draw(100_000, 0, Bits), draw(600_000, 0, Bits), draw(3000, 0, 1000),
		roaring.Or(draw(3000, 500_000, 504_000), draw(3000, 0, Bits)), draw(5000, 0, 3*Bits),
	}
	for range 200 {
		sets = append(sets, draw(random.IntN(200), 0, 1+random.IntN(2000)))
	}
	for i, users := range sets {
		compressed := Compress(users)
		if !compressed.Bitmap().Equals(users) || compressed.Len() != int(users.GetCardinality()) {
			t.Fatalf("set %d has changed", i)
		}
		if most := ident.BitmapHeapBytes(users) + 100; int64(compressed.HeapBytes()) > most {
			t.Errorf("set %d takes %d bytes, want at most %d", i, compressed.HeapBytes(), most)
		}
		for _, few := range []*roaring.Bitmap{users, draw(2000, 0, 3000), draw(2000, 0, Bits), roaring.BitmapOf(0, Bits-1, 9*Bits)} {
			if !compressed.Among(few).Equals(roaring.And(users, few)) {
				t.Fatalf("set %d has the wrong users among %d", i, few.GetCardinality())
			}
		}
	}
	if users := sets[6]; 8*Compress(users).HeapBytes() > 7*int(users.GetCardinality()) {
		t.Errorf("one user in 20 takes over 7 bits: %d bytes", Compress(users).HeapBytes())
	}
}
