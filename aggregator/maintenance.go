package aggregator

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
)

// Settings is what all processes of a namespace agree on.
type Settings struct {
	// Zone is the one whose hours and days are counted.
	Zone *time.Location
	// Keep is the retention.
	Keep Keep
	// Format is the storage format.
	Format int
}

// Settings returns the namespace's zone and retention, and records them if the
// namespace is new. It fails with ErrConflict if an option contradicts them, except
// that the [WithZone] of a new process changes the zone of a namespace without marks.
// Once it has succeeded it does no more I/O; a change that another process has
// made shows after the next query, or within a few seconds.
func (a *Aggregator) Settings(ctx context.Context) (Settings, error) {
	recorded, err := a.store.Calendar(ctx)
	keep := Keep{
		Minutes: recorded.Keep[calendar.Minute],
		Hours:   recorded.Keep[calendar.Hour],
		Days:    recorded.Keep[calendar.Day],
	}
	return Settings{Zone: recorded.Zone, Keep: keep, Format: store.Format}, err
}

// SetKeep changes the namespace's retention in place and returns the settings.
// A field that is zero stays as it is. Marks and queries go on meanwhile, and
// every process follows, also one whose [WithKeep] has an earlier value.
//
// Lowering a field deletes what is older for good, so it fails with ErrBadRequest
// unless discard is set. Raising one brings nothing back: where days had expired,
// answers warn "expired", and where minutes or hours had, windows widen to the
// next tier. Steps of a series are partial there.
//
// It visits every key of the tiers that change, and reports to [ReportProgress].
// It is safe to repeat. If it fails half way, any running process finishes the
// change within a few minutes.
func (a *Aggregator) SetKeep(ctx context.Context, keep Keep, discard bool) (Settings, error) {
	if a.closed.Load() {
		return Settings{}, ErrClosed
	}
	defer a.engine.DiscardLook()
	wanted := calendar.Keep{keep.Minutes, keep.Hours, keep.Days}
	if err := a.arrivals.CheckKeep(ctx, wanted); err != nil {
		return Settings{}, err
	}
	if err := a.admin.SetKeep(ctx, wanted, discard); err != nil {
		return Settings{}, err
	}
	return a.Settings(ctx)
}

// Reclaim removes from the dictionary the names that are in no stored bucket, which frees
// their places among [WithMaxNames], and returns how many. It reads all the history of
// names at least twice, and changes no answer: a user who becomes active meanwhile stays the same
// user. It is safe to repeat. Processes run it by themselves each week, and when the dictionary is nearly full.
func (a *Aggregator) Reclaim(ctx context.Context) (removed int, err error) {
	if a.closed.Load() {
		return 0, ErrClosed
	}
	return a.admin.Reclaim(ctx)
}

// ReportProgress returns a context in which erasing, dropping, reclaiming, changing
// retention, backup and restore tell report how far they have come. The units are
// each operation's own, and total is 0 while it is unknown. Calls come one at a
// time, from any goroutine, and hold the operation up until they return.
func ReportProgress(ctx context.Context, report func(done, total int64)) context.Context {
	return store.WithProgress(ctx, report)
}
