package query

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

// mixedSteps has steps that are empty, sparse and dense, and whose users reach further as they go on.
func mixedSteps(random *rand.Rand, n, firstUsers int) []*roaring.Bitmap {
	steps := make([]*roaring.Bitmap, n)
	for i := range steps {
		users := []int{0, 20, 900, 6000, 20_000}[random.IntN(5)]
		if i < 2 {
			users = i * firstUsers
		}
		steps[i] = randomSteps(random, 1, min(users, 10), users, 30_000+i*120_000/n)[0]
	}
	return steps
}

func TestVisitsMatchAPlainCount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{1, 2, 3, 5, 9, 17, 40, 4} {
		steps := mixedSteps(random, n, 9000)
		visits := NewVisits()
		counts := map[uint32]int{}
		for i, users := range steps {
			if i < n-1 {
				visits.Add(i, users)
			}
			for user := range roaring.Values(users) {
				counts[user]++
			}
		}
		visits.Seal()
		want := make([]int, 2*n+2)
		for _, count := range counts {
			want[count]++
		}
		if got := visits.Histogram(steps[n-1]); !slices.Equal(got[1:], want[1:len(got)]) || slices.Max(want[len(got):]) > 0 {
			t.Errorf("%d steps have the histogram %v, want %v", n, got, want)
		}
		for least := 1; least <= min(n+1, 12); least++ {
			got, enough := visits.atLeast(least, steps[n-1:]), 0
			for _, users := range want[least:] {
				enough += users
			}
			isTooSeldom := func(user uint32) bool { return counts[user] < least }
			if int(got.GetCardinality()) != enough || slices.ContainsFunc(got.ToArray(), isTooSeldom) {
				t.Errorf("%d users are in %d of %d steps, want %d", got.GetCardinality(), least, n, enough)
			}
		}
	}
}

func TestBothRollingWindowsMatchPlainUnions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][2]int{{3, 2}, {12, 2}, {12, 3}, {13, 3}, {14, 3}, {30, 7}, {9, 30}, {20, mostDenseSteps + 1}} {
		n, width := shape[0], shape[1]
		scratch := &rollingScratch{width: width, steps: n} // shared, as between the pages of a query
		for _, firstUsers := range []int{9000, 50, 9000} {
			steps := mixedSteps(random, n-1, firstUsers)
			page := &rollingPage{scratch: scratch}
			var want []int
			for i, users := range steps {
				page.Add(i, users)
				want = append(want, int(roaring.FastOr(steps[max(i+1-width, 0):i+1]...).GetCardinality()))
			}
			page.Seal()
			if !slices.Equal(page.counts, want) || !page.recent.Bitmap().Equals(roaring.FastOr(steps[max(n-width, 0):]...)) {
				t.Errorf("%d steps of width %d have the counts %v, want %v, or the wrong recent users", n, width, page.counts, want)
			}
		}
	}
}

func TestOverlapsMatchRoarings(t *testing.T) {
	steps := mixedSteps(rand.New(rand.NewPCG(1, 2)), 25, 3000)
	for _, users := range steps {
		for i, got := range Overlaps(users, steps...) {
			if want := int(users.AndCardinality(steps[i])); got != want {
				t.Errorf("%d users overlap with %d in %d, want %d", users.GetCardinality(), steps[i].GetCardinality(), got, want)
			}
		}
	}
}
