package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Fleet is the processes behind a round-robin balancer.
type Fleet struct {
	Processes  int `default:"4" help:"Processes; requests go round-robin over them."`
	Goroutines int `default:"8" help:"Goroutines that mark in each process."`
}

func (f Fleet) check() error {
	return cmp.Or(positive("--processes", f.Processes), positive("--goroutines", f.Goroutines))
}

func (f Fleet) firstRequest(process, goroutine int) int64 {
	return int64(process + goroutine*f.Processes)
}

// stride is the distance between two requests of one goroutine.
func (f Fleet) stride() int64 { return int64(f.Processes * f.Goroutines) }

// load is traffic sent through one method.
type load struct {
	method        method
	flushInterval time.Duration
	traffic       TrafficPlan
	fleet         Fleet
	rate          int
	duration      time.Duration
	withFreshness bool
}

// outcome is what a load cost. Times are in seconds.
type outcome struct {
	marks, elapsed float64
	latencies      []float64
	freshness      []float64
	work           redisWork
	redisMemory    float64
	heap           float64 // of the largest process
	countError     float64
}

func (o outcome) marksPerSecond() float64 { return o.marks / o.elapsed }
func (o outcome) cpuPerMark() float64     { return o.work.cpuSeconds / o.marks }

// crew is the processes of a running load.
type crew struct {
	workers []*child
	stints  []Stint // the latest of each
}

// measure runs the load in child processes and checks the answer.
func (r *rig) measure(ctx context.Context, l load) (outcome, error) {
	plan := r.planTracker(l.method, l.flushInterval)
	c := &crew{stints: make([]Stint, l.fleet.Processes)}
	defer c.kill()
	if err := c.start(ctx, WorkerPlan{RedisURL: r.redisURL, Tracker: plan, Traffic: l.traffic, Fleet: l.fleet, Rate: l.rate}); err != nil {
		return outcome{}, err
	}
	o, err := r.measureCost(ctx, c, plan.Namespace, l.duration)
	if err != nil {
		return outcome{}, err
	}
	var want exactSet
	if l.withFreshness {
		// A stint of its own, so that the polling is not counted as Redis's cost.
		if o.freshness, err = r.measureFreshness(ctx, c, plan, l.traffic.ceiling(), &want); err != nil {
			return outcome{}, fmt.Errorf("%s: %w", l.method, err)
		}
	}
	c.kill()
	c.addMarked(&want, l)
	o.countError, err = r.verifyAndRemove(ctx, plan, &want)
	return o, err
}

func (r *rig) measureCost(ctx context.Context, c *crew, namespace string, duration time.Duration) (o outcome, err error) {
	before, err := r.redisWork(ctx)
	if err != nil {
		return o, err
	}
	began := time.Now()
	if err := c.run(ctx, duration); err != nil {
		return o, err
	}
	if err := c.flush(ctx); err != nil {
		return o, err
	}
	o.elapsed = time.Since(began).Seconds()
	after, err := r.redisWork(ctx)
	if err != nil {
		return o, err
	}
	o.work = after.since(before)
	for i, stint := range c.stints {
		heap, err := ask[float64](ctx, c.workers[i], "Worker.Heap", none{})
		if err != nil {
			return o, err
		}
		o.heap = max(o.heap, heap)
		o.marks += float64(stint.Marks)
		o.latencies = append(o.latencies, stint.Latencies...)
	}
	o.redisMemory, err = r.memoryOf(ctx, namespace+":*")
	return o, err
}

func (c *crew) start(ctx context.Context, shared WorkerPlan) error {
	for range shared.Fleet.Processes {
		worker, err := startChild()
		if err != nil {
			return err
		}
		c.workers = append(c.workers, worker)
	}
	return inParallel(len(c.workers), func(i int) error {
		plan := shared
		plan.Process = i
		if err := tell(ctx, c.workers[i], "Worker.Prepare", plan); err != nil {
			return err
		}
		return tell(ctx, c.workers[i], "Worker.Connect", none{})
	})
}

func (c *crew) run(ctx context.Context, duration time.Duration) error {
	return inParallel(len(c.workers), func(i int) (err error) {
		c.stints[i], err = ask[Stint](ctx, c.workers[i], "Worker.Run", duration)
		return err
	})
}

func (c *crew) flush(ctx context.Context) error {
	return inParallel(len(c.workers), func(i int) error { return tell(ctx, c.workers[i], "Worker.Flush", none{}) })
}

func (c *crew) kill() {
	for _, worker := range c.workers {
		worker.kill()
	}
}

// addMarked draws again the requests that each goroutine got through.
func (c *crew) addMarked(want *exactSet, l load) {
	requests, stride := l.traffic.build(), l.fleet.stride()
	block := make([]user, blockSize)
	for process, stint := range c.stints {
		for goroutine, sent := range stint.Sent {
			for done := int64(0); done < sent; done += blockSize {
				users := block[:min(blockSize, sent-done)]
				requests.fill(users, l.fleet.firstRequest(process, goroutine)+done*stride, stride)
				for _, u := range users {
					want.add(u)
				}
			}
		}
	}
}
