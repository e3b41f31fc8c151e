package store_test

import (
	"fmt"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// withPattern returns metadata that answers for a pattern. No journal is followed, so the test tells the cache of changes.
func (r *rig) withPattern(pattern string) *store.Metadata {
	r.t.Helper()
	found, err := r.ReadMetadata(r.t.Context())
	must(r.t, err)
	_, err = r.AddPatterns(r.t.Context(), &found, []string{pattern})
	must(r.t, err)
	return &found
}

func TestTheRegistryCacheKnowsAnEventsLanesOnceItHasBeenRead(t *testing.T) {
	r := open(t, redistest.Mini(t), week)
	const inSheetsOfLane2 = 2*bitpage.Bits + 70_000
	storetest.Write(t, r.Store, marks("review", noon, storetest.Crowd(1)...), marks("review", noon, fmt.Sprint(inSheetsOfLane2)))
	if _, known := r.Registry.LikelyLanes("review"); known {
		t.Error("the lanes of an event that was only written count as known")
	}
	_, err := r.ReadRepaired(r.t.Context(), store.Scope{Events: []string{"review", "never"}})
	must(t, err)
	for event, want := range map[string]bitpage.LaneSet{"review": 0b101, "never": 0} {
		if lanes, known := r.Registry.LikelyLanes(event); !known || lanes != want {
			t.Errorf("%s has the lanes %b (known: %t), want %b", event, lanes, known, want)
		}
	}
}

func TestAGroupIsCurrentUntilAChangeAddsToOneOfItsEvents(t *testing.T) {
	r := open(t, redistest.Mini(t), week)
	storetest.Write(t, r.Store, marks("course:1", noon, storetest.Crowd(1)...))
	today := calendar.DateOf(noon)
	found := r.withPattern("course:*")

	r.Registry.NoteChange(journal.Change{Event: "course:1"}, today)
	r.Registry.NoteChange(journal.Change{Event: "other"}, today)
	if !r.Registry.HasCurrentGroups(found) {
		t.Error("a known page or another event has made the group outdated")
	}
	storetest.Write(t, r.Store, marks("course:2", noon, storetest.Crowd(1)...))
	r.Registry.NoteChange(journal.Change{Event: "course:2"}, today)
	if r.Registry.HasCurrentGroups(found) || !r.withPattern("course:*").Knows("course:2") {
		t.Error("want the old group outdated, and the new event in the next one")
	}
}

func TestPatternsReadTheRegistryAgainOnlyAfterAGap(t *testing.T) {
	r := open(t, redistest.Mini(t), week)
	storetest.Write(t, r.Store, marks("course:1", noon, "1"))
	r.withPattern("course:*")
	storetest.Write(t, r.Store, marks("course:2", noon, "1"))
	if r.withPattern("course:*").Knows("course:2") {
		t.Error("the registry was read again without a gap")
	}
	r.Registry.NoteGap()
	if !r.withPattern("course:*").Knows("course:2") {
		t.Error("the registry was not read again after a gap")
	}
}
