package main

import (
	"context"
	"fmt"
	"strconv"
	"time"
)

const (
	probes       = 25 // spread evenly over one flush interval, so they meet every phase of it
	pollPause    = 2 * time.Millisecond
	probeTimeout = 30 * time.Second
)

// measureFreshness has the workers mark users from outside the traffic while
// that goes on, and returns how many seconds each took to show in this process.
func (r *rig) measureFreshness(ctx context.Context, c *crew, plan TrackerPlan, firstID int, want *exactSet) ([]float64, error) {
	reader, err := plan.open(ctx, r.rdb)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.close(ctx) }() // it has marked nobody
	watcher, ok := reader.(spotter)
	if !ok {
		return nil, nil
	}

	users := make([]user, probes)
	for i := range users {
		users[i] = userOf(strconv.Itoa(firstID + i))
		want.add(users[i])
	}
	marked, seen := make([]time.Time, probes), make([]time.Time, probes)
	tasks := []func() error{
		func() error { return c.run(ctx, 2*plan.FlushInterval) },
		func() error { return c.sendProbes(ctx, users, plan.FlushInterval, marked) },
		func() error { return awaitProbes(ctx, watcher, users, 2*plan.FlushInterval+probeTimeout, seen) },
	}
	if err := inParallel(len(tasks), func(i int) error { return tasks[i]() }); err != nil {
		return nil, err
	}
	delays := make([]float64, probes)
	for i := range delays {
		delays[i] = seen[i].Sub(marked[i]).Seconds()
	}
	return delays, c.flush(ctx)
}

func (c *crew) sendProbes(ctx context.Context, users []user, over time.Duration, marked []time.Time) error {
	return inParallel(len(users), func(i int) (err error) {
		if err := sleep(ctx, over*time.Duration(i)/time.Duration(len(users))); err != nil {
			return err
		}
		marked[i], err = ask[time.Time](ctx, c.workers[i%len(c.workers)], "Worker.Probe", users[i].String())
		return err
	})
}

func awaitProbes(ctx context.Context, watcher spotter, users []user, timeout time.Duration, seen []time.Time) error {
	deadline := time.Now().Add(timeout)
	for missing := len(users); missing > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: %d of %d marks did not reach another process within %v", errWrongAnswer, missing, len(users), timeout)
		}
		if err := sleep(ctx, pollPause); err != nil {
			return err
		}
		active, err := watcher.spot(ctx, users)
		if err != nil {
			return err
		}
		for i := range users {
			if active[i] && seen[i].IsZero() {
				seen[i] = time.Now()
				missing--
			}
		}
	}
	return nil
}
