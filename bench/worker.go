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

// Stint is what a worker did in one call of Run.
type Stint struct {
	Marks     int64
	Latencies []float64 // a sample, in seconds
	// Sent is how many of its requests each goroutine has marked, over all stints.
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
	w.plan, w.traffic, w.sent = plan, plan.Traffic.build(), make([]int64, plan.Fleet.Goroutines)
	return nil
}

// Connect opens the tracker. It is a call of its own so that the message that
// carried a log has been freed before the idle heap is read.
func (w *Worker) Connect(_ none, _ *none) error {
	ctx, plan := context.Background(), w.plan
	w.idleHeap = liveHeap()
	rdb, err := newClient(plan.RedisURL)
	if err != nil {
		return err
	}
	if w.tracker, err = plan.Tracker.open(ctx, rdb); err != nil {
		return err
	}
	return inParallel(plan.Fleet.Goroutines, func(int) error { return rdb.Ping(ctx).Err() })
}

// Run marks for the duration, or until the traffic ends. It goes on where the last stint stopped.
func (w *Worker) Run(duration time.Duration, stint *Stint) error {
	w.stopped.Store(false)
	began := time.Now()
	timer := time.AfterFunc(duration, func() { w.stopped.Store(true) })
	defer timer.Stop()

	senders := make([]sender, len(w.sent))
	err := inParallel(len(senders), func(g int) error {
		// On the goroutine's own stack, so that senders share no cache line.
		s := sender{Worker: w, began: began, deadline: began.Add(duration), first: w.plan.Fleet.firstRequest(w.plan.Process, g), before: w.sent[g]}
		err := s.send(context.Background())
		senders[g] = s
		return err
	})
	for g, s := range senders {
		w.sent[g] += s.marks
		stint.Marks += s.marks
		stint.Latencies = append(stint.Latencies, s.latencies...)
	}
	stint.Sent = w.sent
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

// sender is one goroutine's stint.
type sender struct {
	*Worker
	began, deadline time.Time
	first           int64 // its first request ever
	before          int64 // its marks in earlier stints
	marks           int64
	latencies       []float64
}

func (s *sender) send(ctx context.Context) error {
	stride := s.plan.Fleet.stride()
	block := make([]user, blockSize)
	for {
		next := s.first + (s.before+s.marks)*stride
		left := (s.traffic.length() - next + stride - 1) / stride
		if left <= 0 {
			return nil
		}
		users := block[:min(blockSize, left, s.awaitDue())]
		if len(users) == 0 {
			return nil
		}
		s.traffic.fill(users, next, stride)
		for _, u := range users {
			// Even the shortest stint marks somebody, so that there is an answer to check.
			if s.marks > 0 && s.stopped.Load() {
				return nil
			}
			if err := s.mark(ctx, u); err != nil {
				return err
			}
		}
		runtime.Gosched() // a server's goroutines yield between requests too
	}
}

// awaitDue returns how many requests the rate allows now, or 0 once the stint is over.
func (s *sender) awaitDue() int64 {
	if s.plan.Rate == 0 {
		return blockSize
	}
	rate, stride := float64(s.plan.Rate), s.plan.Fleet.stride()
	due := s.began.Add(time.Duration(float64(s.first+s.marks*stride) / rate * float64(time.Second)))
	if !due.Before(s.deadline) {
		time.Sleep(time.Until(s.deadline))
		return 0
	}
	if wait := time.Until(due); wait > 0 {
		time.Sleep(max(wait, shortestWait))
	}
	return 1 + int64(time.Since(due).Seconds()*rate)/stride
}

func (s *sender) mark(ctx context.Context, u user) error {
	number := s.marks
	s.marks++
	if number%sampleEvery != 0 {
		return s.tracker.mark(ctx, u)
	}
	// Reservoir sampling, with the slot chosen first, so that most marks are never timed.
	slot := number / sampleEvery
	if slot < samplesKept {
		s.latencies = append(s.latencies, 0)
	} else if slot = rand.Int64N(slot + 1); slot >= samplesKept {
		return s.tracker.mark(ctx, u)
	}
	began := time.Now()
	err := s.tracker.mark(ctx, u)
	s.latencies[slot] = time.Since(began).Seconds()
	return err
}
