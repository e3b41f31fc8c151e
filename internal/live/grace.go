package live

import (
	"slices"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// This file decides whether a user whom a poll has not found may leave.

const (
	// graceLength is time for every process to deliver its pending marks, and to send again what Redis has lost.
	graceLength = 10 * time.Second
	// longestGrace lets users leave even while one fault follows another. It counts only time in which Redis answers.
	longestGrace = 3 * graceLength
)

// gracePeriod is the time after a fault in which absent users stay in a view, since their marks
// may be on the way. Erased and refused users leave all the same. The zero value is no grace period.
type gracePeriod struct {
	until    time.Time
	lastPoll time.Time
	spent    time.Duration
}

func (g *gracePeriod) extend(now time.Time) { g.until = now.Add(graceLength) }

// advance counts a good poll, and reports whether the grace period goes on. A gap longer
// than the period between polls was an outage, and counts as only one period.
func (g *gracePeriod) advance(now time.Time, period time.Duration) bool {
	if !g.lastPoll.IsZero() {
		g.spent += min(now.Sub(g.lastPoll).Abs(), period)
	}
	g.lastPoll = now
	if now.Before(g.until) && g.spent < longestGrace {
		return true
	}
	*g = gracePeriod{}
	return false
}

// longestErase is how long before a poll an erase may have begun whose user that poll still finds.
const longestErase = 2 * time.Minute

// removalCheck tells whether an erase or a refusal explains why a poll has not found a user.
type removalCheck struct {
	selector string
	refusals *refusalLog
	// erasures reads the erase log when it is first called. All the views of a poll share it.
	erasures func() store.Erasures
}

func (c removalCheck) mayBeRemoved(id string, since time.Time) bool {
	if c.refusals.has(c.selector, id) {
		return true
	}
	erasures := c.erasures()
	return erasures.Has(c.selector, id, since)
}

// wasRemoved is mayBeRemoved after a fault. The drop of one of a pattern's events does
// not say which users were in it, so it must not take out those of the others.
func (c removalCheck) wasRemoved(id string, since time.Time) bool {
	if !ident.IsPattern(c.selector) || c.refusals.has(c.selector, id) {
		return c.mayBeRemoved(id, since)
	}
	erasures := c.erasures()
	return erasures.HasByID(c.selector, id, since)
}

// refusalLog has the users whose marks this process has lately given up at a limit. A view
// that has them from the buffer would otherwise take their absence from Redis for a loss.
// It is safe for concurrent use.
type refusalLog struct {
	// life is for how long a refusal is kept at least. It spans the rest of its flush, and the poll after that.
	life time.Duration

	mu sync.Mutex
	// newer and older have the events of each user's refused marks. They are emptied in turn.
	newer, older map[string][]string
	turned       time.Time
}

func (l *refusalLog) add(entry buffer.Entry) {
	l.expire()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.newer == nil {
		l.newer = map[string][]string{}
	}
	add := func(id string) {
		if !slices.Contains(l.newer[id], entry.Event) {
			l.newer[id] = append(l.newer[id], entry.Event)
		}
	}
	for id := range roaring.Values(&entry.Users.Small) {
		add(decimal(id))
	}
	for name := range entry.Users.Names {
		add(name)
	}
}

func (l *refusalLog) has(selector, id string) bool {
	isSelected := func(event string) bool { return ident.Selects(selector, event) }
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.newer[id], isSelected) || slices.ContainsFunc(l.older[id], isSelected)
}

// expire forgets the refusals that have had their time.
func (l *refusalLog) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.turned) >= l.life {
		l.newer, l.older = nil, l.newer
		l.turned = time.Now()
	}
}

func (l *refusalLog) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.newer, l.older = nil, nil
}
