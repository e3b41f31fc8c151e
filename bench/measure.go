package main

import (
	"context"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"
)

// unmeasured is a figure that does not apply.
var unmeasured = math.NaN()

func quantile(samples []float64, q float64) float64 {
	if len(samples) == 0 {
		return unmeasured
	}
	sorted := slices.Sorted(slices.Values(samples))
	position := q * float64(len(sorted)-1)
	below, above := sorted[int(position)], sorted[int(math.Ceil(position))]
	return below + (above-below)*(position-math.Floor(position))
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

func mean(samples []float64) float64 {
	var sum float64
	for _, sample := range samples {
		sum += sample
	}
	return sum / float64(len(samples))
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool survives the first
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// inParallel runs n tasks, waits for them all and returns the first error.
func inParallel(n int, task func(i int) error) error {
	errs := make([]error, n)
	var tasks sync.WaitGroup
	for i := range n {
		tasks.Go(func() { errs[i] = task(i) })
	}
	tasks.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// alongside runs foreground while background runs, and then cancels background.
func alongside(ctx context.Context, background func(context.Context) error, foreground func() error) error {
	ctx, stop := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- background(ctx) }()
	err := foreground()
	stop()
	return errors.Join(err, <-done)
}
