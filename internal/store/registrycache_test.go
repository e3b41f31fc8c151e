package store_test

import (
	"fmt"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// withPattern returns metadata that answers for a pattern. No journal is followed, so the test tells the cache of changes.
func withPattern(t *testing.T, r *rig.Actor, pattern string) *store.Metadata {
	t.Helper()
	found, err := r.Store.ReadMetadata(t.Context())
	testkit.Must(t, err)
	_, err = r.Store.AddFollowed(t.Context(), &found, []string{pattern}, r.Store.Now())
	testkit.Must(t, err)
	return &found
}

func TestTheRegistryCacheKnowsAnEventsLanesOnceItHasBeenRead(t *testing.T) {
	r := rig.NewActor(t, redistest.Mini(t))
	const inSheetsOfLane2 = 2*bitpage.Bits + 70_000
	rig.Write(t, r.Store, rig.Marks("review", rig.Noon, rig.Crowd(1)...), rig.Marks("review", rig.Noon, fmt.Sprint(inSheetsOfLane2)))
	if _, known := r.Store.Registry.LikelyLanes("review"); known {
		t.Error("the lanes of an event that was only written count as known")
	}
	_, err := r.Store.ReadRepaired(t.Context(), store.MetadataScope{Events: []string{"review", "never"}})
	testkit.Must(t, err)
	for event, want := range map[string]bitpage.LaneSet{"review": 0b101, "never": 0} {
		if lanes, known := r.Store.Registry.LikelyLanes(event); !known || lanes != want {
			t.Errorf("%s has the lanes %b (known: %t), want %b", event, lanes, known, want)
		}
	}
}

func TestAGroupIsCurrentUntilAChangeAddsToOneOfItsEvents(t *testing.T) {
	r := rig.NewActor(t, redistest.Mini(t))
	rig.Write(t, r.Store, rig.Marks("course:1", rig.Noon, rig.Crowd(1)...))
	today := calendar.DateOf(rig.Noon)
	found := withPattern(t, r, "course:*")

	r.Store.Registry.NoteChange(journal.Change{Event: "course:1"}, today)
	r.Store.Registry.NoteChange(journal.Change{Event: "other"}, today)
	r.Store.Registry.NoteRegistered("an earlier era", nil)
	if !r.Store.Registry.HasCurrentGroups(found) {
		t.Error("a known page, another event or a writer who is behind has made the group outdated")
	}
	rig.Write(t, r.Store, rig.Marks("course:2", rig.Noon, rig.Crowd(1)...))
	r.Store.Registry.NoteChange(journal.Change{Event: "course:2"}, today)
	if r.Store.Registry.HasCurrentGroups(found) || !withPattern(t, r, "course:*").Knows("course:2") {
		t.Error("want the old group outdated, and the new event in the next one")
	}
}

func TestAnEmptyGroupIsCurrentUntilItsFirstEventIsMarked(t *testing.T) {
	r := rig.NewActor(t, redistest.Mini(t))
	today := calendar.DateOf(rig.Noon)
	found := withPattern(t, r, "course:*")

	r.Store.Registry.NoteChange(journal.Change{Event: "other"}, today)
	if !r.Store.Registry.HasCurrentGroups(found) {
		t.Error("another event has made the group outdated")
	}
	r.Store.Registry.NoteChange(journal.Change{Event: "course:1"}, today)
	if r.Store.Registry.HasCurrentGroups(found) {
		t.Error("the group is current, so a result that lacks the new event would be cached")
	}
}

func TestPatternsReadTheRegistryAgainOnlyAfterAGap(t *testing.T) {
	r := rig.NewActor(t, redistest.Mini(t))
	rig.Write(t, r.Store, rig.Marks("course:1", rig.Noon, "1"))
	withPattern(t, r, "course:*")
	rig.Write(t, r.Store, rig.Marks("course:2", rig.Noon, "1"))
	if withPattern(t, r, "course:*").Knows("course:2") {
		t.Error("the registry was read again without a gap")
	}
	r.Store.Registry.NoteGap()
	if !withPattern(t, r, "course:*").Knows("course:2") {
		t.Error("the registry was not read again after a gap")
	}
}
