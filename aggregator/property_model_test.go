package aggregator_test

import (
	"maps"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// model holds, for each mark, the processes that are bound to see it. The
// others may see it too, since a flush that failed can have delivered it.
type model map[eventMinute]map[string]processSet

type eventMinute struct {
	event  string
	minute int64 // its start, in Unix seconds
}

// isOf takes a name or a pattern.
func (k eventMinute) isOf(selector string) bool {
	prefix, isPattern := strings.CutSuffix(selector, "*")
	return k.event == selector || (isPattern && strings.HasPrefix(k.event, prefix))
}

// processSet has a bit for each writer, and one that the readers share.
type processSet uint8

const (
	anyReader    processSet = 1 << 7
	everyProcess            = ^processSet(0)
)

func (m model) add(marks aggregator.Marks, now time.Time, seenBy processSet) {
	if marks.At.IsZero() {
		marks.At = now
	}
	key := eventMinute{marks.Event, marks.At.Truncate(time.Minute).Unix()}
	if m[key] == nil {
		m[key] = map[string]processSet{}
	}
	for _, id := range marks.IDs {
		m[key][id] |= seenBy
	}
}

func (m model) deliver(writer processSet) {
	for _, ids := range m {
		for id, seenBy := range ids {
			if seenBy&writer != 0 {
				ids[id] = everyProcess
			}
		}
	}
}

func (m model) erase(id string) {
	for _, ids := range m {
		delete(ids, id)
	}
}

func (m model) events() []string {
	events := map[string]bool{}
	for key := range m {
		events[key.event] = true
	}
	return keysOf(events)
}

// users returns whom a process finds from from up to to.
func (m model) users(asker processSet, event string, from, to time.Time) expected {
	users := expected{}
	for key, ids := range m {
		if key.isOf(event) && key.minute >= from.Unix() && key.minute < to.Unix() {
			for id, seenBy := range ids {
				users[id] = users[id] || seenBy&asker != 0
			}
		}
	}
	return users
}

// minutes returns when a user was active, and for each minute whether the process must know that.
func (m model) minutes(asker processSet, event, id string, from, to time.Time) map[int64]bool {
	minutes := map[int64]bool{}
	for key, ids := range m {
		if key.isOf(event) && key.minute >= from.Unix() && key.minute < to.Unix() && ids[id] != 0 {
			minutes[key.minute] = minutes[key.minute] || ids[id]&asker != 0
		}
	}
	return minutes
}

// expected has the users who may be in an answer, with true for those who must.
type expected map[string]bool

func (e expected) and(other expected) expected {
	both := expected{}
	for id, sure := range e {
		if alsoSure, found := other[id]; found {
			both[id] = sure && alsoSure
		}
	}
	return both
}

func (e expected) or(other expected) expected {
	either := expected{}
	maps.Copy(either, e)
	for id, sure := range other {
		either[id] = either[id] || sure
	}
	return either
}

func (e expected) andNot(other expected) expected {
	rest := expected{}
	for id, sure := range e {
		if surelyOut, found := other[id]; !surelyOut {
			rest[id] = sure && !found
		}
	}
	return rest
}

func (e expected) size() (least, most int) {
	for _, sure := range e {
		if sure {
			least++
		}
	}
	return least, len(e)
}
