package live

import (
	"iter"
	"maps"
	"slices"

	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/query"
)

// A view with a filter is a part of its base, which is the view of the same term without the filter. The base deals
// with marks, connections and faults. Whoever it announces is checked against the filter's groups afterwards
// (checker.go), and only then joins the filtered view. So there is no way in that goes round the filter.

// baseLink is what a view with a filter has beyond any other.
type baseLink struct {
	base    *View
	checker *checker

	// The base's lock guards the rest.
	// unchecked has, by event, the users who have joined or left the base or a group since the last check.
	unchecked map[string][]string
	// checksAll takes its place when it is not known who they are.
	checksAll bool
}

// startFiltering opens the base of a view with a filter, until that view is removed. The caller has the hub's lock.
func (h *Hub) startFiltering(v *View) {
	key := v.key()
	key.term.Filter = query.Filter{}
	base := h.findOrStartView(key)
	base.handles++
	c := h.holdChecker(v.term().Filter)
	v.link = &baseLink{base: base, checker: c, checksAll: true}

	base.mu.Lock()
	defer base.mu.Unlock()
	if base.hasEnded() {
		v.end(base.status.Load().err)
		return
	}
	base.filtered = append(base.filtered, v)
	c.add(v)
}

// stopFiltering undoes startFiltering. The caller has the hub's lock.
func (h *Hub) stopFiltering(v *View) {
	base := v.link.base
	base.mu.Lock()
	base.filtered = slices.DeleteFunc(base.filtered, func(other *View) bool { return other == v })
	v.link.unchecked = nil
	base.mu.Unlock()

	h.releaseChecker(v)
	h.release(base)
}

// tellFiltered has the filtered views of a base follow an update, which may have failed. The caller holds the lock.
func (v *View) tellFiltered(changes []eventChange) {
	for _, filtered := range v.filtered {
		for _, change := range changes {
			filtered.link.note(change.event, change.joined.All())
			filtered.link.note(change.event, change.left.All())
		}
		filtered.link.checker.markDue(filtered)
	}
}

// wakeFiltered starts the checks that tellFiltered has made due. It comes
// after a poll has updated all its views, so that they share one check.
func (v *View) wakeFiltered() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, filtered := range v.filtered {
		filtered.link.checker.wake()
	}
}

// note adds to the users who are to be checked. The caller holds the base's lock.
func (l *baseLink) note(event string, ids iter.Seq[string]) {
	if l.checksAll {
		return
	}
	if l.unchecked == nil {
		l.unchecked = map[string][]string{}
	}
	l.unchecked[event] = slices.AppendSeq(l.unchecked[event], ids)
}

// noteEverybody has the next check compare the whole view with its base.
func (l *baseLink) noteEverybody() {
	l.base.mu.Lock()
	defer l.base.mu.Unlock()
	l.checksAll = true
	l.unchecked = nil
}

// noteGroupChange has those of some users checked again whom the base has, and reports whether there may be any.
// It takes time for the users or for the base, whichever are fewer.
func (l *baseLink) noteGroupChange(ids []string) (needsCheck bool) {
	l.base.needIndex()
	l.base.mu.Lock()
	defer l.base.mu.Unlock()
	if len(ids) > l.base.announced {
		l.checksAll = l.checksAll || l.base.announced > 0
		return l.checksAll
	}
	for _, id := range ids {
		for _, event := range l.base.announcedIn(id) {
			l.note(event, slices.Values([]string{id}))
			needsCheck = true
		}
	}
	return needsCheck
}

// viewCheck is one check of a filtered view.
type viewCheck struct {
	view *View
	// status is that of the base when the check began.
	status *viewStatus
	// In each of the changes, Joined has users whom the base has, and Left has users whom it lacks.
	changes []connection.Change
}

// beginCheck takes the users who are to be checked. Updates of the base
// go on meanwhile, and whoever they concern is in the next check again.
func (v *View) beginCheck() viewCheck {
	l, base := v.link, v.link.base
	base.mu.Lock()
	check := viewCheck{view: v, status: base.currentStatus()}
	unchecked, checksAll := l.unchecked, l.checksAll
	l.unchecked = nil
	l.checksAll = check.status.err != nil
	base.mu.Unlock()

	switch {
	case check.status.err != nil:
	case checksAll:
		check.changes = v.compareWithBase()
	default:
		for event, ids := range unchecked {
			change := connection.Change{Event: event}
			isInBase := base.announcedTest(event)
			for _, id := range ids {
				if isInBase(id) {
					change.Joined = append(change.Joined, id)
				} else {
					change.Left = append(change.Left, id)
				}
			}
			check.changes = append(check.changes, change)
		}
	}
	return check
}

// compareWithBase returns the changes of a check of everybody whom a filtered view or its base has.
func (v *View) compareWithBase() []connection.Change {
	base := v.link.base
	byEvent := map[string]connection.Change{}
	base.eachAnnounced(func(event string, small []uint32, names []nameKey) {
		byEvent[event] = connection.Change{Event: event, Joined: slices.Collect(idsOf(small, names).All())}
	})
	v.eachAnnounced(func(event string, small []uint32, names []nameKey) {
		left := slices.DeleteFunc(slices.Collect(idsOf(small, names).All()), base.announcedTest(event))
		byEvent[event] = connection.Change{Event: event, Joined: byEvent[event].Joined, Left: left}
	})
	return slices.Collect(maps.Values(byEvent))
}

// finish applies what the filter says of each user whom the base has, in the
// order of the changes. It returns the rest of the answers, which are for other views.
func (c viewCheck) finish(passes []bool, status *viewStatus) (rest []bool) {
	v := c.view
	for i, change := range c.changes {
		isShown := v.announcedTest(change.Event)
		left := slices.DeleteFunc(change.Left, func(id string) bool { return !isShown(id) })
		joined := change.Joined[:0]
		for j, id := range change.Joined {
			switch wasShown := isShown(id); {
			case passes[j] && !wasShown:
				joined = append(joined, id)
			case !passes[j] && wasShown:
				left = append(left, id)
			}
		}
		passes = passes[len(change.Joined):]
		c.changes[i].Joined, c.changes[i].Left = joined, left
	}
	if err := v.push(c.changes, status); err != nil {
		v.end(err)
	}
	v.subscription.markReady()
	return passes
}
