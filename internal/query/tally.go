package query

import (
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// blockUsers is how many users are tallied at a time: those of one container of a bitmap.
const blockUsers = 1 << 16

// mostRareSteps is up to how many of n steps it is cheaper to count a user's
// pairs of steps one by one than to give the user a bit in every step.
func mostRareSteps(n int) int { return n/16 + 1 }

func tallyBytes(n int) int64 {
	return int64(blockUsers*(6+2*mostRareSteps(n)+n/8) + min(n, mostDenseSteps)*PageBytes)
}

// userTally is the scratch memory for working out one page of a retention table. A user is rare
// if they returned in at most mostRareSteps, and otherwise frequent. The zero value is ready for use.
type userTally struct {
	visits []uint16 // by user: the steps in which they returned
	// place is, for a rare user, how many of their steps are listed so far, and for a frequent one, their bit.
	place []uint16
	steps []uint16 // mostRareSteps for each rare user
	rows  []uint64 // for each step, the frequent users who returned in it

	lastReturn stepsByUser
}

// tallyOnOrAfter adds one page to a table whose cells take in all later returns,
// so that only each user's last one matters.
func (t *userTally) tallyOnOrAfter(cohorts []CohortCounts, members, returns []*roaring.Bitmap) {
	clear(t.lastReturn)
	for step, users := range returns {
		t.lastReturn.note(users, step)
	}
	for i, users := range members {
		cohorts[i].Size += int(users.GetCardinality())
		later := 0
		for k, leaving := range slices.Backward(t.lastReturn.histogram(users, len(returns))[i:]) {
			later += int(leaving)
			cohorts[i].Returned[k] += later
		}
	}
}

// tally adds one page to the table, in whichever of three ways is cheapest.
// Roaring intersects dense bitmaps fast, but sparse ones slower than dense ones.
func (t *userTally) tally(cohorts []CohortCounts, members, returns []*roaring.Bitmap) {
	var marks, sparseMarks, end uint64
	words := 0
	for i, users := range members {
		cohorts[i].Size += int(users.GetCardinality())
		for _, stats := range []roaring.Statistics{users.Stats(), returns[i].Stats()} {
			marks += stats.Cardinality
			sparseMarks += stats.ArrayContainerValues + stats.RunContainerBytes
		}
		if !users.IsEmpty() {
			end = max(end, uint64(users.Maximum())+1)
		}
		words = max(words, wordsFor(users), wordsFor(returns[i]))
	}
	// Intersecting costs each sparse mark once for every step. Going by user costs each mark a few times.
	steps := uint64(len(cohorts))
	if sparseMarks*steps <= 4*marks+end {
		for i, users := range members {
			for k := 0; k < len(returns)-i && !users.IsEmpty(); k++ {
				cohorts[i].Returned[k] += int(users.AndCardinality(returns[i+k]))
			}
		}
		return
	}
	// Making the steps dense costs each word once for every cell, which is a small part of what a mark costs by user.
	const wordsForAMark = 16
	if steps <= mostDenseSteps && steps*steps/2*uint64(words) <= wordsForAMark*marks {
		t.tallyDense(cohorts, members, returns, words)
		return
	}
	for start := uint64(0); start < end; start += blockUsers {
		block := roaring.New()
		block.AddRange(start, start+blockUsers)
		t.tallyBlock(cohorts, within(block, members), within(block, returns))
	}
}

func (t *userTally) tallyDense(cohorts []CohortCounts, members, returns []*roaring.Bitmap, words int) {
	t.rows = zeroed(t.rows, (len(returns)+1)*words)
	row := func(step int) []uint64 { return t.rows[step*words:][:words] }
	for step, users := range returns {
		users.WriteDenseTo(row(step))
	}
	for i, users := range members {
		cohort := row(i)
		if users != returns[i] {
			cohort = row(len(returns))
			clear(cohort)
			users.WriteDenseTo(cohort)
		}
		for k := range cohorts[i].Returned {
			cohorts[i].Returned[k] += inBoth(cohort, row(i+k))
		}
	}
}

// within returns, for each of some bitmaps, those of its users who are among some others.
func within(some *roaring.Bitmap, each []*roaring.Bitmap) []*roaring.Bitmap {
	inside := make([]*roaring.Bitmap, len(each))
	for i, users := range each {
		inside[i] = roaring.And(users, some)
	}
	return inside
}

// tallyBlock goes from the last step to the first, so that what it has noted
// of a cohort's members is exactly their returns from then on.
func (t *userTally) tallyBlock(cohorts []CohortCounts, members, returns []*roaring.Bitmap) {
	n := len(cohorts)
	rare := mostRareSteps(n)
	words := t.placeUsers(returns, rare)
	t.steps = slices.Grow(t.steps[:0], blockUsers*rare)[:blockUsers*rare]
	t.rows = zeroed(t.rows, (n+1)*words)
	cohort := t.rows[n*words:] // one more row, for the frequent members of the step at hand
	for i := n - 1; i >= 0; i-- {
		row := t.rows[i*words:][:words]
		cells := cohorts[i].Returned
		for users := range bitpage.Batches(returns[i]) {
			for _, offset := range users {
				user := int(uint16(offset))
				place := int(t.place[user])
				if int(t.visits[user]) > rare {
					row[place/64] |= 1 << (place % 64)
				} else {
					t.steps[user*rare+place] = uint16(i)
					t.place[user]++
				}
			}
		}
		clear(cohort)
		for users := range bitpage.Batches(members[i]) {
			for _, offset := range users {
				user := int(uint16(offset))
				place := int(t.place[user])
				if int(t.visits[user]) > rare {
					cohort[place/64] |= 1 << (place % 64)
				} else {
					for _, step := range t.steps[user*rare:][:place] {
						cells[int(step)-i]++
					}
				}
			}
		}
		for k := range cells {
			cells[k] += inBoth(cohort, t.rows[(i+k)*words:][:words])
		}
	}
}

// placeUsers gives the frequent users consecutive bits, and returns how many words those take.
func (t *userTally) placeUsers(returns []*roaring.Bitmap, rare int) (words int) {
	t.visits = zeroed(t.visits, blockUsers)
	t.place = zeroed(t.place, blockUsers)
	frequent := 0
	for _, step := range returns {
		for users := range bitpage.Batches(step) {
			for _, offset := range users {
				user := uint16(offset)
				t.visits[user]++
				if int(t.visits[user]) == rare+1 {
					t.place[user] = uint16(frequent)
					frequent++
				}
			}
		}
	}
	return (frequent + 63) / 64
}
