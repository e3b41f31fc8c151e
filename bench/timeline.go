package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
)

// timelineEnd is in the middle of an hour, so that a window needs several
// tiers. Its minute is open, and the one before has closed.
var timelineEnd = time.Date(2026, time.March, 20, 10, 30, 45, 0, time.UTC)

// Activity is the users of a timeline's minutes.
type Activity struct {
	PerMinute int           `default:"10000" help:"Users a minute, drawn afresh for each minute."`
	Spread    int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	PackWait  time.Duration `default:"60s" help:"Longest wait for closed buckets to be packed."`
}

func (a Activity) usersAt(at time.Time) []uint32 {
	return distinctIDs(a.PerMinute, a.Spread, uint64(at.Unix()/60))
}

// usersOfLast is the truth about the last minutes up to and including end's.
func (a Activity) usersOfLast(minutes int, end time.Time) *exactSet {
	var users exactSet
	for _, at := range lastMinutes(minutes, end) {
		users.addNumbers(a.usersAt(at))
	}
	return &users
}

// lastMinutes returns one time in each minute, oldest first.
func lastMinutes(minutes int, end time.Time) []time.Time {
	times := make([]time.Time, minutes)
	for i := range times {
		times[i] = end.Add(time.Duration(i+1-minutes) * time.Minute)
	}
	return times
}

// windowOfLast covers the same minutes as lastMinutes; aggregator.Last would round out to one more.
func windowOfLast(minutes int, end time.Time) aggregator.Window {
	return aggregator.Between(startOfLast(minutes, end), time.Time{})
}

func startOfLast(minutes int, end time.Time) time.Time {
	return lastMinutes(minutes, end)[0].Truncate(time.Minute)
}

// timeline is a namespace whose aggregators go by a manual clock.
type timeline struct {
	rig       *rig
	namespace string
	clock     *config.ManualClock
	feeder    *aggregator.Aggregator
	store     *store.Store
	compactor *compact.Compactor // keepUp's own
	joined    []*aggregator.Aggregator
}

// onTimeline gives work an empty namespace with the clock at start, and removes it afterwards.
func (r *rig) onTimeline(ctx context.Context, start time.Time, work func(*timeline) error) (err error) {
	t := &timeline{rig: r, namespace: r.namespace(string(viaRollcall)), clock: config.NewManualClock(start)}
	t.store = store.New(r.rdb, store.Config{Prefix: t.namespace, Now: t.clock.Now})
	if t.feeder, err = t.join(ctx); err != nil {
		return err
	}
	err = work(t)
	for _, agg := range t.joined {
		err = errors.Join(err, agg.Close(context.WithoutCancel(ctx)))
	}
	if err != nil {
		return err
	}
	return r.removeKeys(ctx, t.namespace+":*")
}

// options put an aggregator on the timeline.
func (t *timeline) options(more ...aggregator.Option) []aggregator.Option {
	return append(more, aggregator.WithPrefix(t.namespace), func(c *config.Config) { c.Clock = t.clock })
}

// join adds an aggregator, which is closed with the timeline.
func (t *timeline) join(ctx context.Context) (*aggregator.Aggregator, error) {
	return t.joinVia(ctx, t.rig.rdb)
}

// joinVia is join through another client, which must outlive the timeline.
func (t *timeline) joinVia(ctx context.Context, rdb *redis.Client) (*aggregator.Aggregator, error) {
	agg, err := openAggregator(ctx, rdb, t.options()...)
	if err == nil {
		t.joined = append(t.joined, agg)
	}
	return agg, err
}

// feed moves the clock to at, marks each user so many times, flushes, and keeps up.
func (t *timeline) feed(ctx context.Context, at time.Time, users []uint32, times int) error {
	t.clock.Advance(at.Sub(t.clock.Now()))
	for range times {
		for _, id := range users {
			if err := t.feeder.Mark(int64(id)); err != nil {
				return err
			}
		}
	}
	if err := t.feeder.Flush(ctx); err != nil {
		return err
	}
	_, err := t.keepUp(ctx, 0)
	return err
}

// feedBatch is feed for names, events and back-fills.
func (t *timeline) feedBatch(ctx context.Context, at time.Time, batch ...aggregator.Marks) error {
	t.clock.Advance(at.Sub(t.clock.Now()))
	if err := t.feeder.MarkBatchSync(ctx, batch...); err != nil {
		return err
	}
	_, err := t.keepUp(ctx, 0)
	return err
}

// skip lets time pass without marks. TTLs run in real time, so it deletes the
// keys that would have expired. Receipts are among those, so the feeder and the compactor start anew.
func (t *timeline) skip(ctx context.Context, d time.Duration) error {
	if err := t.feeder.Close(ctx); err != nil {
		return err
	}
	lives, err := t.rig.askEachKey(ctx, t.namespace+":*", func(key string) []any { return []any{"TTL", key} })
	maps.DeleteFunc(lives, func(_ string, seconds int64) bool { return seconds < 0 || float64(seconds) > d.Seconds() })
	if err := cmp.Or(err, t.rig.remove(ctx, slices.Collect(maps.Keys(lives)))); err != nil {
		return err
	}
	t.clock.Advance(d)
	t.compactor = nil
	t.feeder, err = t.join(ctx)
	return err
}

// keepUp does all the upkeep that is due by the timeline's clock, as a process
// would have by then: the aggregators' own goes by real time. It waits up to
// patience for the pages that one of those is at work on, and returns how many are left.
func (t *timeline) keepUp(ctx context.Context, patience time.Duration) (left int64, err error) {
	if t.compactor == nil {
		t.compactor = compact.New(t.store)
	}
	for deadline := time.Now().Add(patience); ; {
		if err := cmp.Or(t.compactor.Fold(ctx, bitpage.AllLanes), t.compactor.Pack(ctx)); err != nil {
			return 0, err
		}
		if left, err = t.pagesDueWithin(ctx, compact.PackLease); err != nil || left == 0 || !time.Now().Before(deadline) {
			return left, err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return 0, err
		}
	}
}

// pagesDueWithin counts plain pages. One that a packer is at work on is due when its lease ends.
func (t *timeline) pagesDueWithin(ctx context.Context, d time.Duration) (total int64, err error) {
	pipe := t.rig.rdb.Pipeline()
	for lane := range bitpage.Lanes {
		pipe.ZCount(ctx, t.store.Keys.PlainIndex(lane), "-inf", strconv.FormatInt(t.clock.Now().Add(d).Unix(), 10))
	}
	counts, err := pipe.Exec(ctx)
	for _, count := range counts {
		total += count.(*redis.IntCmd).Val()
	}
	return total, err
}

// settle is keepUp before a measurement. Answers do not depend on upkeep, so
// running out of patience is noted and is no error.
func (t *timeline) settle(ctx context.Context, patience time.Duration, results *report) error {
	left, err := t.keepUp(ctx, patience)
	if err == nil && left > 0 {
		results.note("%d closed pages were still plain after %v, which costs rollcall memory and time: raise --pack-wait.", left, patience)
	}
	return err
}

// coldCounts times the first count of new aggregators.
func (t *timeline) coldCounts(ctx context.Context, window aggregator.Window, want int) (timing, error) {
	first, _, err := t.rig.firstAnswers(ctx, coldProcesses, t.options(), exactly(want), func(agg *aggregator.Aggregator) counter { return countWith(agg, window) })
	return first, err
}
