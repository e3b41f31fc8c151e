package failuretest

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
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
	t *testing.T
	// ns has the clock, and the model of all the marks that were accepted.
	ns *rig.Namespace
	// markers take the load. The reader marks nobody, so it sees only Redis.
	markers []*rig.Process
	reader  *rig.Process
	// accepted is the model of each process's own marks.
	accepted map[*rig.Process]*testkit.Model
	rounds   atomic.Uint64 // that the load has finished
	audit    audit
	// stopLoad returns once the last mark has been made.
	stopLoad                func()
	roundEnded, loadStopped chan struct{}
	// compactor meets no mishaps, unlike the extra folders.
	compactor   *compact.Compactor
	stopFolders func()
}

// startFleet returns once Redis has marks of every kind from every process.
func startFleet(t *testing.T, on redistest.Redis) *fleet {
	t.Helper()
	redistest.Slow(t)
	ns := rig.New(t, on, rig.Config{Now: opening})
	f := &fleet{t: t, ns: ns, compactor: ns.CompactorOn(on.Connect()), stopFolders: func() {}}
	f.reader = ns.Start(aggregator.WithFlushInterval(time.Second))
	f.accepted = map[*rig.Process]*testkit.Model{f.reader: {}}
	for range fleetSize {
		p := ns.Start(aggregator.WithFlushInterval(200 * time.Millisecond))
		f.markers = append(f.markers, p)
		f.accepted[p] = &testkit.Model{}
	}

	f.mark(f.markers[0], active, testkit.Numbers(bitpage.Bits, crowd))
	f.startLoad()
	f.audit.start(f)
	f.awaitRounds(2)
	f.awaitDelivery()
	f.stopFolders = f.startFolders()
	f.audit.awaitAnswers()
	return f
}

func (f *fleet) startLoad() {
	f.roundEnded, f.loadStopped = make(chan struct{}), make(chan struct{})
	stop := repeat(f.t, loadPause, func() {
		f.markRound(int(f.rounds.Load()))
		f.rounds.Add(1)
		select {
		case f.roundEnded <- struct{}{}:
		default: // nobody waits
		}
	})
	f.stopLoad = sync.OnceFunc(func() {
		stop()
		close(f.loadStopped)
	})
	f.t.Cleanup(f.stopLoad)
}

// markRound has each process mark its users of a round.
func (f *fleet) markRound(round int) {
	for i, p := range f.markers {
		for event, ids := range usersOf(round, i) {
			f.mark(p, event, ids)
		}
	}
}

// usersOf returns, by event, whom a process marks in a round. They are new, so that a lost
// mark is never made up for by a later one, but for one name that all processes meet at once.
func usersOf(round, process int) map[string][]string {
	n := round*fleetSize + process
	return map[string][]string{
		active: slices.Concat(
			testkit.Numbers(n, 1),                        // a small plain page
			testkit.Numbers(bitpage.Bits+crowd+n, 1),     // a crowded one
			testkit.Numbers((3+n%4)*bitpage.Bits-1-n, 1), // sparse ones, which stay packed or in sheets
			testkit.UUIDs(n, 1),
		),
		namedEvent: slices.Concat(testkit.Numbers(7*n, 1), testkit.UUIDs(1<<24+round, 1)),
	}
}

// mark notes the users among those whom an answer may have before it marks them, and among those whom it must have after.
func (f *fleet) mark(p *rig.Process, event string, ids []string) {
	f.ns.Model.Add(event, opening, ids...)
	if err := p.MarkBatch(aggregator.Marks{Event: event, IDs: ids}); err != nil {
		f.t.Errorf("a mark was refused: %v", err)
	}
	f.accepted[p].Add(event, opening, ids...)
}

// awaitRounds returns once every process has marked so many more times.
func (f *fleet) awaitRounds(more uint64) {
	f.t.Helper()
	awaitGrowth(f.t, "rounds", more+1, f.rounds.Load) // of which the first may have begun already
}

// letRoundsPass returns once the load has finished so many more rounds, or has stopped. It is safe on any goroutine.
func (f *fleet) letRoundsPass(rounds uint64) {
	for range rounds {
		select {
		case <-f.roundEnded:
		case <-f.loadStopped:
		}
	}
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
		awaitUsers(f.t, f.reader, event, f.ns.Model.Everybody(event)...)
	}
}

// finish lets the load run a little longer, and checks all that Redis holds.
func (f *fleet) finish() {
	f.t.Helper()
	f.audit.awaitAnswers()
	f.stopLoad()
	f.awaitExact()
	f.audit.stop()
	f.stopFolders()

	// A warm reader would not miss what a fold has lost, and a new one only once the fold mark has passed it.
	redistest.Eventually(f.t, generous, func() error { return f.compactor.Fold(ctx, bitpage.AllLanes) })
	cold := f.ns.Start()
	for _, event := range events {
		awaitUsers(f.t, cold, event, f.ns.Model.Everybody(event)...)
	}

	for _, pattern := range []string{"*}:plain:*", "*}:sheet:*", "*}:journal"} {
		if len(redistest.Keys(f.t, f.ns.Redis.Connect(), pattern)) == 0 {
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
	if warnsOfLoss(f.t, f.reader, today) {
		f.t.Error("a reply warns of a loss, though Redis lost nothing")
	}
}

func (f *fleet) wantRepairs() {
	f.t.Helper()
	for _, p := range f.markers {
		awaitRepair(f.t, p)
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
