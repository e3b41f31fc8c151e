// Package consumer runs an app's handler on the arrivals of a group.
//
// pool.go has the consumers of one process, consumer.go the loop of one of them, and batch.go
// what keeps a batch within its lease. drain.go lets aggregatortest wait for them all.
package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
)

// closePatience is the longest that Close waits for handlers. The last flush comes after it.
const closePatience = 3 * time.Second

// Groups is what consumers need of an [arrival.Groups].
type Groups interface {
	Take(ctx context.Context, group string, s arrival.Settings, ack []string, limit int, wait time.Duration,
	) ([]arrival.Arrival, error)
	Ack(ctx context.Context, group string, tokens []string) error
	Release(ctx context.Context, group string, tokens []string) error
	Renew(ctx context.Context, group string, tokens []string) error
	Refresh()
}

// Handler does the work for one arrival. Only a nil result acknowledges it.
type Handler func(context.Context, arrival.Arrival) error

// Pool is the consumers of one process. It is safe for concurrent use.
type Pool struct {
	groups Groups
	log    *zap.Logger

	mu      sync.Mutex
	running map[*consumer]struct{}
	started chan struct{} // closed and replaced whenever a consumer has reached its group
	closed  bool

	draining sync.Mutex // held during Drain
}

// NewPool returns a pool without consumers, which costs nothing.
func NewPool(groups Groups, log *zap.Logger) *Pool {
	return &Pool{groups: groups, log: log, running: map[*consumer]struct{}{}, started: make(chan struct{})}
}

// Run is one consumer. It returns nil once ctx has ended and its work is acknowledged, and ErrClosed after Close.
func (p *Pool) Run(ctx context.Context, group string, settings arrival.Settings, handle Handler) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	c := &consumer{
		pool:     p,
		groups:   p.groups,
		log:      p.log.With(zap.String("group", group)),
		group:    group,
		settings: settings,
		handle:   handle,
		stop:     stop,
		ended:    make(chan struct{}),
		limit:    1,
	}
	if err := p.add(c); err != nil {
		return err
	}
	defer p.remove(c)

	err := c.run(running)
	if err == nil && ctx.Err() == nil {
		err = fault.ErrClosed
	}
	return errors.Join(err, c.acknowledgeLast(ctx))
}

func (p *Pool) add(c *consumer) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return fault.ErrClosed
	}
	p.running[c] = struct{}{}
	return nil
}

func (p *Pool) remove(c *consumer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, c)
	close(c.ended)
}

func (p *Pool) consumers() []*consumer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.running))
}

// Close stops every consumer, and waits for them to acknowledge their work.
// It leaves at least half of ctx's time to the caller.
func (p *Pool) Close(ctx context.Context) {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()

	patience := closePatience
	if deadline, limited := ctx.Deadline(); limited {
		patience = min(patience, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	consumers := p.consumers()
	for _, c := range consumers {
		c.stop()
	}
	for _, c := range consumers {
		select {
		case <-c.ended:
		case <-ctx.Done():
		}
	}
}
