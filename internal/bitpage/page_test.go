package bitpage

import (
	"maps"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/ident"
)

func TestSmallIDsFillAPageInEachLaneInTurn(t *testing.T) {
	for id, want := range map[uint32]Bit{
		0:                    {},
		Bits - 1:             {Offset: Bits - 1},
		Bits:                 {Page: Page{Lane: 1, Number: 1}},
		SmallLanes*Bits + 5:  {Page{Lane: 0, Number: SmallLanes}, 5},
		ident.SmallLimit - 1: {Page{Lane: 1, Number: 273}, 65535},
	} {
		if got := SmallBit(id); got != want || got.Page.Base()+got.Offset != id {
			t.Errorf("SmallBit(%d) = %v, want %v", id, got, want)
		}
	}
}

// Stored names would be lost to a release that hashed them differently.
func TestAUsersLaneNeverChanges(t *testing.T) {
	for id, want := range map[string]string{"7": "i0", "983040": "i1", "268435456": "n1", "07": "n3", "ada": "n0", "用户": "n2"} {
		if got := LaneOf(id).String(); got != want {
			t.Errorf("LaneOf(%q) = %s, want %s", id, got, want)
		}
	}
}

func TestPagesSortAsSmallIDsAscendingAndThenNamesByPartition(t *testing.T) {
	want := []Page{{0, 0}, {15, 15}, {0, 16}, {PartitionLane(0), 0}, {PartitionLane(0), 1}, {PartitionLane(1), 0}}
	got := slices.Clone(want)
	slices.Reverse(got)
	slices.SortFunc(got, Page.Compare)
	if !slices.Equal(got, want) {
		t.Errorf("order = %v, want %v", got, want)
	}
}

func TestSplitGivesTheSamePagesForFewUsersAndForMany(t *testing.T) {
	for _, perPage := range []uint32{1, 200} {
		users, want := ident.UsersOf("ada"), Pages{}
		for _, first := range []uint32{0, Bits - perPage, Bits, 40 * Bits, ident.SmallLimit - perPage} {
			for id := first; id < first+perPage; id++ {
				users.Small.Add(id)
				want.Add(SmallBit(id))
			}
		}
		if got := Split(users); !maps.EqualFunc(got, want, func(a, b *roaring.Bitmap) bool { return a.Equals(b) }) {
			t.Errorf("%d users a run: pages = %v, want %v", perPage, got, want)
		}
	}
}
