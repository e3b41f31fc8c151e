package consumer

import (
	"context"
	"time"
)

// stuckAfter is how long Drain waits for one call of a handler, which may itself be waiting for Drain's caller.
const stuckAfter = 5 * time.Second

// drainRequest asks a consumer to go on until it finds nothing, and then to pause. Without the pause, it
// could take what another consumer has given back, and still be at work when the last one finds nothing.
type drainRequest struct {
	idle chan struct{}   // closed by the consumer
	over <-chan struct{} // closed by Drain
}

// Await returns once count consumers are running whose groups exist, or with ctx's error.
func (p *Pool) Await(ctx context.Context, count int) error {
	for {
		p.mu.Lock()
		another := p.started
		p.mu.Unlock()
		started := 0
		for _, c := range p.consumers() {
			if c.started.Load() {
				started++
			}
		}
		if started >= count {
			return nil
		}
		select {
		case <-another:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (c *consumer) noteStarted() {
	if c.started.Swap(true) {
		return
	}
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	close(c.pool.started)
	c.pool.started = make(chan struct{})
}

// Drain returns once the consumers have handled and acknowledged all that Redis can give them.
// It reports false if it has given up on a handler that does not return.
func (p *Pool) Drain() (drained bool) {
	p.draining.Lock()
	defer p.draining.Unlock()
	p.groups.Refresh()
	over := make(chan struct{})
	defer close(over)

	requests := map[*consumer]*drainRequest{}
	for _, c := range p.consumers() {
		requests[c] = &drainRequest{idle: make(chan struct{}), over: over}
		c.askToDrain(requests[c])
	}
	drained = true
	for c, request := range requests {
		if !c.awaitIdle(request) {
			drained = false
		}
	}
	return drained
}

func (c *consumer) askToDrain(request *drainRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drain = request
	if c.interrupt != nil {
		c.interrupt()
	}
}

func (c *consumer) awaitIdle(request *drainRequest) bool {
	for {
		steps := c.steps.Load()
		select {
		case <-request.idle:
			return true
		case <-c.ended:
			return true
		case <-time.After(stuckAfter):
		}
		if c.steps.Load() == steps {
			return false
		}
	}
}

func (c *consumer) finishDrain(ctx context.Context, request *drainRequest) {
	c.mu.Lock()
	if c.drain == request {
		c.drain = nil
	}
	c.mu.Unlock()
	close(request.idle)
	select {
	case <-request.over:
	case <-ctx.Done():
	}
}
