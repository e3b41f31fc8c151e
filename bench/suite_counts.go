package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

const (
	longWindow  = 120 // minutes
	shortWindow = 5
	manyCallers = 64
)

type countsSuite struct {
	Activity
	Arrivals int           `default:"1000" help:"Marks a second that arrive during the counts that say so."`
	Duration time.Duration `default:"2s" help:"How long each contender counts in each case."`
}

func (*countsSuite) name() string { return "counts" }

func (s *countsSuite) check() error {
	return cmp.Or(fitsSpread("--per-minute", s.PerMinute, s.Spread), positive("--arrivals", s.Arrivals), positive("--duration", s.Duration))
}

// countsRun is the state that the suite's cases share.
type countsRun struct {
	*countsSuite
	*timeline
	*raceTrack
	results       *report
	peerNamespace string
	peerKeys      []string // oldest first
}

func (s *countsSuite) run(ctx context.Context, r *rig, results *report) error {
	return r.onTimeline(ctx, lastMinutes(longWindow, timelineEnd)[0], func(line *timeline) error {
		c := &countsRun{countsSuite: s, timeline: line, results: results, peerNamespace: r.namespace("bitmaps")}
		for _, step := range []func(context.Context) error{c.fill, c.compareMemory, c.compareLongCounts, c.compareShortCounts} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return r.removeKeys(ctx, c.peerNamespace+":*")
	})
}

func (c *countsRun) fill(ctx context.Context) error {
	c.rig.progress("counts: feeding %d minutes", longWindow)
	for _, at := range lastMinutes(longWindow, timelineEnd) {
		if err := c.feed(ctx, at, c.usersAt(at), 1); err != nil {
			return err
		}
		key := minuteKey(c.peerNamespace, at)
		c.peerKeys = append(c.peerKeys, key)
		if err := c.rig.rdb.Set(ctx, key, c.usersOfLast(1, at).bitmap, peerTTL).Err(); err != nil {
			return err
		}
	}
	c.rig.progress("counts: waiting for packing")
	return c.awaitPacking(ctx, c.PackWait, c.results)
}

func (c *countsRun) compareMemory(ctx context.Context) error {
	ours, err := c.rig.memoryOf(ctx, c.namespace+":*")
	if err != nil {
		return err
	}
	peer, err := c.rig.memoryOf(ctx, c.peerNamespace+":*")
	if err != nil {
		return err
	}
	memory := c.results.table(fmt.Sprintf("2 h at %s users a minute over %s IDs, ending at %s UTC with that minute open",
		withCommas(c.PerMinute), withCommas(c.Spread), timelineEnd.Format(time.TimeOnly)), column{"Redis memory", inBytes})
	memory.add("rollcall, all tiers", ours)
	memory.add("120 plain minute bitmaps", peer)
	c.results.note("The plain bitmaps are written whole; grown by SETBIT they would take up to twice as much.")
	c.results.atLeast("Redis memory: less than 120 plain bitmaps", peer/ours, 10)
	return nil
}

func (c *countsRun) compareLongCounts(ctx context.Context) error {
	c.raceTrack = newRaceTrack(c.rig, c.results, "Counts", c.Duration)
	window, truth := windowOfLast(longWindow, timelineEnd), c.usersOfLast(longWindow, timelineEnd)
	reader, err := c.join(ctx)
	if err != nil {
		return err
	}
	if err := checkWindow(ctx, reader, window, truth); err != nil { // which warms its cache
		return fmt.Errorf("rollcall: %w", err)
	}
	cold, err := c.coldCounts(ctx, window, truth.count())
	if err != nil {
		return fmt.Errorf("rollcall, cold: %w", err)
	}
	c.record("2 h: rollcall, cold", cold)
	timings, err := c.race(ctx, "2 h", 1, exactly(truth.count()),
		entrant{"rollcall, warm", countWith(reader, window)},
		entrant{"one BITOP", countWithBitop(c.rig.rdb, c.peerKeys, longWindow)},
		entrant{"BITOP, 16 keys a call", countWithBitop(c.rig.rdb, c.peerKeys, fastBitopKeys)})
	if err != nil {
		return err
	}
	warm, oneCall, chunked := mean(timings[0].latencies), mean(timings[1].latencies), mean(timings[2].latencies)
	c.results.atLeast("2 h, warm: faster than one BITOP", oneCall/warm, 10)
	c.results.atLeast("2 h, warm: faster than 16 keys a call", chunked/warm, 2)
	c.results.note("Cold, 2 h is %s as fast as one BITOP and %s as fast as 16 keys a call. Ratios are of means, which a cache's misses count in.",
		inTimes.format(figure(oneCall/mean(cold.latencies))), inTimes.format(figure(chunked/mean(cold.latencies))))
	return nil
}

func (c *countsRun) compareShortCounts(ctx context.Context) error {
	window, truth := windowOfLast(shortWindow, timelineEnd), c.usersOfLast(shortWindow, timelineEnd)
	reader, err := c.join(ctx)
	if err != nil {
		return err
	}
	ours := entrant{"rollcall", countWith(reader, window)}
	peer := entrant{"BITOP", countWithBitop(c.rig.rdb, c.peerKeys[longWindow-shortWindow:], shortWindow)}
	if err := c.raceShort(ctx, "quiet", exactly(truth.count()), ours, peer); err != nil {
		return err
	}

	arriving, err := newArrivals(ctx, c.timeline, c.peerKeys[longWindow-1], c.Spread, truth)
	if err != nil {
		return err
	}
	if err := c.raceAfterEachFlush(ctx, arriving, ours, peer); err != nil {
		return err
	}
	bounds := arriving.bounds()
	err = alongside(ctx,
		func(ctx context.Context) error { return arriving.keepSending(ctx, c.Arrivals) },
		func() error { return c.raceShort(ctx, "marks arriving", bounds, ours, peer) })
	if err := cmp.Or(err, arriving.flush(ctx)); err != nil {
		return err
	}
	c.results.note("%s marks a second arrive through %d other aggregators that flush every %v, and reach the peer's bitmap too.",
		withCommas(c.Arrivals), arrivalAggregators, defaultFlushInterval)

	if err := checkWindow(ctx, reader, window, truth); err != nil {
		return fmt.Errorf("rollcall, after the arrivals: %w", err)
	}
	if _, err := timeCounts(ctx, peer.count, exactly(truth.count()), 1, 0); err != nil {
		return fmt.Errorf("BITOP, after the arrivals: %w", err)
	}
	return nil
}

func (c *countsRun) raceShort(ctx context.Context, condition string, check judge, ours, peer entrant) error {
	alone, err := c.race(ctx, "5 min, "+condition, 1, check, ours, peer)
	if err != nil {
		return err
	}
	c.results.atMost("5 min, "+condition+": time / BITOP's", mean(alone[0].latencies)/mean(alone[1].latencies), 2)

	title := fmt.Sprintf("5 min, %s, %d at once", condition, manyCallers)
	crowd, err := c.race(ctx, title, manyCallers, check, ours, peer)
	if err != nil {
		return err
	}
	c.results.atLeast(title+": counts/s / BITOP's", crowd[0].perSecond()/crowd[1].perSecond(), 5)
	return nil
}

// raceAfterEachFlush is the case of a busy fleet or a rare query: the open minute has changed before every count.
func (c *countsRun) raceAfterEachFlush(ctx context.Context, arriving *arrivals, ours, peer entrant) error {
	const title = "5 min, a flush before each"
	c.rig.progress("counts: %s", title)
	entrants := []entrant{ours, peer}
	timings := make([]timing, len(entrants))
	for began, again := time.Now(), true; again; again = time.Since(began) < c.Duration {
		if err := cmp.Or(arriving.send(ctx, max(1, c.Arrivals/10)), arriving.flush(ctx)); err != nil {
			return err
		}
		if err := takeTurns(ctx, entrants, timings, exactly(arriving.truth.count()), 1, 0); err != nil {
			return fmt.Errorf("%s: %w", title, err)
		}
	}
	c.recordAll(title, entrants, timings)
	c.results.atMost(title+": time / BITOP's", mean(timings[0].latencies)/mean(timings[1].latencies), 2)
	return nil
}
