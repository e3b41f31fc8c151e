package upkeep

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/progress"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/drop.lua
	dropLua string

	dropScript = jobScript(store.RegistryLua, announceLua, dropLua)
)

// Drop removes a named event and its history. Writers hold the event's new marks back
// until it is done. After an error it is safe to call again, and any process finishes it.
func (k *Keeper) Drop(ctx context.Context, event string) error {
	return untilCurrent(func() error {
		for {
			// A drop that is under way comes first, even of this event: it does not cover the marks made since it began.
			if isOwn, err := k.dropNext(ctx, event); isOwn || err != nil {
				return err
			}
		}
	})
}

func (k *Keeper) dropNext(ctx context.Context, event string) (isOwn bool, err error) {
	found, err := k.ReadMetadata(ctx)
	if err != nil {
		return false, err
	}
	if err := k.deleteExpired(ctx, bitpage.AllLanes); err != nil { // the sweep passes over days that are overdue
		return false, err
	}
	// Before anything is held back: a shard that is down would stop the drop half way.
	states, err := k.LaneStates(ctx)
	if err != nil {
		return false, err
	}
	wanted := store.Drop{Event: event}
	for _, state := range states { // the meta may have lost its count, and its clock may be behind
		wanted.Number = max(wanted.Number, state.Dropped+1)
	}
	var text string
	meta := k.newJob(bitpage.MetaLane)
	if err := meta.session.RunOne(ctx, dropStep(wanted, meta, "claim", nil), &text, &isOwn); err != nil {
		return false, err
	}
	d, ok := store.ParseDrop(text)
	if !ok {
		return false, k.Redis.BadKey(k.Keys.Meta(), fmt.Errorf("dropping is %.100q", text))
	}
	return isOwn, k.completeDrop(ctx, &found, d, meta)
}

// completeDrop gives up at a damaged key, which would hold the event's marks and all other
// drops back until it is mended. The event then stays in the registry, for the next attempt.
func (k *Keeper) completeDrop(ctx context.Context, found *store.Metadata, d store.Drop, meta *job) error {
	damage := k.dropInLanes(ctx, found, d)
	if redisrun.StopsWork(damage) {
		return damage
	}
	if err := meta.session.RunOne(ctx, dropStep(d, meta, "release", []string{k.Keys.Events(), k.Keys.Registry(d.Event)}, damage == nil)); err != nil {
		return err
	} else if damage != nil {
		return fmt.Errorf("event %q is only partly dropped, so drop it again once this is mended: %w", d.Event, damage)
	}
	return meta.session.Confirm(ctx)
}

func (k *Keeper) dropInLanes(ctx context.Context, found *store.Metadata, d store.Drop) error {
	// All lanes log it before any is swept, so that what is marked during the sweep stays.
	var errs laneErrors
	var lanes [bitpage.Lanes]*laneDrop
	errs.each(bitpage.AllLanes, func(lane bitpage.Lane) error {
		lanes[lane] = &laneDrop{drop: d}
		return lanes[lane].begin(ctx, k.newJob(lane), found)
	})
	if err := errs.worst(bitpage.AllLanes); err != nil {
		return err
	}
	places, err := k.Inventory(ctx, d.Event)
	if err != nil {
		return err
	}
	for _, l := range lanes {
		store.AddSheetPages(places.SheetPages, l.state)
	}
	count := progress.Counter(ctx, int(bitpage.Lanes))
	errs.each(bitpage.AllLanes, func(lane bitpage.Lane) error {
		defer count(1)
		l := lanes[lane]
		return untilCurrent(func() error {
			err := l.sweep(ctx, places)
			if redisrun.CauseOf(err) == redisrun.Stale { // a failover, or another process has finished the lane
				return cmp.Or(l.begin(ctx, k.newJob(lane), found), err)
			}
			return err
		})
	})
	return errs.worst(bitpage.AllLanes)
}

// dropStep returns the call of one step of lua/drop.lua.
func dropStep(d store.Drop, j *job, name string, keys []string, args ...any) redisrun.Call {
	return j.step(dropScript, name, keys, append([]any{d.Number, d.Event}, args...)...)
}

// laneDrop is one lane's part in a drop.
type laneDrop struct {
	drop store.Drop
	*job
	state store.LaneState // once the drop was logged
}

func (l *laneDrop) begin(ctx context.Context, j *job, found *store.Metadata) error {
	l.job = j
	var state map[string]string
	err := j.session.RunOne(ctx, dropStep(l.drop, j, "begin", []string{j.Keys.EraseLog(j.lane)}, store.EraseLogMember("", l.drop.Event), found.Policy.JournalTTL()), &state)
	l.state = store.ParseLaneState(j.lane, state)
	return err
}

func (l *laneDrop) sweep(ctx context.Context, places *store.Inventory) (err error) {
	number, head := strconv.FormatInt(l.drop.Number, 10), l.state.Head
	if l.state.Dropping != l.drop.Number { // another process has been through
		if l.state.DropFailed == l.drop.Number {
			return cmp.Or(l.session.Confirm(ctx), redisrun.Advise(redisrun.BadKey, "another process has met a damaged key", fmt.Errorf("in lane %v", l.lane)))
		}
		return l.session.Confirm(ctx)
	}
	// Once the lane is finished, the event's marks are new ones.
	l.session.SetGuards(store.Guard{Field: "dropping", Value: number})
	if head != "0" {
		// A damaged sheet is for the sweep to report, if it can hold the event.
		if err := l.Fold(ctx, l.lane.Set()); redisrun.StopsWork(err) {
			return err
		}
	}
	for _, page := range places.Pages() {
		if page.Lane == l.lane && !redisrun.StopsWork(err) {
			err = redisrun.Worst(err, (&sweep{job: l.job, places: places, page: page, event: l.drop.Event}).run(ctx))
		}
	}
	if redisrun.StopsWork(err) {
		return err
	}
	if err := l.session.RunOne(ctx, dropStep(l.drop, l.job, "finish", []string{l.Keys.Journal(l.lane)}, head, err != nil)); err != nil {
		return err
	}
	return cmp.Or(l.session.Confirm(ctx), err)
}
