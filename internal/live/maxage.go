package live

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/query"
)

const (
	// idleAfter a caller last asked, a question leaves the polls.
	idleAfter = time.Minute
	// shortestAge is the least maximum age that is worth polling for.
	shortestAge = 200 * time.Millisecond
	// loadTime is how long a check waits for a new view before it asks Redis itself.
	loadTime = 100 * time.Millisecond
)

// KeepFresh has the polls renew a count, or with each a list of counts, for as
// long as callers go on asking for it with a maximum age. Past the engine's
// memory for such answers it does nothing.
func (h *Hub) KeepFresh(term query.Term, each bool, maxAge time.Duration) {
	if maxAge < shortestAge {
		return
	}
	kept, most := h.counts, query.RememberedCounts
	if each {
		kept, most = h.lists, query.RememberedLists
	}
	if s, known := kept.Load(term); known {
		h.noteAsk(s, maxAge)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, known := kept.Load(term); !known && !h.closed && kept.Size() < most {
		s := newSubscription(query.Task{Term: term, Each: each}, nil)
		h.noteAsk(s, maxAge)
		kept.Store(term, s)
		h.schedule(s, false)
	}
}

// noteAsk polls twice within the age, so that the answer is renewed before it is too old.
func (h *Hub) noteAsk(s *subscription, maxAge time.Duration) {
	if s.askedAt.Store(time.Now().UnixNano()); s.shortenPeriod(h.alignPeriod(maxAge / 2)) {
		h.pollerOf(s.task.Window).wake()
	}
}

// Check answers from a view if there is one that is young enough. For a
// sliding window it starts one, which stays while callers go on asking.
func (h *Hub) Check(ctx context.Context, term query.Term, ids []string, maxAge time.Duration) (presence query.Presence, answered bool) {
	v := h.viewForChecks(ctx, term, min(maxAge, idleAfter/2)) // this process's marks pile up between polls
	if v == nil {
		return presence, false
	}
	s := v.status.Load()
	presence = query.Presence{Active: make(map[string]bool, len(ids)), AsOf: s.asOf, Coverage: s.Coverage}
	for _, id := range ids {
		presence.Active[id] = v.hasSince(id, s.From)
	}
	presence.Warnings = slices.Clone(s.Warnings)
	return presence, h.Engine.IsWithin(s.asOf, maxAge) && !v.status.Load().ended
}

func (h *Hub) viewForChecks(ctx context.Context, term query.Term, maxAge time.Duration) *View {
	term = withWindow(term)
	v, known := h.views.Load(term)
	switch {
	case maxAge <= 0:
		return nil
	case maxAge < shortestAge || (known && v.status.Load().ended):
		return v
	case known:
		h.noteAsk(v.subscription, maxAge)
		return v
	}
	h.mu.Lock()
	// Callers who have not asked for a view leave most of the room to those who do.
	if v, known = h.views.Load(term); !known && !h.closed && h.checkWindow(term.Window) == nil && h.views.Size() < MaxViews/4 {
		v = newView(term)
		h.noteAsk(v.subscription, maxAge)
		h.startView(v)
	}
	h.mu.Unlock()
	if v != nil {
		select {
		case <-v.ready:
		case <-time.After(loadTime):
		case <-ctx.Done():
		}
	}
	return v
}

func (s *subscription) isIdle() bool {
	return s.handles.Load() == 0 && time.Since(time.Unix(0, s.askedAt.Load())) > idleAfter
}

// dropIdle ends what nobody has asked for lately. It looks a few times a minute.
func (h *Hub) dropIdle() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.lookedForIdle) < idleAfter/4 {
		return
	}
	h.lookedForIdle = time.Now()
	for _, kept := range [...]*keptFresh{h.counts, h.lists} {
		for term, s := range kept.All() {
			if s.isIdle() {
				kept.Delete(term)
				s.cancel()
			}
		}
	}
	for _, v := range h.views.All() {
		if v.isIdle() {
			h.dropView(v)
		}
	}
}
