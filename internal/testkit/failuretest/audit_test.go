package failuretest

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	auditPause   = 25 * time.Millisecond
	auditTimeout = time.Second
)

// audit queries each process of a fleet in turn. An answer must be an error,
// or have nobody who was not marked, and have everybody whom that process had
// accepted or the reader had seen in Redis.
type audit struct {
	fleet *fleet
	stop  func()

	answers, failures atomic.Uint64
	// losses is odd while Redis lacks writes that it had acknowledged.
	losses atomic.Uint64

	turn int
	seen map[question][]string
}

type question struct {
	event string
	tier  int
}

func (a *audit) start(f *fleet) {
	a.fleet, a.seen = f, map[question][]string{}
	a.stop = repeat(f.t, auditPause, a.checkNext)
}

func (a *audit) checkNext() {
	f := a.fleet
	processes := append([]*rig.Process{f.reader}, f.markers...)
	p, asked := processes[a.turn%len(processes)], a.turn/len(processes)
	q := question{events[asked%len(events)], asked % len(tiers)}
	a.turn++

	losses, floor := a.losses.Load(), slices.Concat(a.seen[q], f.accepted[p].Everybody(q.event))
	limited, cancel := context.WithTimeout(ctx, auditTimeout)
	defer cancel()
	defer a.checkAged(limited, p, q)
	ids, err := p.Users(limited, q.event, tiers[q.tier])
	excused := losses%2 == 1 || a.losses.Load() != losses
	if err != nil {
		if !errors.Is(err, aggregator.ErrUnavailable) && (!excused || !errors.Is(err, aggregator.ErrIncomparable)) {
			f.t.Errorf("a query for %v failed with %v", q, err)
		}
		a.failures.Add(1)
		return
	}
	if extra := testkit.Without(ids, f.ns.Model.Everybody(q.event)); len(extra) > 0 {
		f.t.Errorf("an answer for %v has users who were never marked: %s", q, testkit.Some(extra))
	}
	if missing := testkit.Without(floor, ids); len(missing) > 0 && !excused {
		f.t.Errorf("an answer for %v is low: it lacks %s", q, testkit.Some(missing))
	}
	if p == f.reader {
		a.seen[q] = ids
	}
	a.answers.Add(1)
}

// checkAged wants the process's own marks in an answer with a maximum age. The clock stands
// still, so an answer from within a loss can be given for any time after it.
func (a *audit) checkAged(ctx context.Context, p *rig.Process, q question) {
	f := a.fleet
	own := f.accepted[p].Everybody(q.event)
	list, err := p.In(q.event).ListCached(ctx, tiers[q.tier], aggregator.Paging{Limit: 100_000}, time.Second)
	if err != nil {
		if !errors.Is(err, aggregator.ErrUnavailable) {
			f.t.Errorf("a query with a maximum age for %v failed with %v", q, err)
		}
		return
	}
	if extra := testkit.Without(list.IDs, f.ns.Model.Everybody(q.event)); len(extra) > 0 {
		f.t.Errorf("an aged answer for %v has users who were never marked: %s", q, testkit.Some(extra))
	}
	if missing := testkit.Without(own, list.IDs); len(missing) > 0 && a.losses.Load() == 0 {
		f.t.Errorf("an aged answer for %v is low: it lacks %s", q, testkit.Some(missing))
	}
}

// awaitAnswers returns after about two more answers from each process.
func (a *audit) awaitAnswers() {
	a.fleet.t.Helper()
	awaitGrowth(a.fleet.t, "answers", 2*(fleetSize+1), a.answers.Load)
}

func (a *audit) awaitFailure() {
	a.fleet.t.Helper()
	awaitGrowth(a.fleet.t, "failed queries", 1, a.failures.Load)
}

// excuse allows low answers while loseAndRepair runs.
func (a *audit) excuse(loseAndRepair func()) {
	a.losses.Add(1)
	loseAndRepair()
	a.losses.Add(1)
}
