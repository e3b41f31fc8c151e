package bitpage

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

func TestValidateAgreesWithRoaring(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for _, containers := range []uint64{1, 3, 4, 9} {
		users := roaring.New()
		for key := range containers {
			for range []int{20, 30, 6000}[key%3] {
				first := key<<16 + random.Uint64N(65_000)
				users.AddRange(first, first+[]uint64{200, 1, 1}[key%3])
			}
		}
		whole := EncodePacked(users)[HeaderBytes:]
		for round := range 3000 {
			body := slices.Clone(whole)
			if round > 0 {
				body[random.IntN(min(len(body), 20+round))] ^= 1 << random.IntN(8)
			}
			read := roaring.New()
			if _, err := read.ReadFrom(bytes.NewReader(body)); err != nil {
				continue
			}
			ours, theirs := validate(read, string(body)), read.Validate()
			if (ours == nil) != (theirs == nil) || (round == 0 && ours != nil) {
				t.Fatalf("%d containers, round %d: %v, but roaring says %v", containers, round, ours, theirs)
			} else if ours != nil {
				refused++
			}
		}
	}
	if refused < 1000 {
		t.Errorf("only %d bitmaps were malformed", refused)
	}
}

// A nearly full page is held as runs, and must cost no more than a half-full one.
func BenchmarkDecodeAndJoinAMonth(b *testing.B) {
	for _, percent := range []int{50, 97} {
		random, values := rand.New(rand.NewPCG(1, 2)), make([]string, 30)
		for i := range values {
			users := roaring.New()
			for id := range 1 << 16 {
				if random.IntN(100) < percent {
					users.AddInt(id)
				}
			}
			values[i] = string(EncodePacked(users))
		}
		b.Run(fmt.Sprint(percent, "%"), func(b *testing.B) {
			for b.Loop() {
				var days []*roaring.Bitmap
				for _, value := range values {
					page, err := DecodePacked(value)
					days = append(days, page.Users)
					if err != nil {
						b.Fatal(err)
					}
				}
				UnionSize(days)
			}
		})
	}
}
