package releasetest_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// actor is a process of either version.
type actor interface {
	mark(aggregator.Marks) error
	markSync(aggregator.Marks) error
	// forget erases a user from one event, or for "" from all.
	forget(event, id string) error
	drop(event string) error
	// setKeep is for the test's goroutine.
	setKeep(aggregator.Keep) error
	flush() error
}

// releasedActor sends its requests itself, since a command's process would cost more than the work.
type releasedActor struct{ *releasetest.Sidecar }

func (a releasedActor) mark(marks aggregator.Marks) error { return post(a.Sidecar, "/v1/marks", marks) }
func (a releasedActor) flush() error                      { return a.Flush() }

func (a releasedActor) markSync(marks aggregator.Marks) error {
	return post(a.Sidecar, "/v1/marks?sync=true", marks)
}

func (a releasedActor) forget(event, id string) error {
	return post(a.Sidecar, "/v1/forget", aggregator.Marks{Event: event, IDs: []string{id}})
}

func (a releasedActor) drop(event string) error {
	_, err := a.Request(http.MethodDelete, "/v1/events?event="+url.QueryEscape(event), nil)
	return err
}

func (a releasedActor) setKeep(keep aggregator.Keep) error {
	a.Run("settings", "--keep-hours", keep.Hours.String(), "--keep-days", keep.Days.String(), "--discard")
	return nil
}

type todaysActor struct {
	t *testing.T
	*rig.Process
}

func (a todaysActor) mark(marks aggregator.Marks) error { return a.MarkBatch(marks) }
func (a todaysActor) drop(event string) error           { return a.DropEvent(a.t.Context(), event) }
func (a todaysActor) flush() error                      { return a.Flush(a.t.Context()) }

func (a todaysActor) markSync(marks aggregator.Marks) error {
	return a.MarkBatchSync(a.t.Context(), marks)
}

func (a todaysActor) forget(event, id string) error {
	if event == "" {
		return a.Forget(a.t.Context(), id)
	}
	one, err := a.Event(event)
	if err != nil {
		return err
	}
	return one.Forget(a.t.Context(), id)
}

func (a todaysActor) setKeep(keep aggregator.Keep) error {
	_, err := a.SetKeep(a.t.Context(), keep, true)
	return err
}

// load is actors that mark, back-fill, erase and drop all the time.
type load struct {
	t     *testing.T
	began time.Time
	// inFormat2 adds to each round what format 1 cannot do.
	inFormat2 atomic.Bool
	stopped   atomic.Bool
	running   sync.WaitGroup

	mu      sync.Mutex
	want    *oracle
	actors  []actor
	rounds  []int // how many each actor has finished
	started int   // rounds, by all actors
}

// newLoad takes what the namespace holds already.
func newLoad(t *testing.T, want *oracle) *load {
	l := &load{t: t, began: want.Now, want: want}
	t.Cleanup(l.stop)
	return l
}

// add starts the rounds of another actor.
func (l *load) add(own actor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := len(l.actors)
	l.actors, l.rounds = append(l.actors, own), append(l.rounds, 0)
	l.running.Go(func() {
		for !l.stopped.Load() {
			l.mu.Lock()
			n, other := l.started, l.actors[(i+1)%len(l.actors)]
			l.started++
			l.mu.Unlock()
			if err := l.round(n, own, other); err != nil {
				l.t.Errorf("round %d of %T: %v", n, own, err)
				return
			}
			l.note(func(*oracle) { l.rounds[i]++ })
		}
	})
}

func (l *load) note(step func(*oracle)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	step(l.want)
}

// round marks users who are new, so that no later mark makes up for a lost one. It erases one of the
// history, and removes marks that another process may not have delivered yet.
func (l *load) round(n int, own, other actor) error {
	few := func(kind int) []string {
		id := 3*n + kind
		return []string{strconv.Itoa(100_000 + id), strconv.Itoa((2+n%5)*bitpage.Bits - 1 - id), fmt.Sprint("new-", id)}
	}
	victim := []string{strconv.Itoa(200_000 + n), fmt.Sprint("victim-", n)}[n/2%2]
	veteran := []string{strconv.Itoa(1 + 6*n), fmt.Sprint("user-", n)}[n%2]
	past := l.began.Add(-[]time.Duration{30 * time.Minute, 5 * time.Hour, 3 * day}[n%3])
	live := aggregator.Marks{Event: "active", At: time.Now(), IDs: few(0)}
	small := aggregator.Marks{Event: fmt.Sprint("course:", 100+min(n/4, 4)), At: time.Now(), IDs: few(1)}
	late := aggregator.Marks{Event: []string{"active", "review"}[n%2], At: past, IDs: few(2)}
	if n%7 == 3 && n < 30 { // a busy page
		busy := []*aggregator.Marks{&small, &late}[n/7%2]
		busy.IDs = append(busy.IDs, testkit.Numbers(8*bitpage.Bits+n*1100, 1100)...)
	}
	doomed := aggregator.Marks{Event: "review", At: []time.Time{time.Now(), past}[n%2], IDs: []string{victim}}
	l.note(func(o *oracle) {
		o.mark(live, small, late)
		o.forget("", victim, veteran)
	})
	err := errors.Join(own.mark(live), own.mark(small), other.mark(doomed), own.forget("", victim), own.markSync(late), own.forget("", veteran))
	if err != nil || !l.inFormat2.Load() {
		return err
	}

	// The late user stays in the other event.
	stray := aggregator.Marks{Event: "course:7", At: past, IDs: late.IDs[n%3 : n%3+1]}
	trial := aggregator.Marks{Event: fmt.Sprint("course:trial-", n), At: time.Now(), IDs: few(0)}
	lateTrial := aggregator.Marks{Event: trial.Event, At: past, IDs: few(1)}
	return errors.Join(
		other.mark(stray), own.forget(stray.Event, stray.IDs[0]),
		other.markSync(trial), other.mark(lateTrial), own.drop(trial.Event))
}

// awaitRounds returns once each actor has finished so many more.
func (l *load) awaitRounds(more int) {
	l.t.Helper()
	var before []int
	l.note(func(*oracle) { before = append(before, l.rounds...) })
	redistest.Eventually(l.t, generous, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for i, rounds := range before {
			if l.rounds[i] < rounds+more && !l.t.Failed() {
				return fmt.Errorf("actor %d is behind", i)
			}
		}
		return nil
	})
	if l.t.Failed() {
		l.t.FailNow()
	}
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

// finish stops the load, delivers its marks, and returns what it has left.
func (l *load) finish() *oracle {
	l.t.Helper()
	l.stop()
	for _, a := range l.actors {
		testkit.Must(l.t, a.flush())
	}
	l.want.Now = time.Now()
	return l.want
}
