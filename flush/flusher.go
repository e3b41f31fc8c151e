// Package flush decides when marks move from a process's buffer to Redis, and
// what happens when they cannot. It also runs the background tasks.
//
// The package is for package aggregator alone, and makes no promise to apps:
// any name here may change in any release.
//
// A [Flusher] runs these loops:
//
//   - deliver.go writes the buffer to Redis at each interval, and tries again after a failure.
//   - watch.go asks Redis for erases and losses. After a loss it sends recent marks again.
//     erase.go explains why no buffered mark brings an erased user back.
//   - stuck.go looks after the buffer while those two get nowhere.
//   - spooling.go keeps a copy of undelivered marks on disk, and abandoned.go delivers those of ended processes.
//   - tasks.go runs the background tasks.
package flush

import (
	"context"
	"errors"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/write"
)

// recentBytes bounds the memory of the delivered marks that are kept to be sent again after a loss.
const recentBytes = 64 << 20

// clockTick is how late a mark can be put into the minute before.
const clockTick = 100 * time.Millisecond

// Writer delivers marks to Redis. [write.Writer] describes each method.
type Writer interface {
	Sync(ctx context.Context, thorough bool) (write.SyncResult, error)
	Write(ctx context.Context, entries []buffer.Entry) write.Outcome
	LimitReplayWindow(age time.Duration)
}

// Config is the parts that a Flusher works with.
type Config struct {
	Buffer *buffer.Buffer
	Writer Writer
	// Bridge is nil without one.
	Bridge Bridge
	// Record, if set, puts marks on disk once the Writer has delivered them. It is for a store that lives in memory.
	Record func([]buffer.Entry) error

	// Spool is nil without one. Spooled is what it held when it was opened.
	Spool   Spool
	Spooled spool.Found
	// Pool, if set, holds the spools of other processes. Spool and ErasuresSince are then needed too.
	Pool *spool.Pool
	// ErasuresSince returns everybody who was erased since a time of this machine's clock.
	ErasuresSince func(context.Context, time.Time) (store.Erasures, error)

	// Tasks and LongTasks have a goroutine each, so that the long ones do not hold up the others.
	Tasks, LongTasks []Task

	Interval time.Duration
	// LastAnswer is when Redis last answered anybody in this process.
	LastAnswer func() time.Time
	Now        func() time.Time
	Log        *zap.Logger
	// OnFlush is told how long each flush took that had something to deliver.
	OnFlush func(took time.Duration)
	// OnErasures, if set, is told of erases and drops before the buffer is cleared of them. It must do no I/O.
	// It returns further erasures, for marks that were made on behalf of an erased user after the erase.
	OnErasures func(store.Erasures) (further store.Erasures)
}

// Flusher moves one process's marks to Redis. It is safe for concurrent use.
type Flusher struct {
	buffer   *buffer.Buffer
	spooler  *spooler // nil without a spool
	health   *health
	refusals refusalWatchers

	// These are as in Config.
	record        func([]buffer.Entry) error
	erasuresSince func(context.Context, time.Time) (store.Erasures, error)
	interval      time.Duration
	lastAnswer    func() time.Time
	now           func() time.Time
	log           *zap.Logger
	onFlush       func(took time.Duration)
	onErasures    func(store.Erasures) store.Erasures
	// spoolMayVanish is set for the default spool, which may be in a container that is deleted at its exit.
	spoolMayVanish bool

	running context.Context // ends when Close begins
	stop    context.CancelFunc
	loops   sync.WaitGroup
	wake    chan struct{} // asks for a flush before the interval ends

	// eraseNotice identifies the erases that the buffer has been cleared of.
	eraseNotice atomic.Pointer[string]
	// bridgeBehind is set until Redis has what the bridge's keys held at the start or after the latest outage.
	bridgeBehind atomic.Bool
	// flushingSince is set from the start of a regular flush until it gets through.
	flushingSince atomic.Pointer[time.Time]
	// syncedAt is when the latest sync ended, or nil if it failed.
	syncedAt atomic.Pointer[time.Time]
	// heardUntil is when the latest sync began that has read the erase logs, or the time of a mark that was pending then.
	heardUntil atomic.Pointer[time.Time]
	// begunFlushes numbers the flushes, so that a caller can tell one that began after its marks.
	begunFlushes atomic.Uint64
	// closedIntoSpool is set once Close has left the last marks in the spool.
	closedIntoSpool atomic.Bool

	// replacing guards the right to replace the buffer's sealed entries, and inFlight,
	// which is how many of the first of them a write is at. Nobody holds it while waiting for Redis.
	replacing sync.Mutex
	inFlight  int

	// lock guards the fields below it.
	// Methods that end in Locked need it, and withLock is the only way to it. It is a channel,
	// and not a mutex, so that a caller can stop waiting.
	lock   chan struct{}
	writer Writer
	bridge Bridge // nil without one
	// recent has the marks of the replay window, which are sent again if Redis loses them.
	recent *buffer.Recent
	// inSync is false until a sync has reached Redis, and again after a write has failed.
	inSync bool
	// healthyAt is the time of the latest sync, or the zero time unless all was well then.
	healthyAt time.Time
	// lastFlush is the number of the latest flush that ran to its end, and lastFlushErr its result.
	lastFlush    uint64
	lastFlushErr error
}

// Start runs a flusher until it is closed.
func Start(config Config) *Flusher {
	f := &Flusher{
		buffer: config.Buffer,
		health: newHealth(config.Log),

		record:         config.Record,
		erasuresSince:  config.ErasuresSince,
		interval:       config.Interval,
		lastAnswer:     config.LastAnswer,
		now:            config.Now,
		log:            config.Log,
		onFlush:        config.OnFlush,
		onErasures:     config.OnErasures,
		spoolMayVanish: config.Pool != nil,

		wake:   make(chan struct{}, 1),
		lock:   make(chan struct{}, 1),
		writer: config.Writer,
		bridge: config.Bridge,
		recent: buffer.NewRecent(store.ReplayWindow, recentBytes),
	}
	f.running, f.stop = context.WithCancel(context.Background())
	f.eraseNotice.Store(new(""))
	f.syncedAt.Store(new(time.Now()))
	f.heardUntil.Store(&time.Time{})
	f.bridgeBehind.Store(config.Bridge != nil)
	if config.Spool != nil {
		f.startSpooler(config.Spool, config.Spooled)
	}
	f.startLoop("seal", f.sealWhileStuck)
	f.startLoop("clock", f.keepTime)
	f.startLoop("flush", f.flushRegularly)
	f.startLoop("watch", f.watch)
	for _, tasks := range [][]Task{config.Tasks, config.LongTasks} {
		f.startLoop("tasks", func(ctx context.Context) { f.runTasks(ctx, tasks) })
	}
	if pool := config.Pool; pool != nil {
		f.startLoop("spools", func(ctx context.Context) { f.deliverAbandoned(ctx, pool) })
	}
	return f
}

// startLoop runs a loop under a label, which shows in an app's profiles, and lets tests tell its commands from a query's.
func (f *Flusher) startLoop(label string, loop func(context.Context)) {
	f.loops.Go(func() { pprof.Do(f.running, pprof.Labels("rollcall", label), loop) })
}

// keepTime does for the marking path what that path has no time for: reading
// the clock, and logging.
func (f *Flusher) keepTime(ctx context.Context) {
	var episodes uint64
	for redisrun.Sleep(ctx, clockTick) {
		f.buffer.Tick()
		stats := f.buffer.Stats()
		if stats.FullEpisodes > episodes {
			episodes = stats.FullEpisodes
			f.log.Error("the buffer is full, so new marks are refused: "+
				"restore Redis, or raise --max-buffer (WithMaxBuffer)",
				zap.Int("pending_marks", stats.Pending.Marks), zap.Int64("pending_bytes", stats.Pending.Bytes))
		}
	}
}

// withLock does some work with the lock, unless ctx ends while it waits.
func (f *Flusher) withLock(ctx context.Context, work func(context.Context) error) error {
	select {
	case f.lock <- struct{}{}:
		defer func() { <-f.lock }()
		return work(ctx)
	case <-ctx.Done():
		return redisrun.Diagnose(ctx.Err())
	}
}

// withLockForCaller is withLock for work that a caller waits for. The caller stops
// waiting when ctx ends or Redis has been silent for too long, but work that has begun
// goes on, since one caller's short deadline is no outage. After Close, ctx alone decides.
func (f *Flusher) withLockForCaller(ctx context.Context, work func(context.Context) error) error {
	return redisrun.WhileAnswered(ctx, f.lastAnswer, func(ctx context.Context) error {
		if f.running.Err() != nil {
			return f.withLock(ctx, work)
		}
		done := make(chan error, 1)
		go func() {
			done <- f.withLock(ctx, func(context.Context) error { return work(f.running) })
		}()
		select {
		case err := <-done:
			if errors.Is(err, context.Canceled) && ctx.Err() == nil { // Close has cut the work short
				return f.withLock(ctx, work)
			}
			return err
		case <-ctx.Done():
			return redisrun.Diagnose(ctx.Err())
		}
	})
}
