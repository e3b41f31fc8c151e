package upkeep

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/progress"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var dropScript = jobScript("registry", "announce", "drop")

// drop is the removal of an event, as the meta records it while it is under way.
type drop struct {
	number int64
	event  string
}

func parseDrop(text string) (d drop, ok bool) {
	digits, event, _ := strings.Cut(text, " ")
	number, err := strconv.ParseInt(digits, 10, 64)
	return drop{number, event}, err == nil && event != ""
}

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
	found, err := k.ReadMetadata(ctx, false)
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
	wanted := drop{event: event}
	for _, state := range states { // the meta may have lost its count, and its clock may be behind
		latest, _ := strconv.ParseInt(state["dropped"], 10, 64)
		wanted.number = max(wanted.number, latest+1)
	}
	var text string
	meta := k.newJob(bitpage.MetaLane)
	if err := meta.runOne(ctx, wanted.step(meta, "claim", nil), &text, &isOwn); err != nil {
		return false, err
	}
	d, ok := parseDrop(text)
	if !ok {
		return false, k.Redis.BadKey(k.Keys.Meta(), fmt.Errorf("dropping is %.100q", text))
	}
	return isOwn, k.completeDrop(ctx, &found, d, meta)
}

// completeDrop gives up at a damaged key, which would hold the event's marks and all other
// drops back until it is mended. The event then stays in the registry, for the next attempt.
func (k *Keeper) completeDrop(ctx context.Context, found *store.Metadata, d drop, meta *job) error {
	damage := k.dropInLanes(ctx, found, d)
	if redisrun.StopsWork(damage) {
		return damage
	}
	if err := meta.runOne(ctx, d.step(meta, "release", []string{k.Keys.Events(), k.Keys.Registry(d.event)}, damage == nil)); err != nil {
		return err
	} else if damage != nil {
		return fmt.Errorf("event %q is only partly dropped, so drop it again once this is mended: %w", d.event, damage)
	}
	return meta.confirm(ctx)
}

func (k *Keeper) dropInLanes(ctx context.Context, found *store.Metadata, d drop) error {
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
	places, err := k.Inventory(ctx, d.event)
	if err != nil {
		return err
	}
	for _, l := range lanes {
		store.AddSheetPages(places.SheetPages, l.lane, l.state)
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

// step returns the call of one step of lua/drop.lua.
func (d drop) step(j *job, name string, keys []string, args ...any) redisrun.Call {
	return j.step(dropScript, name, keys, append([]any{d.number, d.event}, args...)...)
}

// laneDrop is one lane's part in a drop.
type laneDrop struct {
	drop
	*job
	state map[string]string // once the drop was logged
}

func (l *laneDrop) begin(ctx context.Context, j *job, found *store.Metadata) error {
	l.job, l.state = j, nil
	return j.runOne(ctx, l.drop.step(j, "begin", []string{j.Keys.EraseLog(j.lane)}, store.EraseLogMember("", l.event), found.JournalTTL()), &l.state)
}

func (l *laneDrop) sweep(ctx context.Context, places *store.Inventory) (err error) {
	number, head := strconv.FormatInt(l.number, 10), cmp.Or(l.state["head"], "0")
	if l.state["dropping"] != number { // another process has been through
		if l.state["drop_failed"] == number {
			return cmp.Or(l.confirm(ctx), redisrun.Advise(redisrun.BadKey, "another process has met a damaged key", fmt.Errorf("in lane %v", l.lane)))
		}
		return l.confirm(ctx)
	}
	// Once the lane is finished, the event's marks are new ones.
	l.fenceOn("dropping", number)
	if head != "0" {
		// A damaged sheet is for the sweep to report, if it can hold the event.
		if err := l.Fold(ctx, l.lane.Set()); redisrun.StopsWork(err) {
			return err
		}
	}
	for _, page := range places.Pages() {
		if page.Lane == l.lane && !redisrun.StopsWork(err) {
			err = redisrun.Worst(err, (&sweep{job: l.job, places: places, page: page, event: l.event}).run(ctx))
		}
	}
	if redisrun.StopsWork(err) {
		return err
	}
	if err := l.runOne(ctx, l.drop.step(l.job, "finish", []string{l.Keys.Journal(l.lane)}, head, err != nil)); err != nil {
		return err
	}
	return cmp.Or(l.confirm(ctx), err)
}
