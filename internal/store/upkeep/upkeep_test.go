package upkeep_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// firstPage is where an event's lowest IDs of noon are in a tier.
func firstPage(event string, tier calendar.Tier) store.Location {
	return store.Ref{Event: event, Bucket: week.Buckets(noon.Unix())[tier]}.Location()
}

func (r *rig) wantPacked(pages uint64) {
	r.t.Helper()
	if must(r.t, r.Pack(r.t.Context())); r.PackedPages() != pages {
		r.t.Errorf("%d pages have been packed, want %d", r.PackedPages(), pages)
	}
}

func TestAPageIsPackedOnceItsBucketHasClosed(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		storetest.Write(t, r.Store, marks("active", noon, "1", "2"))
		r.clock.Advance(time.Minute + calendar.CloseAfter - time.Second)
		r.wantPacked(0)
		r.clock.Advance(time.Second)
		r.wantPacked(1) // the hour and the day are still open

		minute := firstPage("active", calendar.Minute)
		plainKeys, _ := r.server.Do("EXISTS", r.Keys.Plain(minute)).Int()
		ttl, _ := r.server.Do("TTL", r.Keys.Packed(minute)).Int()
		if want := (time.Minute + week.Keep[calendar.Minute] + calendar.Grace).Seconds(); plainKeys != 0 || float64(ttl) < want-60 || float64(ttl) > want+1 {
			t.Errorf("%d plain keys and a TTL of %d, want none and about %v", plainKeys, ttl, want)
		}
		storetest.WantStored(t, r.Store, "active", noon, "1", "2")
	})
}

func TestALateWriterIsMergedIntoThePackedPage(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		storetest.Write(t, r.Store, marks("active", noon, "1"))
		r.clock.Advance(2 * time.Minute)
		r.wantPacked(1)
		storetest.Write(t, open(t, r.server).Store, marks("active", noon, "2")) // by its clock the minute is still open
		r.wantPacked(2)
		storetest.WantStored(t, r.Store, "active", noon, "1", "2")
	})
}

func TestPruningRemovesOnlyTheEntriesOfExpiredPages(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		const month = 30 * 24 * time.Hour
		r.clock.Advance(-month)
		storetest.Write(t, r.Store, marks("gone", noon.Add(-month), "1"), marks("review", noon.Add(-month), append(storetest.Crowd(1), storetest.Crowd(bitpage.Bits)...)...))
		r.clock.Advance(month)
		storetest.Write(t, r.Store, marks("review", noon, storetest.Crowd(1)...))

		must(t, r.Prune(t.Context()))
		list, err := r.ReadEventList(t.Context())
		must(t, err)
		found, err := r.ReadMetadata(t.Context(), "review")
		must(t, err)
		if pages := found.Registry["review"]; !slices.Equal(list.EventNames, []string{"review"}) || len(pages) != 1 || !pages[bitpage.Page{}].Holds(calendar.DateOf(noon)) {
			t.Errorf("events = %q with pages %v, want review with its first page", list.EventNames, pages)
		}
	})
}

func TestAClockThatIsAheadPrunesNothingLive(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		storetest.Write(t, r.Store, marks("review", noon, "1"))
		r.clock.Advance(365 * 24 * time.Hour)
		must(t, r.Prune(t.Context()))
		if found, err := r.ReadMetadata(t.Context(), "review"); err != nil || len(found.Registry["review"]) != 1 {
			t.Errorf("registry = %v, %v, want the page kept", found.Registry, err)
		}
	})
}
