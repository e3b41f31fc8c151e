package failuretest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store/upkeep"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const (
	fleetSize  = 3
	loadPause  = 100 * time.Millisecond
	namedEvent = "lesson"
	// crowd is enough users to make a page a plain bitmap and its first write a dense one.
	crowd = 1200
)

var events = []string{active, namedEvent}

// fleet is processes that mark all the time, while an audit checks their answers.
type fleet struct {
	t     *testing.T
	clock *config.ManualClock
	// markers take the load. The reader marks nobody, so it sees only Redis.
	markers []*process
	reader  *process
	ledger  ledger
	audit   audit
	// stopLoad returns once the last mark has been made.
	stopLoad func()
	// keeper meets no mishaps, unlike the extra folders.
	keeper      *upkeep.Keeper
	stopFolders func()
	connect     func() redis.UniversalClient
}

// startFleet returns once Redis has marks of every kind from every process.
func startFleet[C redis.UniversalClient](t *testing.T, connect func() C) *fleet {
	t.Helper()
	redistest.Slow(t)
	f := &fleet{t: t, clock: config.NewManualClock(opening), ledger: ledger{accepted: map[account][]string{}}}
	f.connect, f.stopFolders = func() redis.UniversalClient { return connect() }, func() {}
	f.keeper = keeperOn(connect(), f.clock.Now)
	f.reader = start(t, connect(), withClock(f.clock))
	for range fleetSize {
		f.markers = append(f.markers, start(t, connect(), withClock(f.clock), aggregator.WithFlushInterval(200*time.Millisecond)))
	}
	f.mark(f.markers[0], active, numbers(bitpage.Bits, crowd))
	round := 0
	f.stopLoad = repeat(t, loadPause, func() { f.markRound(round); round++ })
	f.audit.start(f)
	f.awaitRounds(2)
	f.awaitDelivery()
	f.stopFolders = f.startFolders()
	f.audit.awaitAnswers()
	return f
}

// markRound marks users that are new, so that a lost mark is never made up for
// by a later one, and one name that all processes meet at once.
func (f *fleet) markRound(round int) {
	for i, p := range f.markers {
		n := round*fleetSize + i
		f.mark(p, active, slices.Concat(
			numbers(n, 1),                        // a small plain page
			numbers(bitpage.Bits+crowd+n, 1),     // a crowded one
			numbers((3+n%4)*bitpage.Bits-1-n, 1), // sparse ones, which stay packed or in sheets
			uuids(n, 1),
		))
		f.mark(p, namedEvent, slices.Concat(numbers(7*n, 1), uuids(1<<24+round, 1)))
	}
}

func (f *fleet) mark(p *process, event string, ids []string) {
	if err := f.ledger.mark(p, event, ids); err != nil {
		f.t.Errorf("a mark was refused: %v", err)
	}
}

// awaitRounds returns once every process has marked so many more times.
func (f *fleet) awaitRounds(more uint64) {
	f.t.Helper()
	last := f.markers[fleetSize-1]
	awaitGrowth(f.t, "marks", 2*more, func() uint64 { return uint64(len(f.ledger.of(last, namedEvent))) })
}

// awaitDelivery returns once the marks made so far have been acknowledged.
func (f *fleet) awaitDelivery() {
	f.t.Helper()
	for _, p := range f.markers {
		redistest.Eventually(f.t, generous, func() error { return p.Flush(ctx) })
	}
}

// awaitExact returns once Redis holds exactly the accepted marks, without
// prompting anybody to flush. The load must have stopped.
func (f *fleet) awaitExact() {
	f.t.Helper()
	for _, event := range events {
		f.reader.await(event, f.ledger.all(event)...)
	}
}

// finish lets the load run a little longer, and checks all that the servers hold.
func (f *fleet) finish(servers ...*redistest.Server) {
	f.t.Helper()
	f.audit.awaitAnswers()
	f.stopLoad()
	f.awaitExact()
	f.audit.stop()
	f.stopFolders()

	// A warm reader would not miss what a fold has lost, and a new one only once the fold mark has passed it.
	redistest.Eventually(f.t, generous, func() error { return f.keeper.Fold(ctx, bitpage.AllLanes) })
	cold := start(f.t, f.connect(), withClock(f.clock))
	for _, event := range events {
		cold.await(event, f.ledger.all(event)...)
	}
	wantTTLs(f.t, servers...)
	for _, pattern := range []string{"*}:plain:*", "*}:sheet:*", "*}:journal"} {
		if countKeys(f.t, pattern, servers...) == 0 {
			f.t.Errorf("no key is like %s", pattern)
		}
	}
}

// wantNoRepairs is for trouble that loses nothing.
func (f *fleet) wantNoRepairs() {
	f.t.Helper()
	for _, p := range f.markers {
		if repairs := p.Stats().Repairs; repairs != 0 {
			f.t.Errorf("%d repairs, though Redis lost nothing", repairs)
		}
	}
	if f.reader.warnsOfLoss(today) {
		f.t.Error("a reply warns of a loss, though Redis lost nothing")
	}
}

func (f *fleet) wantRepairs() {
	f.t.Helper()
	for _, p := range f.markers {
		redistest.Eventually(f.t, generous, p.reportsRepair)
	}
}

// repeat calls step again and again until stop is called or the test ends.
func repeat(t *testing.T, pause time.Duration, step func()) (stop func()) {
	running, cancel := context.WithCancel(ctx)
	var loop sync.WaitGroup
	loop.Go(func() {
		for running.Err() == nil {
			step()
			select {
			case <-time.After(pause):
			case <-running.Done():
			}
		}
	})
	stop = func() { cancel(); loop.Wait() }
	t.Cleanup(stop)
	return stop
}
