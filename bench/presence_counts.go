package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	// marksPerFlush is what another process delivers before each warm count.
	marksPerFlush = 200
)

// courses is small events on a timeline, in sorted sets, and in a plain map.
type courses struct {
	line     *timeline
	names    []string
	lastSeen map[string]map[string]time.Time // by event and user
}

// countCost is that of one count of all the events.
type countCost struct{ seconds, redisCPU, trips, bytes float64 }

type countCosts []countCost

func (c countCosts) median() countCost {
	of := func(field func(countCost) float64) float64 { return median(mapSlice(c, field)) }
	return countCost{
		of(func(c countCost) float64 { return c.seconds }), of(func(c countCost) float64 { return c.redisCPU }),
		of(func(c countCost) float64 { return c.trips }), of(func(c countCost) float64 { return c.bytes }),
	}
}

// eventCounter is one way to count the online users of every event, with what that has cost.
type eventCounter struct {
	*follower
	count func(context.Context) (map[string]int, error)
	costs countCosts
}

func (s *presenceSuite) countEvents(ctx context.Context, r *rig, results *report) error {
	events, minutes := s.smallEvents(), lastMinutes(onlineMinutes+1, timelineEnd)
	err := r.onTimeline(ctx, minutes[0], func(line *timeline) error {
		c := &courses{line: line, lastSeen: map[string]map[string]time.Time{}}
		for event := range events.Count {
			c.names, c.lastSeen[eventName(event)] = append(c.names, eventName(event)), map[string]time.Time{}
		}
		for minute, at := range minutes {
			batch := events.share(minute, len(minutes))
			if err := cmp.Or(line.feedBatch(ctx, at, batch...), c.record(ctx, batch)); err != nil {
				return err
			}
		}
		return s.raceCounts(ctx, c, results)
	})
	return errors.Join(err, r.removeKeys(ctx, r.namespace(string(viaZadd))+":*"))
}

func (s *presenceSuite) raceCounts(ctx context.Context, c *courses, results *report) (err error) {
	figures := results.table("Online users in each of "+s.smallEvents().String()+", medians",
		column{"time", inSeconds}, column{"Redis CPU", inSeconds}, column{"round trips", inNumber}, column{"read", inBytes})
	tabulate := func(name string, all countCosts) countCost {
		typical := all.median()
		figures.add(name, typical.seconds, typical.redisCPU, typical.trips, typical.bytes)
		return typical
	}
	titles, selectors := []string{"a pattern", "a list of names", "pipelined ZCOUNTs"}, [][]string{{"course:*"}, c.names, nil}
	const peer = 2
	counters := make([]*eventCounter, len(titles))
	for i := range counters {
		if counters[i], err = c.openCounter(ctx, selectors[i]); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, counters[i].close(ctx)) }()
	}
	for i, title := range titles[:peer] {
		all, err := c.coldCosts(ctx, selectors[i])
		if err != nil {
			return fmt.Errorf("%s, cold: %w", title, err)
		}
		cold := tabulate("cold: "+title, all)
		results.atMostIn(inSeconds, "cold counts, "+title+": Redis CPU", cold.redisCPU, 0.25)
		results.atMostIn(inNumber, "cold counts, "+title+": round trips", cold.trips, 10)
	}
	if err := c.countAfterFlushes(ctx, s.smallEvents(), 1+s.Flushes, 0, counters); err != nil {
		return err
	}
	warm := make([]countCost, len(counters))
	for i, counter := range counters {
		warm[i], counter.costs = tabulate("after a foreign flush: "+titles[i], counter.costs[1:]), nil // the first was cold
	}
	for i, title := range titles[:peer] {
		results.atMost("warm counts, "+title+": time / pipelined ZCOUNTs'", warm[i].seconds/warm[peer].seconds, 2)
	}
	if err := c.countAfterFlushes(ctx, s.smallEvents(), countRounds, time.Minute, counters); err != nil {
		return err
	}
	for i, title := range titles[:peer] {
		tabulate("the first of a new minute: "+title, counters[i].costs)
	}
	return nil
}

func (c *courses) key(event string) string {
	return c.line.rig.namespace(string(viaZadd)) + ":" + event
}

// record gives the sorted sets and the map what rollcall has been given.
func (c *courses) record(ctx context.Context, batch []aggregator.Marks) error {
	now, pipe := c.line.clock.Now(), c.line.rig.rdb.Pipeline()
	for _, marks := range batch {
		for _, id := range marks.IDs {
			c.lastSeen[marks.Event][id] = now
			pipe.ZAdd(ctx, c.key(marks.Event), redis.Z{Score: float64(now.Unix()), Member: id})
		}
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (c *courses) since() time.Time { return startOfLast(onlineMinutes+1, c.line.clock.Now()) }

// truth leaves out the events without users.
func (c *courses) truth() map[string]int {
	counts, since := map[string]int{}, c.since()
	for event, users := range c.lastSeen {
		for _, at := range users {
			if !at.Before(since) {
				counts[event]++
			}
		}
	}
	return counts
}

// openCounter asks rollcall for the selectors, or without any the sorted sets.
func (c *courses) openCounter(ctx context.Context, selectors []string) (*eventCounter, error) {
	f, err := openMetered(ctx, c.line.rig.redisURL, c.line.options()...)
	if selectors != nil {
		return &eventCounter{follower: f, count: func(ctx context.Context) (map[string]int, error) {
			counts, err := f.CountEach(ctx, online, selectors...)
			return counts.Users, err
		}}, err
	}
	keys := mapSlice(c.names, c.key)
	return &eventCounter{follower: f, count: func(ctx context.Context) (map[string]int, error) {
		pipe, lowest := f.rdb.Pipeline(), strconv.FormatInt(c.since().Unix(), 10)
		replies := mapSlice(keys, func(key string) *redis.IntCmd { return pipe.ZCount(ctx, key, lowest, "+inf") })
		_, err := pipe.Exec(ctx)
		counts := make(map[string]int, len(keys))
		for i, reply := range replies {
			counts[c.names[i]] = int(reply.Val())
		}
		return counts, err
	}}, err
}

func (c *courses) coldCosts(ctx context.Context, selectors []string) (all countCosts, err error) {
	want := c.truth()
	for range coldProcesses {
		counter, err := c.openCounter(ctx, selectors)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(counter.measure(ctx, c.line.rig, want), counter.close(ctx)); err != nil {
			return nil, err
		}
		all = append(all, counter.costs...)
	}
	return all, nil
}

// countAfterFlushes moves the clock by step before each flush, whose users are new.
func (c *courses) countAfterFlushes(ctx context.Context, events SmallEvents, flushes int, step time.Duration, counters []*eventCounter) error {
	for range flushes {
		c.line.clock.Advance(step)
		events.Draw++
		batch := make([]aggregator.Marks, marksPerFlush)
		for i := range batch {
			event, id := events.seat(int(scramble(uint64(events.Draw*marksPerFlush+i)) % uint64(events.seats())))
			batch[i] = aggregator.Marks{Event: eventName(event), IDs: idsOfNumbers(id)}
		}
		if err := cmp.Or(c.line.feeder.MarkBatchSync(ctx, batch...), c.record(ctx, batch)); err != nil {
			return err
		}
		want := c.truth()
		for _, counter := range counters {
			if err := counter.measure(ctx, c.line.rig, want); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *eventCounter) measure(ctx context.Context, r *rig, want map[string]int) error {
	var got map[string]int
	var took time.Duration
	before := e.used.reading()
	work, err := r.workDuring(ctx, func() (err error) {
		began := time.Now()
		got, err = e.count(ctx)
		took = time.Since(began)
		return err
	})
	used := e.used.reading().since(before)
	e.costs = append(e.costs, countCost{took.Seconds(), work.cpuSeconds, used.trips, used.bytes})
	return cmp.Or(err, checkEventCounts(got, want))
}

func checkEventCounts(got, want map[string]int) error {
	events := maps.Clone(want)
	maps.Copy(events, got)
	for event := range events {
		if err := checkCount(got[event], want[event]); err != nil {
			return fmt.Errorf("%s: %w", event, err)
		}
	}
	return nil
}
