package connection

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// An erase spares the marks that were made after it, but a connection goes on marking until its process hears of
// the erase. So those marks count as made when the connection was last known to be valid. The erase then takes
// them like any earlier mark, also from a spool that another process finds.

// lastKnownValid returns the latest time at which one of a member's open connections had not been erased.
func (p *Process) lastKnownValid(m *member) time.Time {
	latest := p.config.HeardUntil()
	for _, c := range m.open {
		if c.begun.After(latest) {
			latest = c.begun
		}
	}
	return latest
}

// EndErased ends the connections that were begun before an erase or a drop that concerns them. Their
// users leave at once, unless they have connected again since. It does no I/O, but may go through all pairs.
func (p *Process) EndErased(erasures store.Erasures) {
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
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eachMemberLocked(erasures.Concerns, endErased, p.yieldLocked)
}
