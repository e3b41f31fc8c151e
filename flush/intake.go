package flush

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	intakeEvery = time.Second
	// newestMinutes of the bridge's keys are read again and again.
	newestMinutes = 3
)

// intake takes in the users that another service sets in the bridge's keys.
// They go straight to Redis, never through the buffer, since the keys can be
// read again. Except for caughtUp, it belongs to the holder of the turn.
type intake struct {
	bridge   *store.Bridge
	caughtUp atomic.Bool
	from     int64                     // the first minute that is still to read
	seen     map[int64]*roaring.Bitmap // what the newest minutes last held
	// readAt is when the last whole read began. New bits are no older, so
	// only erasures learnt of since then can concern them.
	readAt   time.Time
	erasures []learntErasures
}

type learntErasures struct {
	store.Erasures
	at time.Time
}

func newIntake(bridge *store.Bridge) *intake {
	return &intake{bridge: bridge, seen: map[int64]*roaring.Bitmap{}, readAt: time.Now().Add(-intakeEvery)}
}

func (in *intake) due() bool { return !in.caughtUp.Load() || time.Since(in.readAt) >= intakeEvery }

// fallBehind makes the next read cover all minutes, and queries wait for it.
func (in *intake) fallBehind(writesLost bool) {
	if in.caughtUp.Swap(false) || writesLost {
		in.from = 0
		clear(in.seen)
	}
}

func (in *intake) noteErasures(erasures store.Erasures) {
	in.erasures = append(in.erasures, learntErasures{erasures, time.Now()})
}

func (in *intake) mirror(ctx context.Context, entries []buffer.Entry) (failed []buffer.Entry, err error) {
	if failed, err = in.bridge.Mirror(ctx, entries); err != nil {
		return failed, err
	}
	for _, entry := range entries {
		if seen := in.seen[entry.Minute]; seen != nil && entry.Event == ident.DefaultEvent {
			seen.Or(&entry.Users.Small)
		}
	}
	return nil, nil
}

// CatchUp returns once Redis has what the bridge's keys held at the start or
// after the latest outage. Without a bridge it returns at once.
func (f *flusher) CatchUp(ctx context.Context) error {
	if f.intake == nil || f.intake.caughtUp.Load() {
		return nil
	}
	return f.forCaller(ctx, func(ctx context.Context) error {
		if f.intake.caughtUp.Load() {
			return nil
		}
		return f.takeIn(ctx)
	})
}

// takeIn needs the turn.
func (f *flusher) takeIn(ctx context.Context) error {
	in, began := f.intake, time.Now()
	err := f.untilCurrent(ctx, func() error {
		minutes := in.bridge.Minutes()
		newest := minutes[len(minutes)-newestMinutes]
		for _, minute := range minutes {
			if minute < min(in.from, newest) {
				continue
			}
			in.from = minute
			if err := f.takeInMinute(ctx, minute); err != nil {
				return err
			}
			maps.DeleteFunc(in.seen, func(minute int64, _ *roaring.Bitmap) bool { return minute < newest })
		}
		in.from = newest
		return nil
	})
	f.health.report(bridging, err)
	if err != nil {
		if ctx.Err() == nil {
			in.fallBehind(false)
		}
		return err
	}
	in.readAt = began
	in.erasures = slices.DeleteFunc(in.erasures, func(e learntErasures) bool { return e.at.Before(began) })
	in.caughtUp.Store(true)
	return nil
}

func (f *flusher) takeInMinute(ctx context.Context, minute int64) error {
	in := f.intake
	ids, err := in.bridge.Read(ctx, minute)
	if err != nil {
		return err
	}
	users := &ident.Users{Small: *ids.Clone()}
	if seen := in.seen[minute]; seen != nil {
		users.Small.AndNot(seen)
	}
	large := users.Small.Iterator()
	for large.AdvanceIfNeeded(ident.SmallLimit); large.HasNext(); {
		users.AddName(strconv.FormatUint(uint64(large.Next()), 10))
	}
	users.Small.RemoveRange(ident.SmallLimit, 1<<32)

	if users.Len() > 0 {
		entries := []buffer.Entry{{Event: ident.DefaultEvent, Minute: minute, Users: users, Begun: in.readAt}}
		for _, erasures := range in.erasures {
			entries = erasures.Scrub(entries)
		}
		if err := f.write(ctx, entries).Err; err != nil {
			return err
		}
	}
	in.seen[minute] = ids
	return nil
}
