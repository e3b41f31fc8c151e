package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	allLanes = 24
	// These many numbers below everyLaneSpread, and as many names, reach every lane.
	everyLaneUsers  = 500
	everyLaneSpread = 16_000_000
)

func (s *limitsSuite) measureIdling(ctx context.Context, r *rig, results *report) error {
	figures := results.table(fmt.Sprintf("Commands a second from an idle process, over %v", s.Idle), column{"sent", inNumber}, column{"with those inside scripts", inNumber})
	everyLane := append(idsOfNumbers(distinctIDs(everyLaneUsers, everyLaneSpread, 0)...), newUUIDs(new(exactSet), everyLaneUsers)...)
	for _, c := range []struct {
		title string
		lanes int
		ids   []string
	}{{"1 lane", 1, idsOfNumbers(regular)}, {"all lanes", allLanes, everyLane}} {
		namespace := r.namespace("idle")
		for _, process := range []struct {
			title string
			marks []string
		}{{"just after marking", c.ids}, {"has never marked", nil}} {
			title := c.title + ", " + process.title
			r.progress("limits: idle, %s", title)
			sent, all, err := s.watchIdle(ctx, r, namespace, process.marks, c.ids)
			if err != nil {
				return fmt.Errorf("idle, %s: %w", title, err)
			}
			figures.add(title, sent, all)
		}
		states, err := r.keys(ctx, namespace+":{[in]*}:state")
		if err == nil && len(states) != c.lanes {
			err = fmt.Errorf("the idle namespace uses %d lanes, want %d", len(states), c.lanes)
		}
		if err := cmp.Or(err, r.removeKeys(ctx, namespace+":*")); err != nil {
			return err
		}
	}
	return nil
}

// watchIdle returns the commands a second of a new aggregator that has made
// the marks. It is on the real clock, and Redis's only client at work.
func (s *limitsSuite) watchIdle(ctx context.Context, r *rig, namespace string, marks, everyone []string) (sent, all float64, err error) {
	rdb, err := newClient(r.redisURL)
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = rdb.Close() }()
	var used meter
	rdb.AddHook(&used)
	agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(namespace))
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, agg.Close(context.WithoutCancel(ctx))) }()
	if len(marks) > 0 {
		err = agg.MarkBatchSync(ctx, aggregator.Marks{IDs: marks})
	}
	// What a process does only once, soon after its start, is not idling.
	if err := cmp.Or(err, sleep(ctx, s.Idle/10)); err != nil {
		return 0, 0, err
	}

	before, err := r.redisWork(ctx)
	sentBefore, began := used.commands.Load(), time.Now()
	if err := cmp.Or(err, sleep(ctx, s.Idle)); err != nil {
		return 0, 0, err
	}
	after, err := r.redisWork(ctx)
	seconds := time.Since(began).Seconds()
	sent = float64(used.commands.Load()-sentBefore) / seconds
	all = (after.since(before).commands - 1) / seconds // less our first INFO

	var truth exactSet
	for _, id := range everyone {
		truth.add(userOf(id))
	}
	return sent, all, cmp.Or(err, checkWindow(ctx, agg, aggregator.Period("all"), &truth))
}
