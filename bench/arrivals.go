package main

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	arrivalAggregators = 3
	arrivalTick        = 20 * time.Millisecond
)

// arrivals marks new users in a timeline's open minute, and hands the same ones to the peers and the truth.
type arrivals struct {
	writers []*aggregator.Aggregator
	spread  int
	mirror  func(context.Context, []uint32) error
	random  *rand.Rand
	sent    atomic.Int64
}

func newArrivals(ctx context.Context, line *timeline, spread int, mirror func(context.Context, []uint32) error) (*arrivals, error) {
	a := &arrivals{spread: spread, mirror: mirror, random: rand.New(rand.NewPCG(1, 2))}
	for range arrivalAggregators {
		writer, err := line.join(ctx)
		if err != nil {
			return nil, err
		}
		a.writers = append(a.writers, writer)
		// Their flush timers must be out of step, as those of real processes are.
		if err := sleep(ctx, defaultFlushInterval/arrivalAggregators); err != nil {
			return nil, err
		}
	}
	return a, nil
}

func (a *arrivals) send(ctx context.Context, n int) error {
	users := make([]uint32, n)
	for i := range users {
		users[i] = uint32(a.random.IntN(a.spread))
		writer := a.writers[a.sent.Add(1)%arrivalAggregators]
		if err := writer.Mark(int64(users[i])); err != nil {
			return err
		}
	}
	return a.mirror(ctx, users)
}

// keepSending returns when ctx ends, with nothing half sent.
func (a *arrivals) keepSending(ctx context.Context, perSecond int) error {
	began, sent := time.Now(), 0
	for sleep(ctx, arrivalTick) == nil {
		due := int(time.Since(began).Seconds() * float64(perSecond))
		if err := a.send(context.WithoutCancel(ctx), due-sent); err != nil {
			return err
		}
		sent = due
	}
	return nil
}

func (a *arrivals) flush(ctx context.Context) error {
	return inParallel(len(a.writers), func(i int) error { return a.writers[i].Flush(ctx) })
}

// during runs work while users arrive, and then flushes them. Call it after a
// flush. The judge that work gets allows any count from truth's at the start up
// to that plus the arrivals, so check the exact set afterwards.
func (a *arrivals) during(ctx context.Context, perSecond int, truth *exactSet, work func(judge) error) error {
	present, sentBefore := truth.count(), a.sent.Load()
	bounds := between(present, func() int { return present + int(a.sent.Load()-sentBefore) })
	err := alongside(ctx,
		func(ctx context.Context) error { return a.keepSending(ctx, perSecond) },
		func() error { return work(bounds) })
	return cmp.Or(err, a.flush(ctx))
}
