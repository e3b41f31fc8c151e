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
	"github.com/rollcall/rollcall/internal/flushapi"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/write"
)

const (
	// maxClockLead is well inside the grace that TTLs allow for.
	maxClockLead = 30 * time.Second
	// refusalQuiet without a refusal ends an episode of them.
	refusalQuiet = time.Minute
)

// Stats returns the flusher's totals and state.
func (f *flusher) Stats() flushapi.Stats { return f.health.snapshot() }

// job is named by what the log says when it fails.
type job string

const (
	flushing job = "marks cannot be delivered and stay pending"
	watching job = "Redis cannot be used"
	bridging job = "the bridge's keys cannot be taken in"
	spooling job = "marks cannot be spooled and stay in memory"
)

// health counts what happens and logs each kind of trouble once per episode.
type health struct {
	log *zap.Logger

	mu          sync.Mutex
	stats       flushapi.Stats
	troubles    map[job]error // of those jobs that have any
	clockOff    bool
	lastRefusal map[error]time.Time
}

func newHealth(log *zap.Logger) *health {
	return &health{log: log, troubles: map[job]error{}, lastRefusal: map[error]time.Time{}}
}

func (h *health) snapshot() flushapi.Stats {
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := h.stats
	for _, j := range append([]job{flushing, watching, bridging, spooling}, slices.Sorted(maps.Keys(h.troubles))...) {
		stats.Trouble = cmp.Or(stats.Trouble, h.troubles[j])
	}
	if errors.Is(h.troubles[watching], fault.ErrConflict) { // which no retry will cure
		stats.Trouble = h.troubles[watching]
	}
	return stats
}

func (h *health) delivering() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !redisrun.StopsWork(h.troubles[flushing])
}

// report notes how a job's latest attempt went.
func (h *health) report(j job, err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	h.mu.Lock()
	if cause := redisrun.CauseOf(err); cause != 0 || j == watching {
		h.stats.Reachable = cause == 0 || cause.Answered()
	}
	known := slices.ContainsFunc(slices.Collect(maps.Values(h.troubles)), func(other error) bool { return kindOf(other) == kindOf(err) })
	recovered := err == nil && h.troubles[j] != nil && len(h.troubles) == 1
	if h.troubles[j] = err; err == nil {
		delete(h.troubles, j)
	}
	h.mu.Unlock()

	if err != nil && !known {
		h.log.Error(string(j), zap.Error(err))
	} else if recovered {
		h.log.Info("recovered: marks are being delivered")
	}
}

// kindOf tells one episode from another. A Redis that is down is by turns
// silent and refusing, which is all one.
func kindOf(err error) redisrun.Cause {
	if cause := redisrun.CauseOf(err); cause == 0 || cause.Answered() {
		return cause
	}
	return redisrun.Unreachable
}

func (h *health) flushed(took time.Duration, delivered int, err error) {
	h.mu.Lock()
	h.stats.Flushes++
	h.stats.FlushTime += took
	h.stats.FlushDurations[flushapi.BucketOf(took)]++
	h.stats.Delivered += uint64(max(delivered, 0))
	if err == nil {
		h.stats.LastFlush, h.stats.Reachable = time.Now(), true
	} else if !errors.Is(err, context.Canceled) {
		h.stats.FailedFlushes++
	}
	h.mu.Unlock()
	h.report(flushing, err)
}

func (h *health) refused(refusals []write.Refusal) {
	for _, refusal := range refusals {
		h.mu.Lock()
		kind, total := fault.ErrLimitExceeded, &h.stats.PastLimit
		if errors.Is(refusal.Err, fault.ErrTooOld) {
			kind, total = fault.ErrTooOld, &h.stats.TooOld
		}
		*total += uint64(refusal.Users.Len())
		isNew := time.Since(h.lastRefusal[kind]) > refusalQuiet
		h.lastRefusal[kind] = time.Now()
		h.mu.Unlock()
		if isNew {
			h.log.Error("marks cannot be stored and are dropped", zap.String("event", refusal.Event), zap.Error(refusal.Err))
		}
	}
}

func (h *health) repaired() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stats.Repairs++
}

func (h *health) clockLead(lead time.Duration) {
	h.mu.Lock()
	wasOff := h.clockOff
	// The warning is reset only at half the limit, so that a clock near the limit logs once.
	h.clockOff = lead.Abs() > maxClockLead || (wasOff && lead.Abs() > maxClockLead/2)
	isOff := h.clockOff
	h.mu.Unlock()
	if isOff && !wasOff {
		h.log.Warn("this machine's clock is far from Redis's, so marks may land in the wrong minutes: synchronise the clocks",
			zap.String("ahead_by", calendar.FormatDuration(lead.Round(time.Second))))
	}
}
