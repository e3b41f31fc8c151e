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

type historyPart string

const (
	monthPart      historyPart = "month"
	stepsPart      historyPart = "steps"
	engagementPart historyPart = "engagement"
	importPart     historyPart = "import"
)

type historySuite struct {
	Parts    []historyPart `default:"month,steps,engagement,import" enum:"month,steps,engagement,import" help:"What to run, of ${enum}."`
	Days     int           `default:"400" help:"Days of history in the steps and engagement parts."`
	PerDay   int           `default:"1000000" help:"Users a day, drawn afresh for each day."`
	Spread   int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Arrivals int           `default:"1000" help:"Marks a second that arrive during the count that says so, and marks in a flush before an answer."`
	Flushes  int           `default:"20" help:"Answers in each case that has a flush before each."`
	ChDB     string        `name:"chdb" type:"existingdir" placeholder:"DIR" help:"Add ClickHouse as a peer in the engagement part. Name a folder in which you ran npm install chdb."`
	Rows     int           `default:"500000" help:"Rows of the smaller import."`
	PackWait time.Duration `default:"60s" help:"Longest wait for closed buckets to be packed."`
	Duration time.Duration `default:"3s" help:"How long each contender answers in each other case."`
}

func (*historySuite) name() string { return "history" }

func (s *historySuite) check() error {
	return cmp.Or(checkDays(s.Days, monthDays+rollingDays), fitsSpread("--per-day", s.PerDay, s.Spread),
		positive("--arrivals", s.Arrivals), positive("--flushes", s.Flushes), positive("--rows", s.Rows), positive("--duration", s.Duration))
}

func (s *historySuite) wants(part historyPart) bool { return slices.Contains(s.Parts, part) }

func (s *historySuite) run(ctx context.Context, r *rig, results *report) (err error) {
	if s.wants(monthPart) {
		err = r.onTimeline(ctx, monthStart, func(line *timeline) error { return s.compareQueries(ctx, line, results) })
	}
	if err == nil && (s.wants(stepsPart) || s.wants(engagementPart)) {
		err = r.onArchive(ctx, s.Days, s.PerDay, s.Spread, func(a *archive) error { return s.measureArchive(ctx, a, results) })
	}
	if err == nil && s.wants(importPart) {
		err = s.compareImports(ctx, r, results)
	}
	return err
}

func (s *historySuite) measureArchive(ctx context.Context, a *archive, results *report) error {
	a.rig.progress("history: feeding %d days", s.Days)
	err := a.fillPast(ctx)
	if err == nil {
		err = cmp.Or(a.turnDay(ctx), a.settle(ctx, s.PackWait, results))
	}
	if err == nil && s.wants(stepsPart) {
		err = a.measureSteps(ctx, results)
	}
	if err == nil && s.wants(engagementPart) {
		err = s.compareEngagement(ctx, a, results)
	}
	return err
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
			results.atLeast(title+": faster than the best BITOP", lead(counts), 3)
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
	results.atLeast("30 x 30 retention, warm: faster than BITOP per cell", lead(tables), 5)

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
		return mapSlice(counts, intOf), err
	}
}
