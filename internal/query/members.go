package query

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
)

// Members is the users that a term had at its last poll. The zero value is
// nobody. Only one poll at a time may use it.
type Members struct {
	// ByEvent keeps the users of each event apart. It is for a pattern alone, and must not change.
	ByEvent bool

	// all has the users, or else events has those of each event with any.
	all    eventMembers
	events map[string]*eventMembers
	users  int
	// lanes is those in which the members have had users since they last had none.
	lanes bitpage.LaneSet

	// These two are nil before the first poll. All the members of one poll share them.
	stored   *storedState
	position *sheetsPosition
}

// storedState is what a poll has seen of Redis as a whole.
type storedState struct {
	// versions are those of the dictionary in which the ordinals mean the members' names.
	versions store.LatestVersions
	// losses is the reader's count of the times that Redis may have lost writes.
	losses uint64
}

// eventMembers is the users of one event, or of a union.
type eventMembers struct {
	pages userPages
	// names has the users' names, since the dictionary cannot say who has left once they are erased.
	names map[bitpage.Bit]string
	// start is that of the window in which the users were found.
	start int64
	// afterSlide is nil unless the window was about to slide.
	afterSlide *slidUsers
}

// slidUsers is those who stay when a window has slid to a new start.
type slidUsers struct {
	start int64
	pages userPages
}

// staying returns the users who must still be there in a window with that start.
// Those who are not show a loss that no cache or journal need have noticed.
func (m *eventMembers) staying(start int64) userPages {
	switch {
	case start == m.start:
		return m.pages
	case m.afterSlide != nil && start == m.afterSlide.start:
		return m.afterSlide.pages
	default:
		return nil
	}
}

// IDs is some users.
type IDs struct {
	Small []uint32
	Names []string
}

// Len returns the number of users.
func (i IDs) Len() int { return len(i.Small) + len(i.Names) }

// All yields the users as text.
func (i IDs) All() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, small := range i.Small {
			if !yield(strconv.FormatUint(uint64(small), 10)) {
				return
			}
		}
		slices.Values(i.Names)(yield)
	}
}

// add passes over a user whose name was erased before it could be read.
func (i *IDs) add(bit bitpage.Bit, names map[bitpage.Bit]string) {
	if !bit.Page.Lane.HoldsNames() {
		i.Small = append(i.Small, bit.Page.Base()+bit.Offset)
	} else if name := names[bit]; name != "" {
		i.Names = append(i.Names, name)
	}
}

// Delta is how some members have changed. Apply Removed first: a name is in both
// lists when only its place has changed.
type Delta struct {
	// Event is "" unless the members are by event.
	Event          string
	Removed, Added IDs
	// Unexpired is those of Removed who are known to have had a minute that is still in the window.
	Unexpired IDs
}

// Erasures returns who has been erased since a time.
func (e *Engine) Erasures(ctx context.Context, since time.Time) (store.Erasures, error) {
	return e.store.ErasuresSince(ctx, since)
}

// pinnedDictionaries returns those that the members' ordinals come from,
// so that the reading fails as stale if Redis has lost any of them.
func (p *poll) pinnedDictionaries() []store.Dictionary {
	if !p.trustOrdinals {
		return nil
	}
	var pinned []store.Dictionary
	var last *storedState
	seen := map[store.LatestVersions]bool{{}: true}
	for i := range p.questions {
		members := p.questions[i].Members
		if members == nil || members.stored == nil || members.stored == last {
			continue
		}
		last = members.stored
		if !seen[last.versions] {
			seen[last.versions] = true
			pinned = append(pinned, last.versions.Dictionary())
		}
	}
	return pinned
}

// membersUpdate is what the users of one event or union are to become, and how that differs from what they are.
type membersUpdate struct {
	question int
	event    string // as in Delta
	next     eventMembers
	// grown is by how many users.
	grown          int
	added, removed []bitpage.Bit
}

// updateMembers changes either all the members that have room, or none.
func (p *poll) updateMembers(ctx context.Context) error {
	var updates []membersUpdate
	var updated []int         // the questions
	var lanes bitpage.LaneSet // in which the members have had users
	for i := range p.questions {
		members := p.questions[i].Members
		if members == nil || p.answers[i].Err != nil {
			continue
		}
		own := p.planUpdates(i)
		if !p.takeRoom(i, own) {
			continue
		}
		for j := range own {
			p.compare(&own[j])
		}
		updates = append(updates, own...)
		updated = append(updated, i)
		lanes |= members.lanes
	}
	if len(updated) == 0 {
		return nil
	}
	losses, err := p.reading.stored.Rollbacks(ctx, lanes)
	if err != nil {
		return err
	}
	names, err := p.namesOfAdded(ctx, updates)
	if err != nil {
		return err
	}

	// Nothing can fail from here on.
	stored := &storedState{versions: p.reading.dictionary.LatestVersions(), losses: losses}
	for _, i := range updated {
		members := p.questions[i].Members
		p.answers[i].LostWrites = members.users > 0 && members.stored.losses != losses
		members.stored = stored
		members.position = p.plans[i].counter.users.reached
	}
	for i := range updates {
		update := &updates[i]
		delta := p.questions[update.question].Members.apply(update, names)
		if delta.Added.Len()+delta.Removed.Len() > 0 {
			answer := &p.answers[update.question]
			answer.Deltas = append(answer.Deltas, delta)
		}
	}
	return nil
}

// of returns an event's members, who may be nobody.
func (m *Members) of(event string) eventMembers {
	if !m.ByEvent {
		return m.all
	}
	if members := m.events[event]; members != nil {
		return *members
	}
	return eventMembers{}
}

// planUpdates returns an update for each event of a question that may have changed. It leaves them to be compared.
func (p *poll) planUpdates(i int) (updates []membersUpdate) {
	selector, members, plan := p.questions[i].Event, p.questions[i].Members, p.plans[i]
	finder := plan.counter.users
	add := func(event, selector string) {
		next := eventMembers{pages: finder.found[selector], start: plan.counter.cover.Start}
		if plan.afterSlide != nil {
			next.afterSlide = &slidUsers{start: plan.afterSlide.cover.Start, pages: plan.afterSlide.users.found[selector]}
		}
		grown := next.pages.len() - members.of(event).pages.len()
		updates = append(updates, membersUpdate{question: i, event: event, next: next, grown: grown})
	}
	if !members.ByEvent {
		if _, wasRead := finder.found[selector]; wasRead {
			add("", selector)
		}
		return updates
	}

	pattern := finder.patterns[selector]
	for _, event := range pattern.events {
		add(event, event)
	}
	if pattern.isWhole {
		for event := range members.events {
			if _, hasUsers := finder.found[event]; !hasUsers {
				add(event, event)
			}
		}
	}
	return updates
}

// takeRoom counts the users that a question's members will have, and fails the question if there is no room for them.
func (p *poll) takeRoom(i int, updates []membersUpdate) bool {
	users := p.questions[i].Members.users
	for j := range updates {
		users += updates[j].grown
	}
	if users > p.room {
		p.answers[i] = PollResult{Err: NoRoom(p.questions[i].Event, users, p.room)}
		return false
	}
	p.room -= users
	p.answers[i].Users = users
	return true
}

// NoRoom is the error for a view whose users do not fit beside those of the others.
func NoRoom(selector string, users, room int) error {
	return fault.New(fault.ErrLimitExceeded,
		"a live view of %q would hold %d users, and this process has room for %d more: "+
			"use a shorter window or fewer events, or stop other views", selector, users, room)
}

func (p *poll) compare(update *membersUpdate) {
	before := p.questions[update.question].Members.of(update.event).pages
	update.added = p.without(update.next.pages, before)
	update.removed = p.without(before, update.next.pages)
}

// without returns the users that the others lack. In a page whose offsets may have changed their meaning, that is all.
func (p *poll) without(pages, others userPages) (rest []bitpage.Bit) {
	for _, users := range pages {
		var same pageUsers
		if users.page != unassignedPage && (p.trustOrdinals || !users.page.Lane.HoldsNames()) {
			same = others.in(users.page)
		}
		rest = users.appendWithout(rest, same)
	}
	return rest
}

// namesOfAdded asks the dictionary once for all the updates.
func (p *poll) namesOfAdded(ctx context.Context, updates []membersUpdate) (map[bitpage.Bit]string, error) {
	added := bitpage.Pages{}
	for i := range updates {
		for _, bit := range updates[i].added {
			if bit.Page.Lane.HoldsNames() {
				added.Add(bit)
			}
		}
	}
	names := make(map[bitpage.Bit]string, countUsers(added))
	directory := p.reading.directory()
	for user, err := range directory.users(ctx, added, idsAtOnce) {
		if err != nil {
			return nil, err
		}
		// A member may stay for long, and must not hold on to the names that came with theirs.
		names[user.bit] = strings.Clone(user.id)
	}
	return names, nil
}

// apply makes an update, for which it is given the names of the added users.
func (m *Members) apply(update *membersUpdate, addedNames map[bitpage.Bit]string) Delta {
	delta := Delta{Event: update.event}
	before, next := m.of(update.event), update.next
	names := before.names
	staying := before.staying(next.start)
	for _, bit := range update.removed {
		if staying.in(bit.Page).has(bit.Offset) {
			delta.Unexpired.add(bit, names)
		}
		delta.Removed.add(bit, names)
		delete(names, bit)
	}
	if len(names) == 0 {
		names = nil // a map keeps its room
	}
	for _, bit := range update.added {
		delta.Added.add(bit, addedNames)
		if name := addedNames[bit]; name != "" {
			if names == nil {
				names = map[bitpage.Bit]string{}
			}
			names[bit] = name
		}
	}
	next.names = names
	m.set(update.event, next)

	m.users += update.grown
	if m.users == 0 {
		m.lanes = 0
	}
	for _, users := range next.pages {
		if users.page != unassignedPage {
			m.lanes |= users.page.Lane.Set()
		}
	}
	return delta
}

func (m *Members) set(event string, members eventMembers) {
	switch {
	case !m.ByEvent:
		m.all = members
	case len(members.pages) == 0:
		delete(m.events, event)
	case m.events == nil:
		m.events = map[string]*eventMembers{event: new(members)}
	default:
		m.events[event] = new(members)
	}
}
