package httpapi

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

const (
	// maxHeavyQueries leaves room for all the panels that a dashboard loads at once.
	maxHeavyQueries = 8

	// queryPatience is how long a query waits for a slot: enough for a burst to
	// pass, and short enough that it still fails within five seconds if Redis hangs.
	queryPatience = 500 * time.Millisecond
)

// gate bounds the heavy queries that run at once, first come, first served.
type gate struct {
	slots *semaphore.Weighted
}

func newGate() gate { return gate{semaphore.NewWeighted(maxHeavyQueries)} }

// enter takes a slot, or refuses the query as busy. After a nil error the caller must leave.
func (g gate) enter(ctx context.Context) error {
	if acquire(ctx, g.slots, 1, queryPatience) {
		return nil
	}
	return api.Errorf(api.Busy, "%d heavy queries are running already; try again shortly, or send fewer at once",
		maxHeavyQueries)
}

func (g gate) leave() { g.slots.Release(1) }

// acquire reports whether it got amount within patience.
func acquire(ctx context.Context, from *semaphore.Weighted, amount int64, patience time.Duration) bool {
	if from.TryAcquire(amount) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return from.Acquire(ctx, amount) == nil
}

// countQuestion is what the aggregator answers once for all who ask it together.
type countQuestion struct {
	event        string
	events       string // a list, to be counted one by one
	only, except string
	window       aggregator.Window
	maxAge       time.Duration
}

func questionOf(r api.Request) countQuestion {
	return countQuestion{
		event: r.Params.Event(), events: r.Params.Get("events"), window: r.Window, maxAge: r.MaxAge,
		only: r.Params.Get(api.OnlyParam.Name), except: r.Params.Get(api.ExceptParam.Name),
	}
}

// countGate is a gate at which all who ask the same question share one slot.
type countGate struct {
	gate gate

	mu     sync.Mutex
	askers map[countQuestion]int // each key holds one slot
}

func newCountGate() *countGate {
	return &countGate{gate: newGate(), askers: map[countQuestion]int{}}
}

func (g *countGate) enter(ctx context.Context, question countQuestion) error {
	if g.join(question, false) {
		return nil
	}
	err := g.gate.enter(ctx)
	// Another asker may have got a slot meanwhile.
	if g.join(question, err == nil) {
		return nil
	}
	return err
}

// join adds an asker if the question has a slot already or the asker has just
// got one. If both, it gives the second slot back.
func (g *countGate) join(question countQuestion, bringsSlot bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	holdsSlot := g.askers[question] > 0
	if !holdsSlot && !bringsSlot {
		return false
	}
	if holdsSlot && bringsSlot {
		g.gate.leave()
	}
	g.askers[question]++
	return true
}

func (g *countGate) leave(question countQuestion) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.askers[question]--
	if g.askers[question] == 0 {
		delete(g.askers, question)
		g.gate.leave()
	}
}
