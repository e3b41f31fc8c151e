package consumer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
)

const lease = time.Minute

// queue is one group in memory, with the leases of a real one. A token is the user's ID.
type queue struct {
	mu          sync.Mutex
	open        []string             // not yet acknowledged
	leasedUntil map[string]time.Time // by token
	failure     error                // of every call
	takes       int                  // that returned arrivals
}

func (q *queue) locked(do func()) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.failure == nil {
		do()
	}
	return q.failure
}

// counts returns what is not acknowledged, and how many takes have returned arrivals.
func (q *queue) counts() (open []string, takes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.open), q.takes
}

func (q *queue) add(ids ...string) { _ = q.locked(func() { q.open = append(q.open, ids...) }) }

func (q *queue) fail(err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.failure = err
}

func (q *queue) Take(
	ctx context.Context, group string, _ arrival.Settings, ack []string, limit int, wait time.Duration,
) (taken []arrival.Arrival, err error) {
	if err := q.Ack(ctx, group, ack); err != nil {
		return nil, err
	}
	for giveUp := time.Now().Add(wait); ; {
		err := q.locked(func() {
			for _, id := range q.open {
				if len(taken) < limit && !time.Now().Before(q.leasedUntil[id]) {
					q.leasedUntil[id] = time.Now().Add(lease)
					taken = append(taken, arrival.Arrival{ID: id, Token: id, Lease: lease})
				}
			}
			q.takes += min(len(taken), 1)
		})
		if err != nil || len(taken) > 0 || !time.Now().Before(giveUp) {
			return taken, err
		}
		if !redisrun.Sleep(ctx, 250*time.Millisecond) {
			return nil, ctx.Err()
		}
	}
}

func (q *queue) Ack(ctx context.Context, _ string, tokens []string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return q.locked(func() {
		q.open = slices.DeleteFunc(q.open, func(id string) bool { return slices.Contains(tokens, id) })
	})
}

func (q *queue) setLeases(ctx context.Context, tokens []string, left time.Duration) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return q.locked(func() {
		for _, token := range tokens {
			q.leasedUntil[token] = time.Now().Add(left)
		}
	})
}

func (q *queue) Release(ctx context.Context, _ string, tokens []string) error {
	return q.setLeases(ctx, tokens, 0)
}

func (q *queue) Renew(ctx context.Context, _ string, tokens []string) error {
	return q.setLeases(ctx, tokens, lease)
}

func (*queue) Refresh() {}

// fleet is consumers of one queue, and the calls of their handlers.
type fleet struct {
	t     *testing.T
	queue *queue
	pool  *Pool
	logs  *observer.ObservedLogs

	mu    sync.Mutex
	calls []string
}

func newFleet(t *testing.T) *fleet {
	core, logs := observer.New(zap.InfoLevel)
	q := &queue{leasedUntil: map[string]time.Time{}}
	return &fleet{t: t, queue: q, pool: NewPool(q, zap.New(core)), logs: logs}
}

// start runs a consumer until stop, which returns its error.
func (f *fleet) start(handle func(ctx context.Context, id string) error) (stop func() error) {
	ctx, cancel := context.WithCancel(f.t.Context())
	result := make(chan error, 1)
	go func() {
		result <- f.pool.Run(ctx, "curves", arrival.Settings{}, func(ctx context.Context, a arrival.Arrival) error {
			f.mu.Lock()
			f.calls = append(f.calls, a.ID)
			f.mu.Unlock()
			return handle(ctx, a.ID)
		})
	}()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	f.t.Cleanup(func() { _ = stop() })
	return stop
}

// wantDone requires exactly these calls, and that every arrival is acknowledged.
func (f *fleet) wantDone(calls ...string) {
	f.t.Helper()
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if got, want := slices.Sorted(slices.Values(f.calls)), slices.Sorted(slices.Values(calls)); !slices.Equal(got, want) {
		f.t.Errorf("%d calls: %s; want %d: %s", len(got), testkit.Some(got), len(want), testkit.Some(want))
	}
	if open, _ := f.queue.counts(); len(open) > 0 {
		f.t.Errorf("not acknowledged: %s", testkit.Some(open))
	}
}

func taking(d time.Duration) func(context.Context, string) error {
	return func(context.Context, string) error {
		time.Sleep(d)
		return nil
	}
}

func TestAFastHandlerGetsLargeBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		ids := testkit.Numbers(0, 3000)
		f.queue.add(ids...)
		f.start(taking(10 * time.Microsecond))
		time.Sleep(time.Second)
		f.wantDone(ids...)
		if _, takes := f.queue.counts(); takes > 10 {
			t.Errorf("3,000 arrivals took %d round trips", takes)
		}
	})
}

func TestHandlersThatSlowDownShareTheWorkAndRepeatNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		fast, slow := testkit.Numbers(0, 1000), testkit.Names("slow", 0, 9)
		handle := func(_ context.Context, id string) error {
			if strings.HasPrefix(id, "slow") {
				time.Sleep(3 * lease)
			}
			return nil
		}
		f.queue.add(slices.Concat(fast, slow)...)
		f.start(handle)
		synctest.Wait() // it has all the slow ones in one batch
		f.start(handle)
		f.start(handle)

		time.Sleep(3*3*lease + 5*time.Second) // three each
		f.wantDone(slices.Concat(fast, slow)...)
	})
}

func TestRestartsAmidHandlersOfAnySpeedRepeatNothing(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f := newFleet(t)
			ids := testkit.Numbers(0, 300)
			takes := map[string]time.Duration{}
			for _, id := range ids {
				takes[id] = time.Millisecond
				if random.IntN(30) == 0 {
					takes[id] = time.Duration(random.Int64N(int64(2 * lease)))
				}
			}
			handle := func(_ context.Context, id string) error {
				time.Sleep(takes[id])
				return nil
			}
			stops := []func() error{f.start(handle), f.start(handle), f.start(handle)}
			for some := range slices.Chunk(ids, 30) {
				f.queue.add(some...)
				time.Sleep(time.Duration(random.Int64N(int64(time.Second))))
				i := random.IntN(len(stops))
				testkit.Must(t, stops[i]())
				stops[i] = f.start(handle)
			}
			time.Sleep(20 * lease)
			f.wantDone(ids...)
		})
	}
}

func TestAStopAcknowledgesWhatIsDoneAndGivesTheRestBackAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		ids := testkit.Numbers(0, 20)
		f.queue.add(ids...)
		stop := f.start(func(ctx context.Context, id string) error {
			if id == "10" {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		synctest.Wait()
		testkit.Must(t, stop())
		f.start(taking(0))
		f.wantDone(append(ids, "10")...)
		if f.logs.Len() > 0 {
			t.Errorf("a clean stop logged %v", f.logs.All())
		}
	})
}

func TestAFailureOrAPanicComesAgainAndIsLoggedWithoutTheID(t *testing.T) {
	const id = `ann "lee"@example.com`
	for name, fail := range map[string]func() error{
		"error": func() error { return fmt.Errorf("no deck for %s, %q or /%s", id, id, url.QueryEscape(id)) },
		"panic": func() error { panic("no deck for " + id) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t)
				f.queue.add(id, "7")
				mended := time.Now().Add(time.Second)
				f.start(func(_ context.Context, got string) error {
					if got == id && time.Now().Before(mended) {
						return fail()
					}
					return nil
				})
				time.Sleep(lease + time.Second)
				f.wantDone(id, id, "7")
				logged := fmt.Sprint(f.logs.All())
				if f.logs.Len() != 1 || !strings.Contains(logged, "no deck for [ID]") || strings.Contains(logged, "example.com") {
					t.Errorf("logged %s", logged)
				}
			})
		})
	}
}

func TestAHandlerThatAlwaysFailsDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		f.queue.add(testkit.Numbers(0, 500)...)
		f.start(func(context.Context, string) error { return errors.New("the database is down") })
		time.Sleep(lease + time.Second)
		if all := f.logs.All(); len(all) != 2 || all[1].ContextMap()["failures"] != int64(500) {
			t.Errorf("logged %v, want two lines that count the failures", all)
		}
	})
}

var errDown = redisrun.Fail(redisrun.Unreachable, errors.New("connection refused"))

func TestAnOutageIsWaitedOutAndLosesNoAcknowledgement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		f.queue.add("1", "2")
		f.start(func(_ context.Context, id string) error {
			if id == "1" {
				f.queue.fail(errDown)
			}
			return nil
		})
		time.Sleep(10 * lease)
		f.queue.fail(nil)
		time.Sleep(time.Second)
		f.wantDone("1", "2")
		if f.logs.Len() != 2 {
			t.Errorf("logged %v, want the start and the end of the outage", f.logs.All())
		}
	})
}

func TestAStopDuringAnOutageSaysWhatWillComeAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		f.queue.add("1")
		stop := f.start(func(context.Context, string) error {
			f.queue.fail(errDown)
			return nil
		})
		synctest.Wait()
		testkit.WantError(t, stop(), fault.ErrUnavailable, "not acknowledged")
	})
}

func TestAnErrorThatCannotPassEndsTheConsumer(t *testing.T) {
	for _, lasting := range []error{fault.ErrBadRequest, fault.ErrLimitExceeded, redisrun.Fail(redisrun.Denied, errors.New("NOPERM"))} {
		f := newFleet(t)
		f.queue.fail(lasting)
		if err := f.pool.Run(t.Context(), "curves", arrival.Settings{}, nil); !errors.Is(err, lasting) {
			t.Errorf("the error is %v, want %v", err, lasting)
		}
	}
}

func TestCloseWaitsForAHandlerButLeavesHalfOfTheTime(t *testing.T) {
	for handling, wantWait := range map[time.Duration]time.Duration{time.Second: time.Second, time.Hour: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t)
			f.queue.add("1")
			result := make(chan error)
			go func() {
				result <- f.pool.Run(t.Context(), "curves", arrival.Settings{}, func(ctx context.Context, a arrival.Arrival) error {
					return taking(handling)(ctx, a.ID)
				})
			}()
			synctest.Wait()
			began := time.Now()
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
			defer cancel()
			f.pool.Close(ctx)
			if waited := time.Since(began); waited != wantWait {
				t.Errorf("Close took %v, want %v", waited, wantWait)
			}
			testkit.WantError(t, <-result, fault.ErrClosed)
			f.wantDone()
			testkit.WantError(t, f.pool.Run(t.Context(), "curves", arrival.Settings{}, nil), fault.ErrClosed)
		})
	}
}

func TestDrainWaitsForSlowHandlersButNotForAStuckOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		handle := func(ctx context.Context, id string) error {
			seconds, _ := strconv.Atoi(id)
			redisrun.Sleep(ctx, time.Duration(seconds)*time.Second)
			return nil
		}
		f.start(handle)
		f.start(handle)
		testkit.Must(t, f.pool.Await(t.Context(), 2))

		ids := []string{"0", "1", "2", "3", "4", "04", "004"}
		f.queue.add(ids...)
		isDrained := f.pool.Drain()
		if open, _ := f.queue.counts(); !isDrained || len(open) > 0 {
			t.Errorf("after the drain, %v are open", open)
		}
		f.wantDone(ids...)
		f.queue.add("3600")
		if f.pool.Drain() {
			t.Error("the drain succeeded beside a stuck handler")
		}
	})
}
