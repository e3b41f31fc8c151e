package live

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/query"
)

const (
	// idleAfter is how long a subscription outlasts the last caller who asked for its answer.
	idleAfter = time.Minute
	// shortestAge is the least maximum age that is worth polling for.
	shortestAge = 200 * time.Millisecond
	// loadTime is how long a check waits for a new view before it asks Redis itself.
	loadTime = 100 * time.Millisecond
	// maxViewsForChecks leaves most of the room for views to callers who have asked for one.
	maxViewsForChecks = MaxViews / 4
)

// KeepFresh has the polls renew a count for as long as callers go on asking for it with a
// maximum age. If each is set, the term lists events, and the polls renew a count for each.
// It does nothing once there are as many such subscriptions as the engine caches answers.
func (h *Hub) KeepFresh(term query.Term, each bool, maxAge time.Duration) {
	if maxAge < shortestAge {
		return
	}
	subscriptions, limit := h.counts, query.MaxCachedCounts
	if each {
		subscriptions, limit = h.lists, query.MaxCachedLists
	}
	if s, known := subscriptions.Load(term); known {
		h.noteAsked(s, maxAge)
		return
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	_, known := subscriptions.Load(term)
	if known || h.closed || subscriptions.Size() >= limit {
		return
	}
	s := newSubscription(query.Question{Term: term, Each: each}, nil)
	h.noteAsked(s, maxAge)
	poller := h.pollerOf(term.Window)
	s.due = poller.nextDue(s, time.Now()) // the caller has just got an answer
	subscriptions.Store(term, s)
	h.startPollers()
	poller.add(s)
}

// noteAsked keeps a subscription alive, and has it polled twice within
// the maximum age, so that its answer is renewed before it is too old.
func (h *Hub) noteAsked(s *subscription, maxAge time.Duration) {
	s.askedAt.Store(time.Now().UnixNano())
	shortened := s.shortenPeriod(h.alignPeriod(maxAge / 2))
	if shortened {
		h.pollerOf(s.question.Window).wake()
	}
}

// Presence says of each of some users whether they are in a term.
type Presence struct {
	Active map[string]bool
	AsOf   time.Time
	query.Coverage
}

// Check answers from a view if there is one that is young enough. For a
// sliding window it starts one, which stays while callers go on asking.
func (h *Hub) Check(ctx context.Context, term query.Term, ids []string, maxAge time.Duration) (presence Presence, answered bool) {
	// However old the answer may be, the view is polled often enough that this process's marks do not pile up in it.
	v := h.viewForChecks(ctx, withWindow(term), min(maxAge, idleAfter/2))
	if v == nil {
		return presence, false
	}
	status := v.status.Load()
	presence = Presence{Active: make(map[string]bool, len(ids)), AsOf: status.asOf, Coverage: status.coverage}
	for _, id := range ids {
		presence.Active[id] = v.hasSince(id, status.coverage.From)
	}
	return presence, h.config.Engine.IsWithin(status.asOf, maxAge) && !v.hasEnded()
}

// viewForChecks returns the term's view, which it starts if that is worthwhile, or nil.
func (h *Hub) viewForChecks(ctx context.Context, term query.Term, maxAge time.Duration) *View {
	if maxAge <= 0 {
		return nil
	}
	v, known := h.views.Load(term)
	if maxAge < shortestAge {
		return v
	}
	if known {
		if !v.hasEnded() {
			h.noteAsked(v.subscription, maxAge)
		}
		return v
	}

	v = h.startViewForChecks(term, maxAge)
	if v != nil {
		select {
		case <-v.Ready():
		case <-time.After(loadTime):
		case <-ctx.Done():
		}
	}
	return v
}

func (h *Hub) startViewForChecks(term query.Term, maxAge time.Duration) *View {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v, known := h.views.Load(term); known {
		return v // another caller was first
	}
	if h.closed || h.checkWindow(term.Window) != nil || h.views.Size() >= maxViewsForChecks {
		return nil
	}
	v := newView(term)
	h.noteAsked(v.subscription, maxAge)
	h.startView(v)
	return v
}

// dropIdle ends the subscriptions that nobody has asked for lately. It looks only a few times a minute.
func (h *Hub) dropIdle() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.lookedForIdle) < idleAfter/4 {
		return
	}
	h.lookedForIdle = time.Now()
	for _, subscriptions := range [...]*subscriptionsByTerm{h.counts, h.lists} {
		for term, s := range subscriptions.All() {
			if s.isIdle() {
				subscriptions.Delete(term)
				s.cancel()
			}
		}
	}
	for _, v := range h.views.All() {
		if v.subscription.isIdle() {
			h.dropView(v)
		}
	}
}
