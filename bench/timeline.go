package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/upkeep"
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
	packer    *upkeep.Keeper
	joined    []*aggregator.Aggregator
}

// onTimeline gives work an empty namespace with the clock at start, and removes it afterwards.
func (r *rig) onTimeline(ctx context.Context, start time.Time, work func(*timeline) error) (err error) {
	t := &timeline{rig: r, namespace: r.namespace(string(viaRollcall)), clock: config.NewManualClock(start)}
	t.packer = upkeep.New(store.New(r.rdb, store.Config{Prefix: t.namespace, Now: t.clock.Now}))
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

// feed moves the clock to at, marks each user so many times, and flushes. It
// also packs, as a process would have by then: its own packer goes by real time.
func (t *timeline) feed(ctx context.Context, at time.Time, users []uint32, times int) error {
	t.clock.Advance(at.Sub(t.clock.Now()))
	for range times {
		for _, id := range users {
			if err := t.feeder.Mark(int64(id)); err != nil {
				return err
			}
		}
	}
	return cmp.Or(t.feeder.Flush(ctx), t.packer.Pack(ctx))
}

// awaitPacking waits until no closed bucket is plain. Answers do not depend on
// packing, so running out of patience is noted and is no error.
func (t *timeline) awaitPacking(ctx context.Context, patience time.Duration, results *report) error {
	for deadline := time.Now().Add(patience); ; {
		pages, err := t.unpackedPages(ctx)
		if err != nil || pages == 0 {
			return err
		}
		if time.Now().After(deadline) {
			results.note("%d closed pages were still plain after %v, which costs rollcall memory and time: raise --pack-wait.", pages, patience)
			return nil
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// unpackedPages counts those that are due, and those that a packer is at work on.
func (t *timeline) unpackedPages(ctx context.Context) (int64, error) {
	indexes, err := t.rig.keys(ctx, t.namespace+":{*}:unpacked")
	if err != nil {
		return 0, err
	}
	var total int64
	for _, index := range indexes {
		due, err := t.rig.rdb.ZCount(ctx, index, "-inf", strconv.FormatInt(t.clock.Now().Add(upkeep.PackLease).Unix(), 10)).Result()
		if err != nil {
			return 0, err
		}
		total += due
	}
	return total, nil
}

// coldCounts times the first count of new aggregators, whose caches are empty.
func (t *timeline) coldCounts(ctx context.Context, window aggregator.Window, want int) (timing, error) {
	var all timing
	for range 5 {
		agg, err := t.join(ctx)
		if err != nil {
			return all, err
		}
		one, err := timeCounts(ctx, countWith(agg, window), exactly(want), 1, 0)
		if err := errors.Join(err, agg.Close(ctx)); err != nil {
			return all, err
		}
		all.add(one)
	}
	return all, nil
}
