package compact_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// wantPacked packs, and checks how many pages the actor has packed in all.
func wantPacked(t *testing.T, a *rig.Actor, pages uint64) {
	t.Helper()
	testkit.Must(t, a.Compactor.Pack(t.Context()))
	if a.Compactor.PackedPages() != pages {
		t.Errorf("%d pages have been packed, want %d", a.Compactor.PackedPages(), pages)
	}
}

func TestAPageIsPackedOnceItsBucketHasClosed(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		rig.Write(t, a.Store, rig.Marks("active", rig.Noon, "1", "2"))
		a.Clock.Advance(time.Minute + calendar.CloseAfter - time.Second)
		wantPacked(t, a, 0)
		a.Clock.Advance(time.Second)
		wantPacked(t, a, 1) // the hour and the day are still open

		minute := rig.FirstPage("active", calendar.Minute)
		plainKeys, _ := a.Server.Do("EXISTS", a.Store.Keys.Plain(minute)).Int()
		ttl, _ := a.Server.Do("TTL", a.Store.Keys.Packed(minute)).Int()
		if want := (time.Minute + rig.Week.Keep[calendar.Minute] + calendar.Grace).Seconds(); plainKeys != 0 || float64(ttl) < want-60 || float64(ttl) > want+1 {
			t.Errorf("%d plain keys and a TTL of %d, want none and about %v", plainKeys, ttl, want)
		}
		rig.WantStored(t, a.Store, "active", rig.Noon, "1", "2")
	})
}

func TestALateWriterIsMergedIntoThePackedPage(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		rig.Write(t, a.Store, rig.Marks("active", rig.Noon, "1"))
		a.Clock.Advance(2 * time.Minute)
		wantPacked(t, a, 1)
		rig.Write(t, rig.NewActor(t, a.Server).Store, rig.Marks("active", rig.Noon, "2")) // by its clock the minute is still open
		wantPacked(t, a, 2)
		rig.WantStored(t, a.Store, "active", rig.Noon, "1", "2")
	})
}

func TestPruningRemovesOnlyTheEntriesOfExpiredPages(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		a.Server.Breaks(redistest.Registered) // the pages expire only by the test's clock
		const month = 30 * 24 * time.Hour
		a.Clock.Advance(-month)
		rig.Write(t, a.Store, rig.Marks("gone", rig.Noon.Add(-month), "1"), rig.Marks("review", rig.Noon.Add(-month), append(rig.Crowd(1), rig.Crowd(bitpage.Bits)...)...))
		a.Clock.Advance(month)
		rig.Write(t, a.Store, rig.Marks("review", rig.Noon, rig.Crowd(1)...))

		testkit.Must(t, a.Compactor.Prune(t.Context()))
		list, err := a.Store.ReadEventList(t.Context())
		testkit.Must(t, err)
		found, err := a.Store.ReadMetadata(t.Context(), "review")
		testkit.Must(t, err)
		if pages := found.Registry["review"]; !slices.Equal(list.EventNames, []string{"review"}) || len(pages) != 1 || !pages[bitpage.Page{}].Holds(calendar.DateOf(rig.Noon)) {
			t.Errorf("events = %q with pages %v, want review with its first page", list.EventNames, pages)
		}
	})
}

func TestAClockThatIsAheadPrunesNothingLive(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		rig.Write(t, a.Store, rig.Marks("review", rig.Noon, "1"))
		a.Clock.Advance(365 * 24 * time.Hour)
		testkit.Must(t, a.Compactor.Prune(t.Context()))
		if found, err := a.Store.ReadMetadata(t.Context(), "review"); err != nil || len(found.Registry["review"]) != 1 {
			t.Errorf("registry = %v, %v, want the page kept", found.Registry, err)
		}
	})
}
