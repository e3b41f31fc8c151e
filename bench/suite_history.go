package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

const monthDays = 30

// monthStart is the noon of the first day of a month that has monthDays.
var monthStart = time.Date(2026, time.April, 1, 12, 0, 0, 0, time.UTC)

type historySuite struct {
	PerDay   int           `default:"1000000" help:"Users a day, drawn afresh for each day."`
	Spread   int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Arrivals int           `default:"1000" help:"Marks a second that arrive during the count that says so."`
	Rows     int           `default:"500000" help:"Rows of the smaller import."`
	PackWait time.Duration `default:"60s" help:"Longest wait for closed buckets to be packed."`
	Duration time.Duration `default:"3s" help:"How long each contender answers in each case."`
}

func (*historySuite) name() string { return "history" }

func (s *historySuite) check() error {
	return cmp.Or(fitsSpread("--per-day", s.PerDay, s.Spread), positive("--arrivals", s.Arrivals), positive("--rows", s.Rows), positive("--duration", s.Duration))
}

func (s *historySuite) run(ctx context.Context, r *rig, results *report) error {
	if err := r.onTimeline(ctx, monthStart, func(line *timeline) error { return s.compareQueries(ctx, line, results) }); err != nil {
		return err
	}
	return s.compareImports(ctx, r, results)
}

func (s *historySuite) compareQueries(ctx context.Context, line *timeline, results *report) error {
	r, peerNamespace := line.rig, line.rig.namespace("days")
	r.progress("history: feeding %d days", monthDays)
	var month exactSet
	days, keys := make([]exactSet, monthDays), make([]string, monthDays)
	for i := range days {
		users := distinctIDs(s.PerDay, s.Spread, uint64(i))
		days[i].addNumbers(users)
		month.addNumbers(users)
		keys[i] = fmt.Sprint(peerNamespace, ":", i)
		if err := cmp.Or(line.feed(ctx, monthStart.AddDate(0, 0, i), users, 1), r.rdb.Set(ctx, keys[i], days[i].bitmap, peerTTL).Err()); err != nil {
			return err
		}
	}
	if err := line.settle(ctx, s.PackWait, results); err != nil {
		return err
	}

	window := aggregator.Period(monthStart.Format("2006-01"))
	reader, err := line.join(ctx)
	if err == nil {
		err = checkWindow(ctx, reader, window, &month) // which warms its cache
	}
	if err != nil {
		return err
	}
	track := newRaceTrack(r, results, fmt.Sprintf("%d days of %s users over %s IDs, the last day open", monthDays, withCommas(s.PerDay), withCommas(s.Spread)), s.Duration)
	cold, err := line.coldCounts(ctx, window, month.count())
	if err != nil {
		return err
	}
	track.record("month: rollcall, cold", cold)
	counters := append([]entrant{{"rollcall, warm", countWith(reader, window)}}, bitopForms(r.rdb, keys)...)
	raceMonth := func(title string, check judge) error {
		counts, err := track.race(ctx, title, 1, check, counters...)
		if err == nil {
			results.atLeast(title+": faster than the best BITOP", fastest(counts[1:])/mean(counts[0].latencies), 3)
		}
		return err
	}
	if err := raceMonth("month, quiet", exactly(month.count())); err != nil {
		return err
	}

	want := slices.Concat(exactRetention(days, activeCohorts)...)
	tables, err := track.race(ctx, "retention", 1, exactly(0),
		entrant{"rollcall, warm", wrongCells(want, retentionWith(reader, window))},
		entrant{"BITOP AND per cell", wrongCells(want, retentionWithBitop(r.rdb, keys))})
	if err != nil {
		return err
	}
	results.atLeast("30 x 30 retention, warm: faster than BITOP per cell", mean(tables[1].latencies)/mean(tables[0].latencies), 5)

	arriving, err := newArrivals(ctx, line, s.Spread, func(ctx context.Context, users []uint32) error {
		month.addNumbers(users)
		return setBits(ctx, r.rdb, keys[monthDays-1], users...)
	})
	if err != nil {
		return err
	}
	if err := arriving.during(ctx, s.Arrivals, &month, func(bounds judge) error { return raceMonth("month, marks arriving", bounds) }); err != nil {
		return err
	}
	if err := once(ctx, exactly(month.count()), counters...); err != nil {
		return fmt.Errorf("after the arrivals: %w", err)
	}
	return r.removeKeys(ctx, peerNamespace+":*")
}

func retentionWith(agg *aggregator.Aggregator, window aggregator.Window) tabulator {
	return func(ctx context.Context) (cells []int, err error) {
		table, err := agg.Retention(ctx, window, aggregator.RetentionOptions{})
		for _, cohort := range table.Cohorts {
			cells = append(cells, cohort.Returned...)
		}
		return cells, err
	}
}

// retentionWithBitop takes one round trip, and no BITOP for a cohort's own day.
func retentionWithBitop(rdb *redis.Client, keys []string) tabulator {
	return func(ctx context.Context) ([]int, error) {
		both, pipe := keys[0]+":both", rdb.Pipeline()
		var counts []*redis.IntCmd
		for i, cohort := range keys {
			counts = append(counts, pipe.BitCount(ctx, cohort, nil))
			for _, later := range keys[i+1:] {
				pipe.BitOpAnd(ctx, both, cohort, later)
				counts = append(counts, pipe.BitCount(ctx, both, nil))
			}
		}
		pipe.Del(ctx, both)
		_, err := pipe.Exec(ctx)
		return mapSlice(counts, func(count *redis.IntCmd) int { return int(count.Val()) }), err
	}
}
