package connection

import (
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
)

// graceSlack is how late a grace may end, so that those which are due close together end in one go.
const graceSlack = 10 * time.Millisecond

func (p *Process) minute() int64 { return calendar.MinuteOf(p.config.Clock.Now()) }

func (p *Process) markLocked(m *member, minute int64, begun time.Time) {
	m.markedMinute = minute
	p.config.Mark(m.room.event, minute, begun, []string{m.user})
}

// keepTime ends graces and makes each minute's marks.
func (p *Process) keepTime() {
	for p.ctx.Err() == nil {
		untilGraceEnd := p.catchUp()
		now := p.config.Clock.Now()
		untilMinute := time.Unix(calendar.MinuteOf(now), 0).Add(time.Minute).Sub(now)
		// The machine's clock may be set, so no wait is long.
		waitFor(p.ctx, p.wakeTime, min(max(untilGraceEnd, graceSlack), untilMinute, time.Second))
	}
}

func (p *Process) hasManualClock() bool {
	_, isManual := p.config.Clock.(*config.ManualClock)
	return isManual
}

// catchUp does what the clock has made due, and returns the time until the next grace ends.
func (p *Process) catchUp() (untilGraceEnd time.Duration) {
	p.timing.Lock()
	defer p.timing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if minute := p.minute(); minute != p.markedMinute {
		p.markAllLocked(p.minutesToMark(p.markedMinute, minute))
		p.markedMinute = minute
	}
	for {
		untilGraceEnd = p.endGracesLocked()
		if untilGraceEnd > 0 {
			return untilGraceEnd
		}
		p.yieldLocked()
	}
}

// markAllLocked marks the members that have an open connection in some minutes, of which the last is the present one.
// Spreading them over the minute would be easier on Redis, but a count of that minute or of a new day would be low meanwhile.
func (p *Process) markAllLocked(minutes []int64) {
	present := minutes[len(minutes)-1]
	var event string
	var begun time.Time
	var users []string
	// The lock is not released between choosing a user and marking them, so an erase ends both or neither.
	markChosen := func() {
		if len(users) == 0 {
			return
		}
		for _, minute := range minutes {
			p.config.Mark(event, minute, begun, users)
		}
		users = users[:0]
	}
	choose := func(m *member) {
		// A member that has connected during a pause may have a later minute.
		if len(m.open) == 0 || m.markedMinute == present || m.markedMinute == present+60 {
			return
		}
		validAt := p.lastKnownValid(m)
		if m.room.event != event || !validAt.Equal(begun) {
			markChosen()
			event, begun = m.room.event, validAt
		}
		users = append(users, m.user)
		m.markedMinute = present
	}
	p.eachMemberLocked(everyEvent, choose, func() {
		markChosen()
		p.endGracesLocked()
		p.yieldLocked()
	})
	markChosen()
}

// minutesToMark returns the present minute, after any that a manual clock has jumped over. When the machine's
// clock jumps it has been set, or the process was suspended, and nobody was connected in between.
func (p *Process) minutesToMark(marked, present int64) (minutes []int64) {
	if !p.hasManualClock() {
		return []int64{present}
	}
	keep := p.holders.store.KnownCalendar().Keep
	if keep[calendar.Day] == 0 {
		keep = calendar.DefaultKeep
	}
	// Where minutes are no longer kept, one mark stands for its hour, and then for its day.
	const day = 24 * time.Hour
	first := max(marked+60, present-int64(keep[calendar.Day].Seconds()))
	for minute := first; minute < present; {
		minutes = append(minutes, minute)
		switch age := time.Duration(present-minute) * time.Second; {
		case age > keep[calendar.Hour]+2*day:
			minute += int64((day / 2).Seconds())
		case age > keep[calendar.Minute]+2*time.Hour:
			minute += int64((time.Hour / 2).Seconds())
		default:
			minute += 60
		}
	}
	return append(minutes, present)
}
