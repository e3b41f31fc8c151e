package aggregator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// This file adds filters to the random histories, and changes their groups between warm answers.

// filter is the groups of a question. It may have none.
type filter struct{ only, except []string }

func (f filter) isZero() bool { return len(f.only)+len(f.except) == 0 }

// on returns a process's handle of an event or a pattern, with the filter.
func (f filter) on(t testing.TB, p *rig.Process, selector string) *aggregator.Event {
	handle := p.In(selector)
	if len(f.only) > 0 {
		handle = testkit.Get(handle.Only(f.only...))(t)
	}
	if len(f.except) > 0 {
		handle = testkit.Get(handle.Except(f.except...))(t)
	}
	return handle
}

// filter mostly has events that are only groups, and sometimes those that the questions are about.
func (w *world) filter() filter {
	group := func() string { return oneOf(w, "staff", "staff", "plan:pro", "plan:*", "bot:*", w.selector()) }
	return oneOf(w,
		filter{except: []string{"staff"}},
		filter{except: []string{group(), "bot:*"}},
		filter{only: []string{oneOf(w, "plan:pro", "plan:*")}},
		filter{only: []string{group(), "plan:*"}, except: []string{group()}})
}

// passing returns those of some users who pass the question's filter.
func (a asking) passing(users expected) expected {
	for _, group := range a.q.only {
		users = users.and(a.membersOf(group))
	}
	for _, group := range a.q.except {
		users = users.andNot(a.membersOf(group))
	}
	return users
}

func (a asking) membersOf(group string) expected {
	if a.members[group] == nil {
		a.members[group] = a.unfiltered(group, time.Time{}, testkit.Forever)
	}
	return a.members[group]
}

// changeGroups asks the same filtered questions before and after a change, which shows a result that is cached for too long.
func (w *world) changeGroups(p *member) {
	filtered := slices.DeleteFunc(slices.Clone(w.repeated), func(q question) bool { return q.isZero() || !w.isKept(q) })
	if len(filtered) == 0 {
		return
	}
	group := w.group()
	asker, q := oneOf(w, p, w.readers[0]), oneOf(w, oneOf(w, filtered...), w.questionByDay(group))
	w.ask(asker, q)
	switch roll := w.random.IntN(10); {
	case roll < 5:
		w.join(p, group, w.markTime())
	case roll < 8:
		w.leave(p, group)
	case roll < 9:
		w.dropBots(p)
	default:
		w.join(p, group, w.ns.Clock.Now().Add(time.Hour-modelKeep.Days))
		w.ask(asker, q)
		w.advance(day + 2*time.Hour) // so those members expire
	}
	if w.isKept(q) {
		w.ask(asker, q)
	}
}

// questionByDay returns one whose closed days are cached, and depend on a group.
func (w *world) questionByDay(group string) question {
	q := w.question(oneOf(w, seriesQuestion, seriesQuestion, retentionQuestion, frequencyQuestion, rollingQuestion, lifecycleQuestion))
	q.step, q.term = aggregator.Day, term{event: "*", last: modelKeep.Days / 2}
	q.filter = oneOf(w, filter{only: []string{group}}, filter{except: []string{group}})
	return q
}

func (w *world) bots() string { return fmt.Sprint("bot:", w.droppedBots) }

func (w *world) group() string {
	return oneOf(w, "staff", "staff", "plan:pro", "plan:pro", "plan:free", w.bots())
}

// join marks some users who are likely to be in the answers. It leaves out those who have left the group, as mark does the erased.
func (w *world) join(p *member, group string, when time.Time) {
	ids := testkit.Spaced(w.random.IntN(3)*8, oneOf(w, 3, 16, 120), oneOf(w, 5, 50, 1100))
	for range 8 {
		ids = append(ids, w.id())
	}
	ids = append(ids, w.someMarked[max(0, len(w.someMarked)-3):]...)
	ids = slices.DeleteFunc(ids, func(id string) bool { return w.left[[2]string{group, id}] })
	w.mark(p, aggregator.Marks{Event: group, At: when, IDs: ids})
}

// leave takes out some of a group's members, whose marks may still be pending anywhere.
func (w *world) leave(p *member, group string) {
	var ids []string
	w.eachMark(p, group, time.Time{}, testkit.Forever, func(mark testkit.Mark, _ bool) { ids = append(ids, mark.ID) })
	ids = slices.Compact(sorted(ids))
	w.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	ids = ids[:min(len(ids), 1+len(ids)/4, 40)]
	if len(ids) == 0 {
		return
	}
	w.t.Logf("%s takes %q out of %s", p.name, ids, group)
	testkit.Must(w.t, p.In(group).Forget(ctx, ids...))
	w.ns.Model.Erase(group, ids...)
	for _, writer := range w.writers {
		writer.pending.Erase(group, ids...)
	}
	for _, id := range ids {
		w.left[[2]string{group, id}] = true
	}
}

// dropBots drops a group. Later bots get another name, since a mark soon after a drop may or may not count.
func (w *world) dropBots(p *member) {
	w.t.Logf("%s drops %s", p.name, w.bots())
	testkit.Must(w.t, p.DropEvent(ctx, w.bots()))
	w.ns.Model.Drop(w.bots())
	for _, writer := range w.writers {
		writer.pending.Drop(w.bots())
	}
	w.droppedBots++
}
