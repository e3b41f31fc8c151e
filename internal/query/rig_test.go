package query_test

import (
	"context"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// now is a Wednesday.
var now = time.Date(2026, 3, 11, 12, 30, 30, 0, time.UTC)

// idleFlusher delivers nothing, so that pending marks stay pending.
type idleFlusher struct {
	// catchUps counts the attempts at queries about the default event, which fail with err if that is set.
	catchUps int
	err      error
}

func (f *idleFlusher) CatchUp(context.Context) error {
	f.catchUps++
	return f.err
}

func (*idleFlusher) EraseNotice() string { return "" }

// rig is an engine over an in-memory Redis, on a clock that stands at now.
type rig struct {
	*query.Engine
	t       *testing.T
	server  *redistest.Server
	trips   *redistest.Interceptor
	store   *store.Store
	buffer  *buffer.Buffer
	flusher *idleFlusher
	clock   *config.ManualClock
}

func start(t *testing.T) *rig {
	r := &rig{t: t, server: redistest.Mini(t), flusher: &idleFlusher{}, clock: config.NewManualClock(now)}
	client := r.server.Client()
	r.trips = redistest.Intercept(client)
	wanted := calendar.Calendar{Zone: time.UTC, Keep: calendar.DefaultKeep}
	r.store = store.New(client, store.Config{Prefix: "app", Wanted: wanted, Now: r.clock.Now})
	r.buffer = buffer.New(r.clock.Now, 1<<20, 10)
	r.Engine = query.New(read.New(r.store, 1<<20), r.buffer, r.flusher, r.clock.Now)
	return r
}

func (r *rig) stored(event string, ago time.Duration, ids ...string) {
	r.t.Helper()
	storetest.Write(r.t, r.store, storetest.Marks(event, now.Add(-ago), ids...))
}

func (r *rig) pending(event string, ago time.Duration, ids ...string) {
	r.buffer.Hold([]buffer.Entry{storetest.Marks(event, now.Add(-ago), ids...)})
}

func (r *rig) wantCount(t *testing.T, maxAge time.Duration, want int) {
	t.Helper()
	if count, err := r.Count(t.Context(), query.Term{Event: "active"}, maxAge); err != nil || count.Users != want {
		t.Fatalf("count = %d, %v, want %d", count.Users, err, want)
	}
}
