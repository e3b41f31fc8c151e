package read_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// fromCache returns an event's users of this minute and the one before, as a reused query finds them after a new look.
func (r *reading) fromCache(event string) (users []uint32, err error) {
	ctx, now := r.t.Context(), r.Clock.Now()
	look := testkit.Get(r.Reader.BeginReusable(ctx))(r.t)
	query, err := look.Reuse(ctx, now, []string{event})
	if err != nil { // it has had to read the registry
		query = testkit.Get(look.Reuse(ctx, now, []string{event}))(r.t)
	}
	err = query.Read(ctx, read.Plan{
		Sources: []store.Source{minutes(event, now.Add(-time.Minute), 2)}, Pages: []bitpage.Page{{}},
		Visit: func(_ bitpage.Page, _ int, parts bitpage.Parts) error {
			users = bitpage.Union(parts).ToArray()
			return nil
		},
	})
	return users, err
}

func TestTheNextMinutesPagesAreCachedBeforeItBegins(t *testing.T) {
	// The default event has keys of its own, and the other is in sheets.
	for _, event := range []string{"active", "login"} {
		t.Run(event, func(t *testing.T) {
			each(t, func(t *testing.T, r *reading) {
				writer, next := rig.NewActor(t, r.Server), rig.Noon.Add(time.Minute)
				writer.Mark(event, "1")
				writer.Clock.Advance(time.Minute) // a clock that is ahead, before the reader follows the journal
				rig.Write(t, writer.Store, rig.Marks(event, next, "2"))
				writer.Fold()
				if _, err := r.fromCache(event); !errors.Is(err, read.ErrNotCached) {
					t.Fatalf("got %v, want that nothing is cached yet", err)
				}
				r.firstPage(nil, minutes(event, rig.Noon.Add(-time.Minute), 2))
				testkit.Must(t, r.Reader.FetchUpcoming(t.Context()))

				rig.Write(t, writer.Store, rig.Marks(event, next, "3"))
				r.Clock.Advance(time.Minute)
				if got, err := r.fromCache(event); err != nil || !slices.Equal(got, []uint32{1, 2, 3}) {
					t.Errorf("in the next minute the cache has %v (%v), want [1 2 3]", got, err)
				}

				testkit.Must(t, r.Reader.FetchUpcoming(t.Context()))
				sent := redistest.Record(r.Client)
				r.Clock.Advance(time.Minute)
				testkit.Must(t, r.Reader.FetchUpcoming(t.Context()))
				if trips := sent.RoundTrips(); trips > 0 {
					t.Errorf("%d round trips were made although nobody asks any more", trips)
				}
			})
		})
	}
}
