package bitpage

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

// randomBitmap mixes every kind of container, and notes its users in all.
func randomBitmap(random *rand.Rand, limit uint32, all map[uint32]bool) *roaring.Bitmap {
	users := roaring.New()
	switch start := random.Uint32N(limit - 20_000); random.IntN(6) {
	case 0:
		users.AddRange(uint64(start), uint64(start+random.Uint32N(20_000)))
	case 1:
		for range 9000 {
			users.Add(start + random.Uint32N(20_000))
		}
	}
	for range random.IntN(1 << random.IntN(12)) {
		users.Add(random.Uint32N(limit))
	}
	for id := range roaring.Values(users) {
		all[id] = true
	}
	return users
}

func TestUnionsMatchAPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for round := range 150 {
		limit := []uint32{Bits, 100_000, 3 * Bits}[round%3]
		all, bitmaps := map[uint32]bool{}, make([]*roaring.Bitmap, random.IntN(12))
		for i := range bitmaps {
			bitmaps[i] = randomBitmap(random, limit, all)
		}
		want := slices.Sorted(maps.Keys(all))
		if !slices.Equal(Union(bitmaps).ToArray(), want) || UnionSize(bitmaps) != len(want) {
			t.Fatalf("round %d: %d and %d users, want %d", round, Union(bitmaps).GetCardinality(), UnionSize(bitmaps), len(want))
		}
	}
}

func TestBothFormsOfAPageRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for round := range 150 {
		users := randomBitmap(random, Bits, map[uint32]bool{})
		users.Add(random.Uint32N(Bits))
		plain, err := DecodePlain(string(EncodePlain(users, int(users.Maximum()/8+1))))
		if err != nil || !plain.Equals(users) {
			t.Fatalf("round %d, plain: %v", round, err)
		}
		value := EncodePacked(users.Clone())
		if packed, err := DecodePacked(string(value)); err != nil || !packed.Users.Equals(users) {
			t.Fatalf("round %d, packed: %v", round, err)
		}
		value[random.IntN(len(value))] ^= 1 << random.IntN(8)
		if _, err := DecodePacked(string(value)); err == nil {
			t.Fatalf("round %d: a flipped bit went unnoticed", round)
		}
	}
}
