// Package flush decides when marks move from a process's buffer to Redis, and
// what happens when they cannot: retry, repair and upkeep.
//
// Apps configure it through package aggregator and need not import it.
package flush

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/upkeep"
)

const recentBytes = 64 << 20

type flusher struct {
	buffer     *buffer.Buffer
	spooler    *spooler
	health     *health
	log        *zap.Logger
	interval   time.Duration
	now        func() time.Time
	lastAnswer func() time.Time
	// spoolMayVanish is set for the default spool, which may be in a container that is deleted at its exit.
	spoolMayVanish bool

	running context.Context // until Close begins
	stop    context.CancelFunc
	loops   sync.WaitGroup
	wake    chan struct{}
	turns   chan *turn // holds the one turn while nobody has it

	// eraseNotice identifies the erasures that the buffer has been cleared of.
	eraseNotice atomic.Value
	refusals    refusalWatchers
	spooled     atomic.Bool // Close has left the last marks in the spool
	// bridgeBehind is set until Redis has what the bridge's keys held at the start or after the latest outage.
	bridgeBehind atomic.Bool
	// flushingSince is set from the start of a regular flush until it gets through.
	flushingSince atomic.Pointer[time.Time]
	// begunFlushes numbers them, so that a caller can tell one that began after its marks.
	begunFlushes atomic.Uint64
}

// Start runs a flusher until it is closed. Only package aggregator has the
// parts that it needs.
func Start(config flushapi.Config) flushapi.Flusher {
	f := &flusher{
		buffer: config.Buffer, health: newHealth(config.Log), log: config.Log,
		interval: config.Interval, now: config.Now, lastAnswer: config.LastAnswer, spoolMayVanish: config.Pool != nil,
		wake: make(chan struct{}, 1), turns: make(chan *turn, 1),
	}
	f.running, f.stop = context.WithCancel(context.Background())
	if config.Record != nil {
		config.Writer = recordingWriter{config.Writer, config.Record}
	}
	f.turns <- &turn{flusher: f, writer: config.Writer, bridge: config.Bridge, recent: buffer.NewRecent(store.ReplayWindow, recentBytes)}
	f.eraseNotice.Store("")
	f.bridgeBehind.Store(config.Bridge != nil)
	if config.Spool != nil {
		f.startSpooler(config.Spool, config.Spooled)
	}
	for _, loop := range []func(context.Context){f.keepTime, f.flushRegularly, f.spoolWhileStuck, f.watch} {
		f.loops.Go(func() { loop(f.running) })
	}
	for _, chores := range [][]upkeep.BackgroundTask{config.BackgroundTasks, config.LongBackgroundTasks} {
		f.loops.Go(func() { f.keepUp(f.running, chores) })
	}
	pool, erased := config.Pool, config.ErasuresSince
	if pool != nil {
		f.loops.Go(func() { f.deliverAbandoned(f.running, pool, erased) })
	}
	return f
}

// SpoolStats returns the bytes in the spool, and how many damaged files have been set aside.
func (f *flusher) SpoolStats() (bytes int64, damagedFiles int) {
	if f.spooler == nil {
		return 0, 0
	}
	return f.spooler.bytes.Load(), int(f.spooler.damagedFiles.Load())
}

// clockTick is how late a mark can be put into the minute before.
const clockTick = 100 * time.Millisecond

// keepTime does for the marking path what that path has no time for: reading
// the clock, and logging.
func (f *flusher) keepTime(ctx context.Context) {
	var episodes uint64
	for redisrun.Sleep(ctx, clockTick) {
		f.buffer.Tick()
		if stats := f.buffer.Stats(); stats.FullEpisodes > episodes {
			episodes = stats.FullEpisodes
			f.log.Error("the buffer is full, so new marks are refused: restore Redis, or raise --max-buffer (WithMaxBuffer)",
				zap.Int("pending_marks", stats.Pending.Marks), zap.Int64("pending_bytes", stats.Pending.Bytes))
		}
	}
}
