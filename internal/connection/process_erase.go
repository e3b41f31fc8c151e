package connection

import (
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/store"
)

// EndErased ends the connections that were begun before an erase or a drop that concerns them. Their
// users leave at once, unless they have connected again since. It does no I/O, but may go through all pairs.
//
// Those connections may have made marks between the erase and now, which the erase itself would spare.
// So it returns further erasures for the caller to apply to the marks that this process holds.
func (p *Process) EndErased(erasures store.Erasures) (further store.Erasures) {
	p.mu.Lock()
	defer p.mu.Unlock()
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
	p.eachMemberLocked(erasures.Concerns, endErased, p.yieldLocked)
	return further
}
