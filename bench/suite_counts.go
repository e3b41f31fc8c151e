package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	longWindow  = 120 // minutes
	shortWindow = 5
	manyCallers = 64
	flushedIDs  = 200

	// nearSortedSet is how many times the sorted set's time an answer may take.
	nearSortedSet = 5
	// mostCountBytes may be read for a count after a flush.
	mostCountBytes = 30e3
)

type countsSuite struct {
	Activity
	Arrivals int           `default:"1000" help:"Marks a second that arrive during the counts that say so."`
	Flushes  int           `default:"50" help:"Answers in each case that has a flush before each. Every flush adds 200 users to the open minute."`
	Duration time.Duration `default:"2s" help:"How long each contender counts in each other case."`
}

func (*countsSuite) name() string { return "counts" }

func (s *countsSuite) check() error {
	return cmp.Or(fitsSpread("--per-minute", s.PerMinute, s.Spread),
		positive("--arrivals", s.Arrivals), positive("--flushes", s.Flushes), positive("--duration", s.Duration))
}

// countsRun is the state that the suite's cases share.
type countsRun struct {
	*countsSuite
	*timeline
	*raceTrack
	results *report
	asker   *redis.Client // carries every contender's questions, and nobody's marks
	meter   meter         // of asker

	peerNamespace string
	peerKeys      []string // oldest first
	lastSeen      lastSeenSet
	friends       *friends

	reader      *aggregator.Aggregator
	short, long recentCount
	arriving    *arrivals
}

// recentCount is the question of how many were active in the last minutes.
type recentCount struct {
	title    string
	minutes  int
	truth    *exactSet
	entrants []entrant // rollcall, the sorted set, and then the forms of BITOP
}

func (q recentCount) window() aggregator.Window { return windowOfLast(q.minutes, timelineEnd) }

func (s *countsSuite) run(ctx context.Context, r *rig, results *report) error {
	asker, err := newClient(r.redisURL)
	if err != nil {
		return err
	}
	defer func() { _ = asker.Close() }()
	return r.onTimeline(ctx, lastMinutes(longWindow, timelineEnd)[0], func(line *timeline) error {
		c := &countsRun{
			countsSuite: s, timeline: line, results: results, asker: asker,
			peerNamespace: r.namespace("bitmaps"), lastSeen: lastSeenSet(r.namespace("last-seen")), friends: newFriends(s.Activity),
		}
		asker.AddHook(&c.meter)
		for _, step := range []func(context.Context) error{c.fill, c.compareMemory, c.warmUp, c.compareQuiet, c.compareAfterFlushes, c.compareWhileArriving} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return cmp.Or(r.removeKeys(ctx, c.peerNamespace+":*"), r.removeKeys(ctx, string(c.lastSeen)))
	})
}

func (c *countsRun) fill(ctx context.Context) error {
	c.rig.progress("counts: feeding %d minutes", longWindow)
	for _, at := range lastMinutes(longWindow, timelineEnd) {
		users, key := c.usersAt(at), minuteKey(c.peerNamespace, at)
		c.peerKeys = append(c.peerKeys, key)
		c.friends.saw(at, users)
		err := cmp.Or(c.feed(ctx, at, users, 1), c.lastSeen.add(ctx, c.rig.rdb, at, users),
			c.rig.rdb.Set(ctx, key, c.usersOfLast(1, at).bitmap, peerTTL).Err())
		if err != nil {
			return err
		}
	}
	c.rig.progress("counts: waiting for packing")
	return c.settle(ctx, c.PackWait, c.results)
}

// mirror gives the peers and the truths the users who have just arrived.
func (c *countsRun) mirror(ctx context.Context, users []uint32) error {
	c.short.truth.addNumbers(users)
	c.long.truth.addNumbers(users)
	c.friends.saw(timelineEnd, users)
	return cmp.Or(setBits(ctx, c.rig.rdb, c.peerKeys[longWindow-1], users...), c.lastSeen.add(ctx, c.rig.rdb, timelineEnd, users))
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
	sorted, err := c.rig.memoryOf(ctx, string(c.lastSeen))
	if err != nil {
		return err
	}
	memory := c.results.table(fmt.Sprintf("2 h at %s users a minute over %s IDs, ending at %s UTC with that minute open",
		withCommas(c.PerMinute), withCommas(c.Spread), timelineEnd.Format(time.TimeOnly)), column{"Redis memory", inBytes})
	memory.add("rollcall, all tiers", ours)
	memory.add("120 plain minute bitmaps", peer)
	memory.add("a sorted set of last-seen times", sorted)
	c.results.note("The plain bitmaps are written whole; grown by SETBIT they would take up to twice as much.")
	c.results.atLeast("Redis memory: less than 120 plain bitmaps", peer/ours, 10)
	return nil
}

func (c *countsRun) warmUp(ctx context.Context) (err error) {
	if c.reader, err = c.joinVia(ctx, c.asker); err != nil {
		return err
	}
	c.short, c.long = c.countOfLast("5 min", shortWindow), c.countOfLast("2 h", longWindow)
	return c.checkExactly(ctx)
}

func (c *countsRun) countOfLast(title string, minutes int) recentCount {
	q := recentCount{title: title, minutes: minutes, truth: c.usersOfLast(minutes, timelineEnd)}
	q.entrants = append([]entrant{
		{"rollcall", countWith(c.reader, q.window())},
		{"ZCOUNT", c.lastSeen.countSince(c.asker, startOfLast(minutes, timelineEnd))},
	}, bitopForms(c.asker, c.peerKeys[longWindow-minutes:])...)
	return q
}

func (c *countsRun) checkExactly(ctx context.Context) error {
	for _, q := range []recentCount{c.long, c.short} {
		if err := cmp.Or(checkWindow(ctx, c.reader, q.window(), q.truth), once(ctx, exactly(q.truth.count()), q.entrants...)); err != nil {
			return fmt.Errorf("%s: %w", q.title, err)
		}
	}
	return nil
}

func (c *countsRun) compareQuiet(ctx context.Context) error {
	c.raceTrack = newRaceTrack(c.rig, c.results, "Answers, with rollcall's cache warm unless it says cold", c.Duration)
	c.results.note("Ratios are of means, which a cache's misses count in.")
	if err := c.timeFirstQueries(ctx); err != nil {
		return fmt.Errorf("rollcall, cold: %w", err)
	}
	for _, q := range []recentCount{c.long, c.short} {
		if err := c.raceCount(ctx, q, "quiet", exactly(q.truth.count())); err != nil {
			return err
		}
	}
	return nil
}

func (c *countsRun) timeFirstQueries(ctx context.Context) error {
	for _, q := range []recentCount{c.long, c.short} {
		cold, err := c.coldCounts(ctx, q.window(), q.truth.count())
		if err != nil {
			return err
		}
		c.record(q.title+": rollcall, cold", cold)
	}
	for _, lookup := range c.friends.lookups() {
		cold, _, err := c.rig.firstAnswers(ctx, coldProcesses, c.options(), exactly(0), lookup.ours)
		if err != nil {
			return err
		}
		c.record(lookup.title+": rollcall, cold", cold)
	}
	return nil
}

func (c *countsRun) compareWhileArriving(ctx context.Context) error {
	for _, q := range []recentCount{c.long, c.short} {
		err := c.arriving.during(ctx, c.Arrivals, q.truth, func(bounds judge) error { return c.raceCount(ctx, q, "marks arriving", bounds) })
		if err != nil {
			return err
		}
	}
	c.results.note("%s marks a second arrive through %d other aggregators that flush every %v, and reach the peers too.",
		withCommas(c.Arrivals), arrivalAggregators, defaultFlushInterval)
	if err := c.checkExactly(ctx); err != nil {
		return fmt.Errorf("after the arrivals: %w", err)
	}
	return nil
}

func (c *countsRun) raceCount(ctx context.Context, q recentCount, condition string, check judge) error {
	title := q.title + ", " + condition
	alone, err := c.race(ctx, title, 1, check, q.entrants...)
	if err != nil {
		return err
	}
	c.addCountTargets(q, title, alone)
	if q.minutes != shortWindow { // only the short count is asked by many at once, on every page view
		return nil
	}
	title = fmt.Sprintf("%s, %d at once", title, manyCallers)
	crowd, err := c.race(ctx, title, manyCallers, check, q.entrants...)
	if err != nil {
		return err
	}
	c.results.atLeast(title+": counts/s / BITOP's", crowd[0].perSecond()/crowd[2].perSecond(), 5)
	return nil
}

func (c *countsRun) addCountTargets(q recentCount, title string, timings []timing) {
	ours, bitop := mean(timings[0].latencies), fastest(timings[2:])
	if q.minutes == shortWindow {
		c.results.atMost(title+": time / BITOP's", ours/bitop, 2)
	} else {
		c.results.atLeast(title+": faster than the best BITOP", bitop/ours, 2)
	}
}

func (c *countsRun) addSortedSetTarget(title string, timings []timing) {
	c.results.atMost(title+": time / the sorted set's", mean(timings[0].latencies)/mean(timings[1].latencies), nearSortedSet)
}

// compareAfterFlushes is the case of a busy fleet or a rare query: the open minute has changed before every answer.
func (c *countsRun) compareAfterFlushes(ctx context.Context) (err error) {
	if c.arriving, err = newArrivals(ctx, c.timeline, c.Spread, c.mirror); err != nil {
		return err
	}
	sent := c.results.table(fmt.Sprintf("What Redis sends after other aggregators have flushed %d IDs", flushedIDs), column{"per answer", inBytes})
	for _, q := range []recentCount{c.long, c.short} {
		timings, read, err := c.raceAfterEachFlush(ctx, q.title+afterFlush, sent, q.truth.count, q.entrants)
		if err != nil {
			return err
		}
		c.addCountTargets(q, q.title+afterFlush, timings)
		c.addSortedSetTarget(q.title+afterFlush, timings)
		if q.minutes == shortWindow { // the long count has a higher target already
			c.results.atLeast(q.title+afterFlush+": faster than the best BITOP", fastest(timings[2:])/mean(timings[0].latencies), 1)
		}
		c.results.atMostIn(inBytes, q.title+afterFlush+": bytes read", read, mostCountBytes)
	}
	for _, lookup := range c.friends.lookups() {
		entrants := []entrant{{"rollcall", lookup.ours(c.reader)}, {"ZMSCORE", lookup.peers(c.lastSeen.scores(c.asker, c.friends.ids))}}
		timings, _, err := c.raceAfterEachFlush(ctx, lookup.title+afterFlush, sent, func() int { return 0 }, entrants)
		if err != nil {
			return err
		}
		c.addSortedSetTarget(lookup.title+afterFlush, timings)
	}
	return nil
}

// raceAfterEachFlush also returns the bytes that the first entrant reads for an answer.
func (c *countsRun) raceAfterEachFlush(ctx context.Context, title string, sent *table, want func() int, entrants []entrant) ([]timing, float64, error) {
	if err := once(ctx, exactly(want()), entrants...); err != nil { // so that no round pays for a cold cache
		return nil, 0, fmt.Errorf("%s: %w", title, err)
	}
	timings, used, err := c.raceAfterEach(ctx, title, c.Flushes, &c.meter, entrants, func() (judge, error) {
		err := cmp.Or(c.arriving.send(ctx, flushedIDs), c.arriving.flush(ctx))
		return exactly(want()), err
	})
	if err != nil {
		return nil, 0, err
	}
	for i, e := range entrants {
		sent.add(title+": "+e.title, used[i].bytes)
	}
	return timings, used[0].bytes, nil
}
