package consumer

import (
	"context"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/arrival"
)

const (
	// batchTime is how much of the handler's time a batch should take. That makes the round trip
	// cheap for a fast handler, and gives a slow one its arrivals one by one.
	batchTime = 100 * time.Millisecond
	// A batch is at most growth times the one before, since a few fast calls prove little.
	growth   = 4
	maxBatch = 1000
	// holdTime is how long arrivals may wait for a handler that has slowed down, before others get them.
	holdTime = 500 * time.Millisecond
)

// batch is the arrivals of one Take. The consumer's goroutine works through it, and
// a second one looks after the leases if that takes longer than planned.
type batch struct {
	takenAt time.Time
	lease   time.Duration
	hold    time.Duration // holdTime, or less under a short lease

	mu      sync.Mutex
	waiting []arrival.Arrival
	current string   // the token that the handler has, if any
	handled []string // the tokens that are still to be acknowledged
}

// work hands the arrivals to the handler in order, and sizes the next batch by the time that this takes.
func (c *consumer) work(ctx context.Context, taken []arrival.Arrival) {
	if len(taken) == 0 {
		return
	}
	lease := taken[0].Lease
	b := &batch{takenAt: time.Now(), lease: lease, hold: min(holdTime, lease/4), waiting: taken}

	// A handler may go on after ctx has ended, and its lease must last as long.
	lasting := context.WithoutCancel(ctx)
	finished := make(chan struct{})
	var keeper sync.WaitGroup
	keeper.Go(func() { c.keepLeases(lasting, b, finished) })
	calls, cutShort := c.handleEach(ctx, b, finished)
	took := time.Since(b.takenAt)
	keeper.Wait()

	c.handled = b.handled
	c.release(lasting, b, append(cutShort, b.takeWaiting()...))
	c.limit = nextLimit(c.limit, calls, took)
}

// handleEach closes finished as it returns. cutShort has the token of a call that failed because ctx ended.
func (c *consumer) handleEach(ctx context.Context, b *batch, finished chan<- struct{}) (calls int, cutShort []string) {
	defer close(finished)
	for ctx.Err() == nil {
		next, ok := b.begin()
		if !ok {
			break
		}
		err := c.call(ctx, next)
		calls++
		b.end(err == nil)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			cutShort = append(cutShort, next.Token)
		default:
			c.logFailure(err, next.ID)
		}
	}
	return calls, cutShort
}

func nextLimit(limit, calls int, took time.Duration) int {
	fitting := int64(calls) * int64(batchTime) / int64(max(took, 1))
	most := min(max(limit, growth*calls), maxBatch)
	return int(max(1, min(fitting, int64(most))))
}

// keepLeases does nothing for a batch that ends in time. For any other, it gives back the arrivals that have
// not begun, acknowledges those that are done, and renews the lease of the one that the handler has.
func (c *consumer) keepLeases(ctx context.Context, b *batch, finished <-chan struct{}) {
	ticker := time.NewTicker(b.hold)
	defer ticker.Stop()
	renewedAt := b.takenAt
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
		}
		c.release(ctx, b, b.takeWaiting())

		b.mu.Lock()
		current, handled := b.current, b.handled
		b.mu.Unlock()
		// What fails here is tried again at the next tick, and the next Take reports lasting trouble.
		if len(handled) > 0 && c.groups.Ack(ctx, c.group, handled) == nil {
			b.mu.Lock()
			b.handled = b.handled[len(handled):]
			b.mu.Unlock()
		}
		now := time.Now()
		isDue := current != "" && now.Sub(renewedAt) >= b.lease/4
		if isDue && c.groups.Renew(ctx, c.group, []string{current}) == nil {
			renewedAt = now
		}
	}
}

// release lets other consumers have arrivals at once. If it fails, they get them after the lease. It is
// neither repeated nor sent late, because by then the arrivals may be another consumer's.
func (c *consumer) release(ctx context.Context, b *batch, tokens []string) {
	if len(tokens) > 0 && time.Since(b.takenAt) < b.lease {
		_ = c.groups.Release(ctx, c.group, tokens)
	}
}

// begin returns the next arrival, unless there is none or the batch has had its time.
func (b *batch) begin() (next arrival.Arrival, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 || time.Since(b.takenAt) >= b.hold {
		return next, false
	}
	next = b.waiting[0]
	b.waiting = b.waiting[1:]
	b.current = next.Token
	return next, true
}

func (b *batch) end(isHandled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isHandled {
		b.handled = append(b.handled, b.current)
	}
	b.current = ""
}

// takeWaiting removes the arrivals that have not begun, and returns their tokens.
func (b *batch) takeWaiting() (tokens []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, waiting := range b.waiting {
		tokens = append(tokens, waiting.Token)
	}
	b.waiting = nil
	return tokens
}
