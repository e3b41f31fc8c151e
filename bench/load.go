package main

import (
	"context"
	"fmt"
	"time"
)

// Fleet is the processes behind a round-robin balancer, and the goroutines that mark in each.
type Fleet struct{ Processes, Goroutines int }

func (f Fleet) firstRequest(process, goroutine int) int64 {
	return int64(process + goroutine*f.Processes)
}

// stride is the distance between two requests of one goroutine.
func (f Fleet) stride() int64 { return int64(f.Processes * f.Goroutines) }

// load is traffic that a fleet marks by one method.
type load struct {
	method        method
	flushInterval time.Duration
	traffic       TrafficPlan
	fleet         Fleet
	events        int // see TrackerPlan.Events
	rate          int // marks a second over all processes; 0 is full speed
	duration      time.Duration
	withFreshness bool
}

// loadCost is what a load cost. Times are in seconds.
type loadCost struct {
	marks, elapsed float64
	latencies      []float64 // of a sample of the marks
	delays         []float64 // until another process saw a mark
	work           redisWork
	redisMemory    float64
	heap           float64 // of the largest process
	countError     float64
}

func (c loadCost) marksPerSecond() float64 { return c.marks / c.elapsed }
func (c loadCost) cpuPerMark() float64     { return c.work.cpuSeconds / c.marks }
func (c loadCost) bytesPerMark() float64   { return c.work.bytes / c.marks }
func (c loadCost) latencyP99() float64     { return quantile(c.latencies, 0.99) }
func (c loadCost) medianDelay() float64    { return median(c.delays) }

// measure runs the load in child processes, checks the keys that it leaves, and removes them.
func (bed *testbed) measure(ctx context.Context, l load) (loadCost, error) {
	plan := bed.planTracker(l.method, l.flushInterval)
	plan.Events = l.events
	pool := &workerPool{latest: make([]RunResult, l.fleet.Processes)}
	defer pool.kill()
	err := pool.start(ctx, WorkerPlan{RedisURL: bed.redisURL, Tracker: plan, Traffic: l.traffic, Fleet: l.fleet, Rate: l.rate})
	if err != nil {
		return loadCost{}, err
	}
	cost, err := bed.measureCost(ctx, pool, plan.Namespace, l.duration)
	if err != nil {
		return loadCost{}, err
	}
	var want exactSet
	if l.withFreshness {
		// This is a run of its own, so that the polling is not counted as Redis's cost.
		cost.delays, err = bed.measureDelays(ctx, pool, plan, l.traffic.ceiling(), &want)
		if err != nil {
			return loadCost{}, fmt.Errorf("%s: %w", l.method, err)
		}
	}
	pool.kill()
	addMarked(&want, l, pool.latest)
	cost.countError, err = bed.verifyAndRemove(ctx, plan, &want)
	return cost, err
}

func (bed *testbed) measureCost(ctx context.Context, pool *workerPool, namespace string, duration time.Duration) (loadCost, error) {
	var cost loadCost
	before, err := bed.redisWork(ctx)
	if err != nil {
		return cost, err
	}
	began := time.Now()
	if err := pool.run(ctx, duration); err != nil {
		return cost, err
	}
	if err := pool.flush(ctx); err != nil {
		return cost, err
	}
	cost.elapsed = time.Since(began).Seconds()
	after, err := bed.redisWork(ctx)
	if err != nil {
		return cost, err
	}
	cost.work = after.since(before)

	for i, result := range pool.latest {
		heap, err := ask[float64](ctx, pool.workers[i], "Worker.Heap", none{})
		if err != nil {
			return cost, err
		}
		cost.heap = max(cost.heap, heap)
		cost.marks += float64(result.Marks)
		cost.latencies = append(cost.latencies, result.Latencies...)
	}
	cost.redisMemory, err = bed.memoryOf(ctx, namespace)
	return cost, err
}

// addMarked works out whom the workers have marked, by drawing again the requests that each goroutine got through.
func addMarked(want *exactSet, l load, results []RunResult) {
	requests := l.traffic.build()
	stride := l.fleet.stride()
	block := make([]user, blockSize)
	for process, result := range results {
		for goroutine, sent := range result.Sent {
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

// workerPool is the child processes of a running load.
type workerPool struct {
	workers []*child
	latest  []RunResult // of each worker
}

func (p *workerPool) start(ctx context.Context, shared WorkerPlan) error {
	for range shared.Fleet.Processes {
		worker, err := startChild()
		if err != nil {
			return err
		}
		p.workers = append(p.workers, worker)
	}
	return inParallel(len(p.workers), func(i int) error {
		plan := shared
		plan.Process = i
		if err := tell(ctx, p.workers[i], "Worker.Prepare", plan); err != nil {
			return err
		}
		return tell(ctx, p.workers[i], "Worker.Connect", none{})
	})
}

func (p *workerPool) run(ctx context.Context, duration time.Duration) error {
	return inParallel(len(p.workers), func(i int) (err error) {
		p.latest[i], err = ask[RunResult](ctx, p.workers[i], "Worker.Run", duration)
		return err
	})
}

func (p *workerPool) flush(ctx context.Context) error {
	return inParallel(len(p.workers), func(i int) error { return tell(ctx, p.workers[i], "Worker.Flush", none{}) })
}

func (p *workerPool) kill() {
	for _, worker := range p.workers {
		worker.kill()
	}
}
