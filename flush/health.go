package flush

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/write"
)

const (
	// maxClockLead is how far this machine's clock may be from Redis's before that
	// is logged. It is well inside the grace that TTLs allow for.
	maxClockLead = 30 * time.Second
	// refusalQuiet is the time without a refusal that ends an episode of them.
	refusalQuiet = time.Minute
)

// Stats is a flusher's totals and state.
type Stats struct {
	FailedFlushes uint64
	// Delivered counts the marks that Redis has taken.
	Delivered uint64
	// LastFlush is when a flush that had something to deliver last succeeded, or the zero time.
	LastFlush time.Time
	// TooOld and PastLimit count marks that were accepted and then given up.
	TooOld, PastLimit uint64
	// LastTooOld and LastPastLimit are when those last grew, or the zero time.
	LastTooOld, LastPastLimit time.Time
	// Repairs counts the times that recent marks were sent again.
	Repairs uint64
	// SpoolBytes is the size of the spool. DamagedSpoolFiles were set aside.
	SpoolBytes        int64
	DamagedSpoolFiles int
	// Reachable is whether Redis answered when it was last asked.
	Reachable bool
	// Trouble is what is wrong at present, or nil.
	Trouble error
}

// Stats does no I/O.
func (f *Flusher) Stats() Stats {
	stats := f.health.snapshot()
	if f.spooler != nil {
		stats.SpoolBytes = f.spooler.bytes.Load()
		stats.DamagedSpoolFiles = int(f.spooler.damagedFiles.Load())
	}
	return stats
}

// workKind is a kind of work that can be in trouble. Its value is what the log says when it fails.
type workKind string

const (
	flushing workKind = "marks cannot be delivered and stay pending"
	watching workKind = "Redis cannot be used"
	bridging workKind = "the bridge's keys cannot be taken in"
	spooling workKind = "marks cannot be spooled and stay in memory"
)

// health counts what happens and logs each kind of trouble once per episode.
type health struct {
	log *zap.Logger

	mu          sync.Mutex
	stats       Stats
	troubles    map[workKind]error // of the kinds of work that have any
	clockOff    bool
	lastRefusal map[error]time.Time
}

func newHealth(log *zap.Logger) *health {
	return &health{log: log, troubles: map[workKind]error{}, lastRefusal: map[error]time.Time{}}
}

func (h *health) snapshot() Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := h.stats
	stats.LastTooOld = h.lastRefusal[fault.ErrTooOld]
	stats.LastPastLimit = h.lastRefusal[fault.ErrLimitExceeded]
	// Trouble with the marks themselves is named before that of a background task.
	order := append([]workKind{flushing, watching, bridging, spooling}, slices.Sorted(maps.Keys(h.troubles))...)
	for _, what := range order {
		stats.Trouble = cmp.Or(stats.Trouble, h.troubles[what])
	}
	if errors.Is(h.troubles[watching], fault.ErrConflict) { // which no retry will cure
		stats.Trouble = h.troubles[watching]
	}
	return stats
}

// isDelivering is false while flushes fail in a way that calls for a retry.
func (h *health) isDelivering() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !redisrun.StopsWork(h.troubles[flushing])
}

// report notes how the latest attempt at some work went.
func (h *health) report(what workKind, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	h.mu.Lock()
	cause := redisrun.CauseOf(err)
	if cause != 0 || what == watching {
		h.stats.Reachable = cause == 0 || cause.Answered()
	}
	known := false
	for _, other := range h.troubles {
		known = known || kindOf(other) == kindOf(err)
	}
	recovered := err == nil && h.troubles[what] != nil && len(h.troubles) == 1
	if err == nil {
		delete(h.troubles, what)
	} else {
		h.troubles[what] = err
	}
	h.mu.Unlock()

	if err != nil && !known {
		h.log.Error(string(what), zap.Error(err))
	} else if recovered {
		h.log.Info("recovered: marks are being delivered")
	}
}

// kindOf tells one episode of trouble from another. A Redis that is down may be
// silent at one time and refuse connections at the next, which is one episode.
func kindOf(err error) redisrun.Cause {
	if cause := redisrun.CauseOf(err); cause == 0 || cause.Answered() {
		return cause
	}
	return redisrun.Unreachable
}

func (h *health) noteFlush(delivered int, err error) {
	h.mu.Lock()
	h.stats.Delivered += uint64(max(delivered, 0))
	if err == nil {
		h.stats.LastFlush = time.Now()
		h.stats.Reachable = true
	} else if !errors.Is(err, context.Canceled) {
		h.stats.FailedFlushes++
	}
	h.mu.Unlock()
	h.report(flushing, err)
}

func (h *health) noteRefusals(refusals []write.Refusal) {
	for _, refusal := range refusals {
		h.mu.Lock()
		kind := fault.ErrLimitExceeded
		marks := uint64(refusal.Users.Len())
		if errors.Is(refusal.Err, fault.ErrTooOld) {
			kind = fault.ErrTooOld
			h.stats.TooOld += marks
		} else {
			h.stats.PastLimit += marks
		}
		isNew := time.Since(h.lastRefusal[kind]) > refusalQuiet
		h.lastRefusal[kind] = time.Now()
		h.mu.Unlock()
		if isNew {
			h.log.Error("marks cannot be stored and are dropped",
				zap.String("event", refusal.Event), zap.Error(refusal.Err))
		}
	}
}

func (h *health) noteRepair() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Repairs++
}

func (h *health) noteClockLead(lead time.Duration) {
	h.mu.Lock()
	wasOff := h.clockOff
	// The warning is reset only at half the limit, so that a clock near the limit logs once.
	h.clockOff = lead.Abs() > maxClockLead || (wasOff && lead.Abs() > maxClockLead/2)
	isOff := h.clockOff
	h.mu.Unlock()
	if isOff && !wasOff {
		h.log.Warn("this machine's clock is far from Redis's, so marks may land in the wrong minutes: "+
			"synchronise the clocks", zap.String("ahead_by", calendar.FormatDuration(lead.Round(time.Second))))
	}
}
