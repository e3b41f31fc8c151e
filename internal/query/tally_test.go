package query

import (
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
)

// randomSteps has regulars, who come on most steps, among users who come seldom.
func randomSteps(random *rand.Rand, n, regulars, others, spread int) []*roaring.Bitmap {
	steps := make([]*roaring.Bitmap, n)
	for i := range steps {
		steps[i] = roaring.New()
		for range regulars {
			steps[i].AddInt(random.IntN(regulars) * (spread / regulars))
		}
		for range others {
			steps[i].AddInt(random.IntN(spread))
		}
	}
	return steps
}

func TestEveryWayToTallyMatchesAPlainCount(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var scratch userTally // shared, as between the pages of a query
	for _, shape := range [][4]int{{1, 0, 10, 100}, {5, 3, 3, 1 << 21}, {60, 200, 2000, 200_000}, {100, 70, 0, 70}, {40, 0, 3000, 70_000}, {6, 65_536, 60_000, 65_536}} {
		n := shape[0]
		members, returns := randomSteps(random, n+1, shape[1], shape[2], shape[3]), randomSteps(random, n, shape[1], shape[2], shape[3])
		earlier, members := members[0], members[1:]
		wantActive, wantNew, seen := emptyCohorts(n), emptyCohorts(n), earlier.Clone()
		for i, users := range members {
			for user := range roaring.Values(users) {
				tables := [][]CohortCounts{wantActive}
				if seen.CheckedAdd(user) {
					tables = append(tables, wantNew)
				}
				for _, table := range tables {
					table[i].Size++
					for k, later := range returns[i:] {
						if later.Contains(user) {
							table[i].Returned[k]++
						}
					}
				}
			}
		}

		gotActive, gotNew := emptyCohorts(n), emptyCohorts(n)
		scratch.tally(gotActive, members, returns)
		page := newcomers{perStep: 2}
		page.Add(0, earlier)
		for i := range n - 1 {
			page.Add(2*i+1, members[i])
			page.Add(2*i+2, returns[i])
		}
		page.Seal()
		page.addTo(gotNew, members[n-1], returns[n-1])
		if !reflect.DeepEqual(gotActive, wantActive) || !reflect.DeepEqual(gotNew, wantNew) {
			t.Errorf("%v: the first cohorts are %v and %v, want %v and %v", shape, gotActive[0], gotNew[0], wantActive[0], wantNew[0])
		}
	}
}
