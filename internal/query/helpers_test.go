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
	"github.com/rollcall/rollcall/internal/testkit/rig"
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

// engine is one over an in-memory Redis, on a clock that stands at now.
type engine struct {
	*query.Engine
	t       *testing.T
	trips   *redistest.Interceptor
	store   *store.Store
	server  *redistest.Server
	buffer  *buffer.Buffer
	flusher *idleFlusher
	clock   *config.ManualClock
}

func start(t *testing.T) *engine {
	actor := rig.NewActor(t, redistest.Mini(t))
	actor.Clock.Advance(now.Sub(actor.Clock.Now()))
	actor.Store.Wanted.Keep = calendar.DefaultKeep
	r := &engine{t: t, store: actor.Store, server: actor.Server, clock: actor.Clock, flusher: &idleFlusher{}}
	r.trips = redistest.Intercept(actor.Client)
	r.buffer = buffer.New(r.clock.Now, 1<<20, 10)
	r.Engine = query.New(read.New(r.store, 1<<20), r.buffer, r.flusher, r.clock.Now)
	t.Cleanup(r.Close)
	return r
}

func (r *engine) stored(event string, ago time.Duration, ids ...string) {
	r.t.Helper()
	rig.Write(r.t, r.store, rig.Marks(event, now.Add(-ago), ids...))
}

func (r *engine) pending(event string, ago time.Duration, ids ...string) {
	r.buffer.Hold([]buffer.Entry{rig.Marks(event, now.Add(-ago), ids...)})
}

func (r *engine) wantCount(t *testing.T, maxAge time.Duration, want int) {
	t.Helper()
	count, err := r.Count(t.Context(), query.Term{Event: "active"}, query.Filter{}, maxAge)
	if err != nil || count.Users != want {
		t.Fatalf("count = %d, %v, want %d", count.Users, err, want)
	}
}
