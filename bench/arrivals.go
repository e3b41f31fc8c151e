package main

import (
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

// arrivals marks the same new users in a timeline's open minute and in the peer's bitmap of it.
type arrivals struct {
	line    *timeline
	writers []*aggregator.Aggregator
	peerKey string
	spread  int
	random  *rand.Rand
	truth   *exactSet
	sent    atomic.Int64
}

func newArrivals(ctx context.Context, line *timeline, peerKey string, spread int, truth *exactSet) (*arrivals, error) {
	a := &arrivals{line: line, peerKey: peerKey, spread: spread, random: rand.New(rand.NewPCG(1, 2)), truth: truth}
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
	a.truth.addNumbers(users)
	return setBits(ctx, a.line.rig.rdb, a.peerKey, users...)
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

// bounds judges counts from now on, while users keep arriving. Call it between sends, after a flush.
func (a *arrivals) bounds() judge {
	present, sentBefore := a.truth.count(), a.sent.Load()
	return between(present, func() int { return present + int(a.sent.Load()-sentBefore) })
}
