// Package aggregator tells a service exactly who is active: online now, today,
// this month.
//
// Marking a user touches only memory. A flusher merges the marks into Redis
// about once a second, and queries combine Redis with the marks that this
// process has not delivered yet. Any number of processes can share one
// namespace. An answer is exact over what Redis holds plus this process's own
// marks, or it is an error.
//
// A user ID is 1 to 256 bytes of UTF-8 without control characters. The number
// 42 and the text "42" are one user; "042" is another. Queries take and give
// IDs as text, so ask about a number with [strconv.FormatInt].
package aggregator

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/flush"
	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/consumer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/live"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/bridge"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/store/write"
)

// DefaultEvent is the event of an Aggregator's own mark and query methods.
const DefaultEvent = ident.DefaultEvent

// Aggregator is one process's connection to a namespace. It is safe for
// concurrent use. Create one at start-up and Close it at shutdown.
type Aggregator struct {
	active    Event // the default event
	log       *zap.Logger
	now       func() time.Time
	buffer    *buffer.Buffer
	store     *store.Store
	compactor *compact.Compactor
	admin     *admin.Admin
	pages     *read.Reader
	bridge    admin.Bridge   // the bridge's keys, for erases; nil without a bridge
	intake    *bridge.Intake // the reader of those keys; nil without a bridge
	flusher   *flush.Flusher
	engine    *query.Engine
	hub       *live.Hub
	arrivals  *arrival.Groups
	consumers *consumer.Pool
	limits    write.Limits
	resumes   bool // see config.Config.Resumes

	flushInterval time.Duration

	holders     *connection.Holders // every process and session that has connections
	connections *connection.Process // this process's own
	connected   *connection.Copy    // who is connected, as far as this process has been asked

	sessions         *connection.Sessions
	connectionEraser *connection.Eraser

	loggedOnce  sync.Map // see logOnce
	closed      atomic.Bool
	counters    counters
	badTypeOnce sync.Once
}

// New starts an aggregator on any go-redis client: single server, Sentinel, Cluster or Ring, also
// inside a struct of the app's own. It does not contact Redis, so an app can start while Redis is
// down; call [Aggregator.Settings] to find out at once whether the options agree with the namespace.
//
// Give it a client of its own. Its commands are large and carry user IDs, which
// a tracing or logging hook on a shared client would copy to where no erase reaches.
func New(rdb redis.UniversalClient, opts ...Option) (*Aggregator, error) {
	settings := config.Default()
	for _, opt := range opts {
		opt(&settings)
	}
	if rdb == nil {
		return nil, fault.New(ErrBadRequest, "the Redis client is nil: pass a client from go-redis")
	}
	if err := checkOptions(settings); err != nil {
		return nil, err
	}

	a := &Aggregator{log: settings.Log, now: settings.Clock.Now}
	a.resumes = settings.Resumes
	a.flushInterval = settings.FlushInterval
	a.limits = write.Limits{Names: settings.MaxNames, Events: settings.MaxEvents, NamesFitMemory: settings.NamesFitMemory}
	a.buffer = buffer.New(a.now, settings.MaxBuffer, settings.MaxEvents)
	a.active.agg = a
	a.active.name = DefaultEvent
	a.active.part.Store(a.buffer.Event(DefaultEvent))

	a.store = store.New(rdb, store.Config{
		Prefix:        settings.Prefix,
		Wanted:        calendar.Calendar{Zone: settings.Zone, Keep: settings.Keep()},
		AllowEviction: settings.AllowEviction,
		Now:           a.now,
		Log:           a.log,
	})
	a.compactor = compact.New(a.store)
	a.admin = admin.New(a.store, a.compactor)
	a.pages = read.New(a.store, settings.CacheBytes)
	a.openConnections(settings)
	a.arrivals = arrival.New(arrival.Config{
		Reader:         a.pages,
		Flush:          a.Flush,
		FinishErasing:  a.admin.FinishErasing,
		Interval:       settings.FlushInterval,
		IsMachineClock: config.IsMachineClock(settings.Clock),
	})
	a.consumers = consumer.NewPool(a.arrivals, a.log)
	if settings.OnConsumers != nil {
		settings.OnConsumers(a.consumers)
	}
	if settings.Bridged {
		if err := a.openBridge(settings); err != nil {
			return nil, err
		}
	}
	if err := a.startFlusher(settings); err != nil {
		return nil, err
	}

	a.engine = query.New(a.pages, a.buffer, a.flusher, a.now)
	a.hub = live.New(live.Config{
		Engine:      a.engine,
		Buffer:      a.buffer,
		Connected:   a.connected,
		Interval:    settings.FlushInterval,
		Now:         a.now,
		Polled:      a.counters.queried,
		KeptMinutes: func() time.Duration { return a.store.KnownCalendar().Keep[calendar.Minute] },
	})
	a.flusher.OnRefusal(a.hub.NoteRefusal)
	settings.Clock.OnJump(func() {
		a.buffer.Tick()
		a.connections.FollowJump(context.Background())
		a.hub.Refresh(context.Background())
		a.arrivals.Refresh()
	})
	return a, nil
}

func (a *Aggregator) openBridge(settings config.Config) error {
	keys, err := bridge.New(a.store, settings.BridgePrefix, settings.BridgeFormat)
	if err != nil {
		return err
	}
	a.bridge = keys
	a.intake = bridge.NewIntake(keys)
	a.log.Info("bridging hand-written minute keys", zap.String("current_key", keys.Key(calendar.MinuteOf(a.now()))))
	return nil
}

// startFlusher opens the spool, if there is one, and starts to deliver the marks that an earlier run has left.
func (a *Aggregator) startFlusher(settings config.Config) error {
	flushing := flush.Config{
		Buffer:        a.buffer,
		Record:        settings.Record,
		ErasuresSince: a.store.ErasuresSince,
		Tasks:         a.backgroundTasks(),
		LongTasks:     a.longBackgroundTasks(),
		Interval:      settings.FlushInterval,
		LastAnswer:    a.store.Redis.LastAnswer,
		Now:           a.now,
		Log:           a.log,
		OnFlush:       a.counters.flushes.add,
		OnErasures:    a.noteErasures,
	}
	if a.intake != nil {
		flushing.Bridge = a.intake
	}
	if settings.SpoolDir != "" {
		files, found, err := spool.Open(settings.SpoolDir, settings.Prefix)
		if err != nil {
			return err
		}
		flushing.Spool = files
		flushing.Spooled = found
	}
	if settings.SpoolPool != "" {
		pool, found := spool.OpenPool(settings.SpoolPool, settings.Prefix)
		flushing.Pool = pool
		flushing.Spool = pool
		flushing.Spooled = found
	}
	a.buffer.Hold(settings.Pending)
	// The writer reports every erase since the oldest mark, so that none from disk brings a user back.
	flushing.Writer = write.New(a.store, write.Config{
		Limits:     a.limits,
		OldestMark: buffer.FirstBegun(slices.Concat(flushing.Spooled.Entries, settings.Pending), time.Now()),
		Fold:       a.compactor.Fold,
		Reclaim:    a.admin.MakeRoom,
	})
	a.flusher = flush.Start(flushing)
	return nil
}

// Logger returns the logger that the aggregator reports to, so that middleware can report there too.
func (a *Aggregator) Logger() *zap.Logger { return a.log }

// Flush returns once every mark made before it is in Redis. After
// ErrUnavailable the marks stay pending and are delivered later. ErrTooOld
// and ErrLimitExceeded report marks that were given up during the call.
func (a *Aggregator) Flush(ctx context.Context) error { return a.flusher.Flush(ctx) }

// Close refuses further marks and queries, and delivers or spools what is pending.
// It tries until ctx's deadline, or for a few seconds if there is none, so give
// it a fresh context and not one that a signal has cancelled. The error says
// how many marks were lost. Close leaves the Redis client open, and calling it
// twice is harmless.
//
// It first waits up to 3 seconds for the handlers of [Event.Arrivals].
// The users of [Event.Connect] leave after the usual grace, so those who connect to another process by then stay.
func (a *Aggregator) Close(ctx context.Context) error {
	a.consumers.Close(ctx) // first, since a handler that is finishing may still mark and ask
	a.closed.Store(true)
	a.arrivals.Close()
	a.hub.Close()
	a.engine.Close()
	a.connected.Close()
	releaseConnections := a.connections.Close()
	err := a.flusher.Close(ctx)
	if a.Stats().RedisReachable {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		releaseConnections(brief)
		_ = a.store.Leave(brief) // no mark depends on it
	}
	return err
}
