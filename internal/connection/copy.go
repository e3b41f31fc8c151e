package connection

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/btree"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wake"
)

const (
	// pollInterval is the time between two rounds while there are views.
	pollInterval = 40 * time.Millisecond
	// retryInterval takes its place while Redis fails.
	retryInterval = 250 * time.Millisecond
	// slowFailure is the wait after which a round's failure also fails those who wait for
	// the next, who would otherwise sit through two timeouts.
	slowFailure = 500 * time.Millisecond
	// idleLimit is how long a selection is kept without being used.
	idleLimit = time.Minute
)

// OwnPairs is the part of [Process] that a copy needs.
type OwnPairs interface {
	Each(selector string, visit func(Pair))
	Holds(Pair) bool
	Listen(func(pair Pair, held bool))
}

// CopyConfig is what a [Copy] needs.
type CopyConfig struct {
	Store *store.Store
	Own   OwnPairs
	// OnRead is called for each read of Redis.
	OnRead func()
	// Lease is a process's lease. It is how long holders are given to send again what Redis has lost.
	Lease time.Duration
}

// Copy is what one process knows of who is connected to the events and patterns that it has been asked about.
// It is safe for concurrent use, and has no goroutine until it is first asked.
//
// One goroutine keeps it current in rounds, each of which is one round trip (copy_read.go). A round follows the stream
// of changes, and loads a little more of what is missing. Questions (copy_query.go) wait for a round and share it,
// and views (copy_follow.go) are told what it has changed. Without either there are no rounds.
type Copy struct {
	config CopyConfig
	// maxSize and partSize are the constants of those names, which tests lower.
	maxSize, partSize int

	woken     chan struct{}
	running   sync.WaitGroup
	viewsAsOf atomic.Pointer[time.Time]

	// ownMu is all that a connect waits for. It is taken after mu, and after the lock of the Process.
	ownMu      sync.Mutex
	ownChanges []ownChange
	// index and the followers of its selections are changed with both locks held, so either suffices to read them.
	index ident.Index[*selection]

	// mu is never held while Redis is asked.
	mu         sync.Mutex
	selections map[string]*selection
	events     btree.Map[string, *eventCopy]
	size       int // see maxSize
	// toList are the patterns whose events are still to be read, and toLoad the events whose users are.
	toList []*selection
	toLoad []*eventCopy
	// reloading are the selections that have missed changes, and have not been loaded again yet.
	reloading []*selection

	followers int
	due       map[*selection]struct{} // those with something to tell their followers, or with parts left to do
	failure   error                   // of the last round

	position    position
	readAt      time.Time // when the last script began that reached the end of the stream
	scriptAt    time.Time // the same by the machine's clock
	readAheadAt time.Time // when a question with a maximum age last asked for a round without waiting for it
	recovery    recovery

	next   *round             // has not begun
	stop   context.CancelFunc // nil until the goroutine runs
	closed bool
}

// round is one read of Redis. Its results are set before done is closed.
type round struct {
	number   int
	isWanted bool
	done     chan struct{}

	err        error
	reachedEnd bool // of the stream
}

// NewCopy returns an empty copy. It does no I/O.
func NewCopy(config CopyConfig) *Copy {
	c := &Copy{
		config:     config,
		maxSize:    maxSize,
		partSize:   partSize,
		woken:      make(chan struct{}, 1),
		selections: map[string]*selection{},
		due:        map[*selection]struct{}{},
		next:       &round{done: make(chan struct{})},
	}
	c.viewsAsOf.Store(&time.Time{})
	config.Own.Listen(c.noteOwn)
	return c
}

// wantRound has the next round begin as soon as it can, and returns it. The caller has the lock.
func (c *Copy) wantRound() *round {
	if c.stop == nil {
		var ctx context.Context
		ctx, c.stop = context.WithCancel(context.Background())
		c.running.Go(func() { c.run(ctx) })
	}
	c.next.isWanted = true
	wake.Signal(c.woken)
	return c.next
}

// await returns after a round that began after the call and reached the end of the stream, once isDone says so.
// The caller has the lock, which is released meanwhile.
func (c *Copy) await(ctx context.Context, isDone func() bool) error {
	for !c.closed {
		next := c.wantRound()
		c.mu.Unlock()
		select {
		case <-next.done:
		case <-ctx.Done():
		}
		c.mu.Lock()
		switch {
		case c.closed:
		case ctx.Err() != nil:
			return redisrun.Diagnose(ctx.Err())
		case next.err != nil:
			return next.err
		case next.reachedEnd && isDone():
			return nil
		}
	}
	return fault.ErrClosed
}

func (c *Copy) run(ctx context.Context) {
	poll := time.NewTimer(0)
	defer poll.Stop()
	tidy := time.NewTicker(idleLimit / 4)
	defer tidy.Stop()
	for {
		isPoll := false
		select {
		case <-c.woken:
		case <-poll.C:
			isPoll = true
		case <-tidy.C:
			c.mu.Lock()
			c.releaseUnused(idleLimit)
			c.mu.Unlock()
			continue
		case <-ctx.Done():
			return
		}

		began := time.Now()
		current := c.beginRound(isPoll)
		if current == nil {
			continue
		}
		c.runRound(ctx, current)
		interval := pollInterval
		if current.err != nil {
			interval = retryInterval
		}
		poll.Reset(interval - time.Since(began))
	}
}

// beginRound returns nil if nobody needs a round.
func (c *Copy) beginRound(isPoll bool) *round {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.next.isWanted || (isPoll && c.followers > 0) {
		return c.takeNext()
	}
	return nil
}

func (c *Copy) takeNext() *round {
	taken := c.next
	c.next = &round{number: taken.number + 1, done: make(chan struct{})}
	return taken
}

func (c *Copy) runRound(ctx context.Context, current *round) {
	defer close(current.done)
	began := time.Now()
	reply, err := c.read(ctx, current)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return
	}
	if err != nil {
		current.err = err
		c.takeOwnChanges()
		c.tellFailure(err)
		if time.Since(began) > slowFailure {
			following := c.takeNext()
			following.err = err
			close(following.done)
		}
		return
	}

	current.reachedEnd = c.apply(reply)
	c.keepWithinLimit()
	c.tellFollowers(current)
	if c.followers > 0 && (!current.reachedEnd || c.isLoading()) {
		c.wantRound()
	}
}

func (c *Copy) isLoading() bool { return len(c.toList)+len(c.toLoad) > 0 }

// AsOf is when the views last had all that Redis had. It takes no lock.
func (c *Copy) AsOf() time.Time { return *c.viewsAsOf.Load() }

// Refresh brings the copy and its followers up to date now, as after an erase.
// If that fails, no answer comes from memory until a later round has succeeded.
func (c *Copy) Refresh(ctx context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.selections) == 0 {
		return
	}
	c.recovery.erasuresReadAt = time.Time{}
	if err := c.await(ctx, func() bool { return len(c.reloading) == 0 }); err != nil {
		c.readAt = time.Time{}
	}
}

// Close ends all questions and followers with fault.ErrClosed. Calling it twice is harmless.
func (c *Copy) Close() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.takeNext().done)
		for _, s := range c.selections {
			c.end(s, fault.ErrClosed)
		}
	}
	if c.stop != nil {
		c.stop()
	}
	c.mu.Unlock()
	c.running.Wait()
}
