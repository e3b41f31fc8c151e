package aggregator_test

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
)

// eachMark visits the marks that a process may find. It is sure to find those that are delivered,
// and its own. It may find the others too, since a flush that failed can have delivered them.
func (w *world) eachMark(asker *member, selector string, from, to time.Time, visit func(mark testkit.Mark, sure bool)) {
	for _, mark := range w.ns.Model.Marks(selector, from, to) {
		visit(mark, true)
	}
	for _, writer := range w.writers {
		for _, mark := range writer.pending.Marks(selector, from, to) {
			visit(mark, writer == asker)
		}
	}
}

// events returns those that have been marked, whether or not the marks are delivered.
func (w *world) events() []string {
	events := w.ns.Model.Events()
	for _, writer := range w.writers {
		events = append(events, writer.pending.Events()...)
	}
	return slices.Compact(sorted(events))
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
