package flush

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/write"
)

// memoryStore stands in for Redis under the fake clock.
type memoryStore struct {
	mu         sync.Mutex
	minutes    map[int64]*ident.Users
	writes     int
	refusal    error // of writes
	down, hung bool
	lost       bool
	lead       time.Duration
	latency    time.Duration
	polls      int
	// unreported are the erases that the next Sync reports. Until then every write is stale.
	unreported store.Erasures
}

func (m *memoryStore) set(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

func (m *memoryStore) reach(ctx context.Context) error {
	m.mu.Lock()
	down, hung, latency := m.down, m.hung, m.latency
	m.mu.Unlock()
	time.Sleep(latency)
	if hung {
		limited, cancel := context.WithTimeout(ctx, redisrun.RoundTripLimit)
		defer cancel()
		<-limited.Done()
		return redisrun.Diagnose(limited.Err())
	}
	if down {
		return redisrun.Diagnose(errors.New("connection refused"))
	}
	return nil
}

func (m *memoryStore) Sync(ctx context.Context, _ bool) (found write.SyncResult, err error) {
	m.set(func() { m.polls++ })
	if err := m.reach(ctx); err != nil {
		return found, err
	}
	m.set(func() {
		found = write.SyncResult{
			Reached: true, Lost: m.lost, ClockLead: m.lead, Erased: m.unreported.Any(), Erasures: m.unreported,
		}
		m.lost = false
		m.unreported = store.Erasures{}
	})
	return found, nil
}

func (m *memoryStore) Write(ctx context.Context, entries []buffer.Entry) write.Outcome {
	err := m.reach(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writes++
	if m.unreported.Any() {
		return write.Outcome{Failed: entries, Err: redisrun.Fail(redisrun.Stale, errors.New("another erase version"))}
	}
	if err != nil || m.refusal != nil {
		return write.Outcome{Failed: entries, Err: redisrun.Diagnose(errors.Join(err, m.refusal))}
	}
	for _, entry := range entries {
		if m.minutes[entry.Minute] == nil {
			m.minutes[entry.Minute] = &ident.Users{}
		}
		m.minutes[entry.Minute].Or(entry.Users)
	}
	return write.Outcome{Landed: entries}
}

func (*memoryStore) LimitReplayWindow(time.Duration) {}

type rig struct {
	*Flusher
	t     *testing.T
	store *memoryStore
	logs  *observer.ObservedLogs
	began time.Time
}

func run(t *testing.T, interval time.Duration, maxBytes int64, test func(*testing.T, *rig)) {
	runWith(t, Config{Interval: interval}, maxBytes, test)
}

// runWith adds a buffer, a writer, the clocks and a log to the parts.
func runWith(t *testing.T, parts Config, maxBytes int64, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		r := &rig{t: t, store: &memoryStore{minutes: map[int64]*ident.Users{}}, logs: logs, began: time.Now()}
		parts.Buffer, parts.Writer, parts.Log = buffer.New(time.Now, maxBytes, 1), r.store, zap.New(core)
		parts.Now, parts.LastAnswer = time.Now, func() time.Time { return time.Time{} }
		parts.OnFlush = func(time.Duration) {}
		r.Flusher = Start(parts)
		defer func() { _ = r.Close(context.Background()) }()
		test(t, r)
	})
}

func (r *rig) mark(id uint32) error { return r.buffer.Event(ident.DefaultEvent).Mark(id) }

func (r *rig) mustMark(id uint32) {
	r.t.Helper()
	if err := r.mark(id); err != nil {
		r.t.Fatal(err)
	}
}

func (*rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) wantStored(minute int, want ...uint32) {
	r.t.Helper()
	var stored []uint32
	r.store.set(func() {
		if users := r.store.minutes[r.began.Unix()+60*int64(minute)]; users != nil {
			stored = users.Small.ToArray()
		}
	})
	if !slices.Equal(stored, want) {
		r.t.Fatalf("minute %d holds %v, want %v", minute, stored, want)
	}
}

func (r *rig) wantLogged(snippet string, times int) {
	r.t.Helper()
	if got := r.logs.FilterMessageSnippet(snippet).Len(); got != times {
		r.t.Errorf("%q was logged %d times, want %d: %v", snippet, got, times, r.logs.All())
	}
}

func TestMarksAreFlushedEachIntervalAndIdlenessWritesNothing(t *testing.T) {
	run(t, time.Second, 1<<20, func(t *testing.T, r *rig) {
		r.mustMark(42)
		r.pass(999 * time.Millisecond)
		r.wantStored(0)
		r.pass(time.Millisecond)
		r.wantStored(0, 42)
		r.pass(10 * time.Minute)
		if r.store.writes != 1 {
			t.Errorf("%d writes, want 1", r.store.writes)
		}
	})
}

func TestALargeBufferIsFlushedEarly(t *testing.T) {
	run(t, time.Hour, 64<<10, func(t *testing.T, r *rig) {
		for id := range uint32(400) {
			r.mustMark(id << 16)
		}
		synctest.Wait()
		if delivered := r.Stats().Delivered; delivered < 200 {
			t.Errorf("%d marks were delivered before the interval", delivered)
		}
	})
}

func TestMarksOfAnOutageLandInTheirOwnMinutes(t *testing.T) {
	run(t, 100*time.Millisecond, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.refusal = errors.New("OOM command not allowed") })
		for minute := range uint32(3) {
			r.mustMark(minute)
			r.mustMark(9)
			r.pass(time.Minute + clockTick)
		}
		r.store.set(func() {
			r.store.refusal = nil
			if r.store.writes > 250 {
				t.Errorf("%d writes in three minutes: no backoff", r.store.writes)
			}
		})
		r.pass(3 * time.Second)
		for minute := range 3 {
			r.wantStored(minute, uint32(minute), 9)
		}
		r.wantLogged("cannot be delivered", 1)
		r.wantLogged("recovered", 1)
	})
}

func TestAFullBufferIsLoggedOncePerEpisode(t *testing.T) {
	run(t, time.Second, 4<<10, func(t *testing.T, r *rig) {
		for episode := 1; episode <= 2; episode++ {
			r.store.set(func() { r.store.down = true })
			refused := 0
			for id := range uint32(200) {
				if errors.Is(r.mark(id<<16), fault.ErrBufferFull) {
					refused++
				}
				r.pass(100 * time.Millisecond)
			}
			if refused == 0 {
				t.Fatal("no mark was refused")
			}
			r.wantLogged("buffer is full", episode)
			r.store.set(func() { r.store.down = false })
			r.pass(3 * time.Second)
			r.mustMark(1)
		}
	})
}

func TestAHungRedisFailsAFlushWithinFiveSeconds(t *testing.T) {
	run(t, time.Second, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.hung = true })
		r.mustMark(1)
		r.pass(1100 * time.Millisecond) // both loops are now ahead in the queue
		began := time.Now()
		if err := r.Flush(context.Background()); !errors.Is(err, fault.ErrUnavailable) || time.Since(began) >= 5*time.Second {
			t.Errorf("Flush = %v after %v", err, time.Since(began))
		}
	})
}

func TestCloseTriesUntilItsDeadlineAndSaysWhatIsLeft(t *testing.T) {
	run(t, time.Hour, 1<<20, func(t *testing.T, r *rig) {
		r.mustMark(1)
		r.mustMark(2)
		r.store.set(func() { r.store.hung = true })
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if err := r.Close(ctx); !errors.Is(err, fault.ErrUnavailable) || !strings.Contains(err.Error(), "2 marks") || time.Since(r.began) > time.Second {
			t.Errorf("Close = %v after %v", err, time.Since(r.began))
		}

		r.store.set(func() { r.store.hung, r.store.down = false, true })
		time.AfterFunc(20*time.Second, func() { r.store.set(func() { r.store.down = false }) })
		ctx, cancel = context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := r.Close(ctx); err != nil {
			t.Error(err)
		}
		r.wantStored(0, 1, 2)
	})
}

func TestALossReplaysTheLastFiveHealthyMinutes(t *testing.T) {
	run(t, time.Second, 1<<20, func(_ *testing.T, r *rig) {
		r.mustMark(1)
		r.pass(2*time.Minute + clockTick)
		r.mustMark(2)
		r.pass(4 * time.Minute)
		r.store.set(func() { r.store.down = true })
		r.pass(time.Hour)
		r.store.set(func() { r.store.down, r.store.lost, r.store.minutes = false, true, map[int64]*ident.Users{} })
		r.pass(time.Second)
		r.wantStored(0)
		r.wantStored(2, 2)
		r.wantLogged("may have lost", 1)
	})
}

func TestAClockFarFromRedissIsLoggedOnce(t *testing.T) {
	run(t, time.Second, 1<<20, func(_ *testing.T, r *rig) {
		r.pass(time.Minute)
		r.wantLogged("clock", 0)
		r.store.set(func() { r.store.lead = -3 * time.Minute })
		r.pass(time.Minute)
		r.wantLogged("clock", 1)
	})
}

func TestConcurrentCallersShareFlushes(t *testing.T) {
	run(t, time.Hour, 1<<20, func(t *testing.T, r *rig) {
		const callers, rounds = 64, 10
		r.store.set(func() { r.store.latency = 20 * time.Millisecond })
		var group sync.WaitGroup
		for caller := range uint32(callers) {
			group.Go(func() {
				for round := range uint32(rounds) {
					id := caller*rounds + round
					err := r.Deliver(t.Context(), func() error { return r.mark(id) }, func(buffer.Entry) bool { return true })
					r.store.set(func() {
						if err != nil || !r.store.minutes[r.began.Unix()].Small.Contains(id) {
							t.Errorf("Deliver(%d) = %v before the mark had landed", id, err)
						}
					})
				}
			})
		}
		group.Wait()
		if r.store.writes > 3*rounds {
			t.Errorf("%d calls took %d writes", callers*rounds, r.store.writes)
		}
	})
}

func TestAnIdleProcessPollsSeldom(t *testing.T) {
	run(t, time.Second, 1<<20, func(t *testing.T, r *rig) {
		pollsInAMinute := func() (polls int) {
			r.store.set(func() { r.store.polls = 0 })
			r.pass(time.Minute)
			r.store.set(func() { polls = r.store.polls })
			return polls
		}
		before := pollsInAMinute()
		r.mustMark(1)
		during := pollsInAMinute()
		r.pass(5 * time.Minute)
		if after := pollsInAMinute(); before > 21 || during < 120 || after > 21 {
			t.Errorf("polls a minute: %d before a mark, %d just after it, %d later", before, during, after)
		}
	})
}

func TestATaskRunsOnceAPeriodWhateverBecomesOfTheOthers(t *testing.T) {
	var failures, runs atomic.Int64
	tasks := []Task{
		{Every: time.Hour, Failure: "it is broken", Run: func(context.Context) error { failures.Add(1); return errors.New("broken") }},
		{Every: time.Minute, Failure: "it cannot be", Run: func(context.Context) error { runs.Add(1); return nil }},
	}
	runWith(t, Config{Interval: time.Second, Tasks: tasks}, 1<<20, func(t *testing.T, r *rig) {
		r.pass(3 * time.Minute)
		// At the start, and then half a minute into each minute, when the one before has closed.
		if want := int64(3 * time.Minute / taskTick); runs.Load() != 4 || failures.Load() != want {
			t.Errorf("%d runs and %d failures, want 4 and %d", runs.Load(), failures.Load(), want)
		}
		r.wantLogged("it is broken", 1)
	})
}
