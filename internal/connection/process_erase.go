package connection

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// departure is a member that has left. It may have gone on making marks after an erase that this
// process has yet to hear of, so it is remembered until Redis has taken those marks.
type departure struct {
	pair Pair
	// since and until go by the machine's clock.
	since, until time.Time
}

func (p *Process) noteDepartureLocked(m *member) {
	// The limit keeps a long outage from filling the memory.
	if m.wasMarkedLater && len(p.departed) < p.settings.Limit {
		p.departed = append(p.departed, departure{pair: m.pair(), since: m.since, until: time.Now()})
	}
}

// forgetDeparturesLocked forgets those whose marks have all been delivered.
func (p *Process) forgetDeparturesLocked() {
	if len(p.departed) == 0 {
		return
	}
	now := time.Now()
	oldestMark := now.Add(-p.config.OldestMarkAge())
	firstKept := slices.IndexFunc(p.departed, func(d departure) bool { return !d.until.Before(oldestMark) })
	switch {
	case firstKept < 0:
		p.departed = nil
	case firstKept > 0:
		p.departed = slices.Clone(p.departed[firstKept:])
	}
}

// EndErased ends the connections that were begun before an erase or a drop that concerns them. Their
// users leave at once, unless they have connected again since. It does no I/O, but may go through all pairs.
//
// Those connections may have made marks between the erase and now, which the erase itself would spare.
// So it returns further erasures for the caller to apply to the marks that this process holds.
func (p *Process) EndErased(erasures store.Erasures) (further store.Erasures) {
	endErased := func(m *member) {
		erasedAt := erasures.Latest(m.room.event, m.user)
		if m.since.After(erasedAt) {
			return
		}
		for _, c := range slices.Clone(m.open) {
			if !c.begun.After(erasedAt) {
				p.endLocked(c)
			}
		}
		if len(m.open) > 0 {
			// The erase takes the pair out of Redis, where it is as old as the first connection.
			m.since = time.Now()
			p.queueJoinLocked(m)
			return
		}
		p.leaveLocked(m)
		further.NoteUser(m.room.event, m.user, time.Now())
	}
	p.mu.Lock()
	p.eachMemberLocked(erasures.Concerns, endErased, p.yieldLocked)

	// These come second, since a member may depart during a pause. Departures are only
	// appended or replaced as a whole, so the lock is not needed while they are gone through.
	departed := p.departed
	p.mu.Unlock()
	for _, d := range departed {
		if erasures.Concerns(d.pair.Event) && !d.since.After(erasures.Latest(d.pair.Event, d.pair.User)) {
			further.NoteUser(d.pair.Event, d.pair.User, d.until)
		}
	}
	return further
}
