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

// measureDelays has the workers mark a few probes, which are users from outside the traffic, while the
// traffic goes on. It adds them to want, and returns how many seconds each took to show in this process.
func (bed *testbed) measureDelays(ctx context.Context, pool *workerPool, plan TrackerPlan, firstID int, want *exactSet) ([]float64, error) {
	reader, err := plan.open(ctx, bed.rdb)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.close(ctx) }() // it has marked nobody
	if reader.check == nil {
		return nil, nil
	}

	users := make([]user, probes)
	for i := range users {
		users[i] = userOf(strconv.Itoa(firstID + i))
		want.add(users[i])
	}
	marked := make([]time.Time, probes)
	seen := make([]time.Time, probes)
	tasks := []func() error{
		func() error { return pool.run(ctx, 2*plan.FlushInterval) },
		func() error { return pool.sendProbes(ctx, users, plan.FlushInterval, marked) },
		func() error { return awaitProbes(ctx, reader, users, 2*plan.FlushInterval+probeTimeout, seen) },
	}
	if err := inParallel(len(tasks), func(i int) error { return tasks[i]() }); err != nil {
		return nil, err
	}
	delays := make([]float64, probes)
	for i := range delays {
		delays[i] = seen[i].Sub(marked[i]).Seconds()
	}
	return delays, pool.flush(ctx)
}

func (p *workerPool) sendProbes(ctx context.Context, users []user, over time.Duration, marked []time.Time) error {
	return inParallel(len(users), func(i int) (err error) {
		if err := sleep(ctx, over*time.Duration(i)/time.Duration(len(users))); err != nil {
			return err
		}
		marked[i], err = ask[time.Time](ctx, p.workers[i%len(p.workers)], "Worker.Probe", users[i].String())
		return err
	})
}

func awaitProbes(ctx context.Context, reader tracker, users []user, timeout time.Duration, seen []time.Time) error {
	deadline := time.Now().Add(timeout)
	for missing := len(users); missing > 0; {
		if time.Now().After(deadline) {
			return fmt.Errorf("%w: %d of %d marks did not reach another process within %v",
				errWrongAnswer, missing, len(users), timeout)
		}
		if err := sleep(ctx, pollPause); err != nil {
			return err
		}
		active, err := reader.check(ctx, users)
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
