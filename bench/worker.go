package main

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"
)

const (
	blockSize    = 256 // requests drawn at a time, so that their cache misses overlap
	sampleEvery  = 61  // reading the clock costs more than a repeat mark
	samplesKept  = 2048
	shortestWait = time.Millisecond
)

// WorkerPlan is one process's share of a load.
type WorkerPlan struct {
	RedisURL string
	Tracker  TrackerPlan
	Traffic  TrafficPlan
	Fleet    Fleet
	Process  int
	Rate     int // marks a second over all processes; 0 is full speed
}

// RunResult is what a worker did in one call of Run.
type RunResult struct {
	Marks     int64
	Latencies []float64 // a sample, in seconds
	// Sent is how many of its requests each goroutine has marked, over all runs.
	Sent []int64
}

// Worker marks users in a child process, on the parent's orders.
type Worker struct {
	plan     WorkerPlan
	traffic  traffic
	tracker  tracker
	sent     []int64
	idleHeap float64
	stopped  atomic.Bool
}

// Prepare builds the traffic.
func (w *Worker) Prepare(plan WorkerPlan, _ *none) error {
	w.plan = plan
	w.traffic = plan.Traffic.build()
	w.sent = make([]int64, plan.Fleet.Goroutines)
	return nil
}

// Connect opens the tracker. It is a call of its own so that the message that
// carried a log has been freed before the idle heap is read.
func (w *Worker) Connect(_ none, _ *none) error {
	ctx := context.Background()
	w.idleHeap = liveHeap()
	rdb, err := newClient(w.plan.RedisURL)
	if err != nil {
		return err
	}
	w.tracker, err = w.plan.Tracker.open(ctx, rdb)
	if err != nil {
		return err
	}
	return inParallel(w.plan.Fleet.Goroutines, func(int) error { return rdb.Ping(ctx).Err() })
}

// Run marks for the duration, or until the traffic ends. It goes on where the last run stopped.
func (w *Worker) Run(duration time.Duration, result *RunResult) error {
	w.stopped.Store(false)
	began := time.Now()
	timer := time.AfterFunc(duration, func() { w.stopped.Store(true) })
	defer timer.Stop()

	loops := make([]markLoop, len(w.sent))
	err := inParallel(len(loops), func(g int) error {
		// The loop is on the goroutine's own stack, so that no two share a cache line.
		loop := markLoop{
			worker:   w,
			began:    began,
			deadline: began.Add(duration),
			first:    w.plan.Fleet.firstRequest(w.plan.Process, g),
			before:   w.sent[g],
		}
		err := loop.run(context.Background())
		loops[g] = loop
		return err
	})
	for g, loop := range loops {
		w.sent[g] += loop.marks
		result.Marks += loop.marks
		result.Latencies = append(result.Latencies, loop.latencies...)
	}
	result.Sent = w.sent
	return err
}

// Flush delivers what is held back.
func (w *Worker) Flush(_ none, _ *none) error { return w.tracker.flush(context.Background()) }

// Heap reports how much the live heap has grown since before the tracker.
func (w *Worker) Heap(_ none, bytes *float64) error {
	*bytes = max(0, liveHeap()-w.idleHeap)
	return nil
}

// Probe marks one user beside the traffic, and reports when.
func (w *Worker) Probe(id string, at *time.Time) error {
	*at = time.Now()
	return w.tracker.mark(context.Background(), userOf(id))
}

// markLoop is one goroutine's share of a run.
type markLoop struct {
	worker          *Worker
	began, deadline time.Time
	first           int64 // its first request ever
	before          int64 // its marks in earlier runs
	marks           int64
	latencies       []float64
}

func (l *markLoop) run(ctx context.Context) error {
	stride := l.worker.plan.Fleet.stride()
	block := make([]user, blockSize)
	for {
		next := l.first + (l.before+l.marks)*stride
		left := (l.worker.traffic.length() - next + stride - 1) / stride
		if left <= 0 {
			return nil
		}
		users := block[:min(blockSize, left, l.awaitDue())]
		if len(users) == 0 {
			return nil
		}
		l.worker.traffic.fill(users, next, stride)
		for _, u := range users {
			// Even the shortest run marks somebody, so that there is an answer to check.
			if l.marks > 0 && l.worker.stopped.Load() {
				return nil
			}
			if err := l.mark(ctx, u); err != nil {
				return err
			}
		}
		runtime.Gosched() // a server's goroutines yield between requests too
	}
}

// awaitDue returns how many requests the rate allows now, or 0 once the run is over.
func (l *markLoop) awaitDue() int64 {
	if l.worker.plan.Rate == 0 {
		return blockSize
	}
	rate := float64(l.worker.plan.Rate)
	stride := l.worker.plan.Fleet.stride()
	due := l.began.Add(time.Duration(float64(l.first+l.marks*stride) / rate * float64(time.Second)))
	if !due.Before(l.deadline) {
		time.Sleep(time.Until(l.deadline))
		return 0
	}
	if wait := time.Until(due); wait > 0 {
		time.Sleep(max(wait, shortestWait))
	}
	return 1 + int64(time.Since(due).Seconds()*rate)/stride
}

func (l *markLoop) mark(ctx context.Context, u user) error {
	number := l.marks
	l.marks++
	if number%sampleEvery != 0 {
		return l.worker.tracker.mark(ctx, u)
	}
	// Reservoir sampling, with the slot chosen first, so that most marks are never timed.
	slot := number / sampleEvery
	if slot < samplesKept {
		l.latencies = append(l.latencies, 0)
	} else {
		slot = rand.Int64N(slot + 1)
	}
	if slot >= samplesKept {
		return l.worker.tracker.mark(ctx, u)
	}
	began := time.Now()
	err := l.worker.tracker.mark(ctx, u)
	l.latencies[slot] = time.Since(began).Seconds()
	return err
}
