package connection

import (
	"cmp"
	"context"
	_ "embed"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/wake"
)

// How the users of a dead holder leave, and nobody else
//
// Leases go by a clock in the state, which moves whenever a process comes by, and by the time since the last one did.
// While there are holders, every process comes by once in each renewal period. After a longer silence Redis was down or
// out of reach, and the clock does not move: each holder then has as much of its lease left as when the outage began.
//
// A visit tells when the first lease runs out, and the next one is no later than that. It hands the holders that are
// overdue to one process. The first script that clears a holder checks its lease again and marks it, after
// which it cannot be renewed. Every script takes only pairs that the holder still has, so any number may run at once.

const (
	// overdueAtOnce is how many holders are cleared side by side.
	overdueAtOnce = 100
	// readerLasts is how long after a read the loop still looks for holders where there were none.
	readerLasts = time.Minute
)

var (
	//go:embed lua/clear.lua
	clearLua string
	//go:embed lua/visit.lua
	visitLua string
	//go:embed lua/any_holders.lua
	anyHoldersLua string

	clearScript      = newStateScript(store.LeaseLua, changeLua, clearLua)
	visitScript      = newStateScript(store.LeaseLua, visitLua)
	anyHoldersScript = redisrun.NewScript(anyHoldersLua)
)

// Release has all pairs of a holder leave at once. It is no error if there is no such holder.
func (h *Holders) Release(ctx context.Context, holder string) error {
	return h.clear(ctx, holder, true)
}

// clear deletes a holder page by page. Unless it is a release, it spares one that has been renewed.
func (h *Holders) clear(ctx context.Context, holder string, isRelease bool) error {
	cursors := map[string]string{holder: firstCursor}
	for len(cursors) > 0 {
		if err := h.clearPages(ctx, cursors, isRelease); err != nil {
			return err
		}
	}
	return nil
}

// clearPages clears the next page of each holder, and moves or deletes its cursor.
func (h *Holders) clearPages(ctx context.Context, cursors map[string]string, isRelease bool) error {
	holders := slices.Collect(maps.Keys(cursors))
	reads := make([]redisrun.Call, len(holders))
	for i, holder := range holders {
		reads[i] = h.pageCall(holder, cursors[holder], max(roundPairs/len(holders), pagePairs))
	}

	var calls []redisrun.Call
	var owners []string
	for i, result := range h.store.Redis.Run(ctx, reads...) {
		page, err := parseHolderPage(result)
		if err != nil {
			return err
		}
		cursors[holders[i]] = page.cursor
		if !isRelease {
			page.record = ""
		}
		// An empty page needs a script too.
		pairs := pairsOf(withoutRepeats(page.pairs))
		for first := 0; first == 0 || first < len(pairs); first += scriptPairs {
			call := h.holderCall(clearScript, holders[i], page.record)
			h.appendPairs(&call, pairs[first:min(first+scriptPairs, len(pairs))])
			calls = append(calls, call)
			owners = append(owners, holders[i])
		}
	}

	for i, result := range h.store.Redis.Run(ctx, calls...) {
		var outcome string
		if err := result.Scan(&outcome); err != nil {
			return err
		}
		// A release that has met a newer call of the holder tries again.
		if outcome == "gone" || (outcome == "alive" && !isRelease) {
			delete(cursors, owners[i])
		}
	}
	return nil
}

// clearOverdue clears the holders whose lease has run out, unless another process is doing so.
// It asks for them again after each page, so that none has to wait for a large one.
func (h *Holders) clearOverdue(ctx context.Context) error {
	var cursors map[string]string
	// With a manual clock there is one process, and its caller wants the work done.
	for isClearer := h.settings.ManualLeases; ; isClearer = true {
		call := h.call(visitScript)
		call.Args = append(call.Args, isClearer, (h.settings.Renewal / 2).Milliseconds(), overdueAtOnce)
		var damaged bool
		var untilFirstEnd int64
		var overdue []string
		err := h.store.Redis.RunOne(ctx, call, &damaged, &untilFirstEnd, &overdue)
		switch {
		case err != nil:
		case damaged:
			err = h.wipe(ctx)
		case len(overdue) > 0:
			cursors = cursorsFor(overdue, cursors)
			err = h.clearPages(ctx, cursors, false)
		default:
			h.planVisit(untilFirstEnd)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// cursorsFor returns where to go on with each of some holders.
func cursorsFor(holders []string, earlier map[string]string) map[string]string {
	cursors := make(map[string]string, len(holders))
	for _, holder := range holders {
		cursors[holder] = cmp.Or(earlier[holder], firstCursor)
	}
	return cursors
}

// Look starts the clearing if there are holders. It is for processes that have no other reason to know of them,
// so that a session runs out even if the process that served it has gone.
func (h *Holders) Look(ctx context.Context) error {
	if h.hasPlannedVisit() {
		return nil
	}
	var hasHolders bool
	err := h.store.Redis.RunOne(ctx, anyHoldersScript.Call([]string{h.store.Keys.Leases()}), &hasHolders)
	if hasHolders {
		h.planVisit(0)
	}
	return err
}

// NoteReader says that somebody is asking who is connected, so that holders must be cleared on time. It does no I/O.
func (h *Holders) NoteReader() {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	wasReading := now.Sub(h.readAt) < readerLasts
	h.readAt = now
	if h.visitAt.IsZero() && !wasReading {
		h.setVisitLocked(now)
	}
}

func (h *Holders) hasPlannedVisit() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.visitAt.IsZero()
}

// planVisit follows a script that has moved the leases' clock. It takes the milliseconds
// until the first lease runs out, which are negative if there are no holders.
func (h *Holders) planVisit(untilFirstEnd int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// A process's own renewals come a little sooner than this, and then stand in for the visits.
	wait := h.settings.Renewal * 9 / 8
	if untilFirstEnd >= 0 {
		wait = min(wait, time.Duration(untilFirstEnd)*time.Millisecond)
	} else if time.Since(h.readAt) >= readerLasts {
		h.visitAt = time.Time{}
		return
	}
	h.setVisitLocked(time.Now().Add(wait))
}

func (h *Holders) setVisitLocked(at time.Time) {
	isSooner := h.visitAt.IsZero() || at.Before(h.visitAt)
	h.visitAt = at
	if !h.isStarted && h.ctx.Err() == nil {
		h.isStarted = true
		h.loop.Go(h.keepClearing)
	}
	if isSooner {
		wake.Signal(h.wake)
	}
}

func (h *Holders) keepClearing() {
	wasFailing := false
	for h.waitForVisit() {
		err := h.clearOverdue(h.ctx)
		pause := h.settings.Renewal / 16
		switch {
		case redisrun.CauseOf(err) == redisrun.Denied:
			// This Redis user has no part in connections. Whoever tries to use them gets the error.
			h.mu.Lock()
			h.visitAt = time.Time{}
			h.mu.Unlock()
		case err != nil:
			pause = h.settings.Renewal / 3
			if !wasFailing && h.ctx.Err() == nil && redisrun.CauseOf(err).Answered() { // the flusher reports outages
				h.store.Log.Warn("the users of ended processes and sessions cannot be disconnected", zap.Error(err))
			}
		}
		wasFailing = err != nil
		redisrun.Sleep(h.ctx, pause)
	}
}

// waitForVisit returns true when a visit is due, and false after Close.
func (h *Holders) waitForVisit() bool {
	for h.ctx.Err() == nil {
		h.mu.Lock()
		at := h.visitAt
		h.mu.Unlock()
		if at.IsZero() {
			waitFor(h.ctx, h.wake, forever)
		} else if wait := time.Until(at); wait > 0 {
			waitFor(h.ctx, h.wake, wait)
		} else {
			return true
		}
	}
	return false
}

// forever is longer than any process runs.
const forever = 100 * 365 * 24 * time.Hour

// waitFor waits for a signal, the end of a time, or that of ctx.
func waitFor(ctx context.Context, wake <-chan struct{}, limit time.Duration) {
	select {
	case <-ctx.Done():
	case <-wake:
	case <-time.After(limit):
	}
}
