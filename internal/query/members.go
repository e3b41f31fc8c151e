package query

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
)

// Members is the users that a term had at its last poll. The zero value is
// nobody. Only one poll at a time may use it.
type Members struct {
	pages bitpage.Pages
	// names has the users' names, since the dictionary cannot say who has left once they are erased.
	names namesByPage
	// versions are those of the dictionary in which the ordinals mean those names.
	versions store.LatestVersions
	// losses is the reader's count of the times that Redis may have lost writes, as of the last poll.
	losses uint64
	// staying has, by the start of the window, the users who must still be there while it starts at that time.
	// Those who are not show a loss that no cache or journal need have noticed.
	staying map[int64]bitpage.Pages
}

// namesByPage has names by page and offset.
type namesByPage map[bitpage.Page]map[uint32]string

// IDs is some users.
type IDs struct {
	Small []uint32
	Names []string
}

// Len returns the number of users.
func (i IDs) Len() int { return len(i.Small) + len(i.Names) }

// add passes over a user whose name was erased before it could be read.
func (i *IDs) add(page bitpage.Page, offset uint32, names map[uint32]string) {
	if !page.Lane.HoldsNames() {
		i.Small = append(i.Small, page.Base()+offset)
	} else if name := names[offset]; name != "" {
		i.Names = append(i.Names, name)
	}
}

// Delta is how some members have changed. Apply Removed first: a name is in both
// lists when only its place has changed.
type Delta struct {
	Removed, Added IDs
	// Unexpired is those of Removed who are known to have had a minute that is still in the window.
	Unexpired IDs
	// LostWrites is set if Redis may have lost marks since the last poll, which their processes will send again.
	LostWrites bool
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
	seen := map[store.LatestVersions]bool{{}: true}
	for _, question := range p.questions {
		if members := question.Members; members != nil && !seen[members.versions] {
			seen[members.versions] = true
			pinned = append(pinned, members.versions.Dictionary())
		}
	}
	return pinned
}

// membersUpdate is the users that some members are to become, and how those differ, page by page.
type membersUpdate struct {
	members *Members
	delta   *Delta // in the answer

	next, added, removed bitpage.Pages
	unexpired            bitpage.Pages // may hold users who are not removed
	nextStaying          map[int64]bitpage.Pages
}

// updateMembers changes either all the members that have room, or none.
func (p *poll) updateMembers(ctx context.Context) error {
	updates := p.planUpdates()
	if len(updates) == 0 {
		return nil
	}
	var lanes bitpage.LaneSet // in which the members have had users
	for _, update := range updates {
		for page := range update.members.pages {
			if page != unassignedPage {
				lanes |= page.Lane.Set()
			}
		}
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
	for _, update := range updates {
		members := update.members
		update.delta.LostWrites = len(members.pages) > 0 && members.losses != losses
		update.remove()
		update.add(names)
		members.pages = update.next
		members.staying = update.nextStaying
		members.versions = p.reading.dictionary.LatestVersions()
		members.losses = losses
	}
	return nil
}

// planUpdates compares the members of each question with its users, and fails the questions for which there is no room.
func (p *poll) planUpdates() (updates []membersUpdate) {
	for i, question := range p.questions {
		answer := &p.answers[i]
		members := question.Members
		if members == nil || answer.Err != nil {
			continue
		}
		if answer.Users > p.room {
			*answer = PollResult{Err: fault.New(fault.ErrLimitExceeded,
				"a live view of %q would hold %d users, and this process has room for %d more: "+
					"use a shorter window, or stop other views", question.Event, answer.Users, p.room)}
			continue
		}
		p.room -= answer.Users

		next := p.counters[i].users[question.Event]
		start := p.counters[i].cover.Start
		update := membersUpdate{
			members:     members,
			delta:       &answer.Delta,
			next:        next,
			added:       p.without(next, members.pages),
			removed:     p.without(members.pages, next),
			unexpired:   members.staying[start],
			nextStaying: map[int64]bitpage.Pages{start: next},
		}
		if counter := p.afterSlide[members]; counter != nil {
			update.nextStaying[counter.cover.Start] = counter.users[question.Event]
		}
		updates = append(updates, update)
	}
	return updates
}

// without returns the users that the others lack. In a page whose offsets may have changed their meaning, that is all.
func (p *poll) without(users, others bitpage.Pages) bitpage.Pages {
	rest := bitpage.Pages{}
	for page, offsets := range users {
		isComparable := page != unassignedPage && (p.trustOrdinals || !page.Lane.HoldsNames())
		switch {
		case !isComparable || others[page] == nil:
			rest[page] = offsets
		case others[page] != offsets: // the cache gives the same bitmap for a page that has not changed
			rest[page] = roaring.AndNot(offsets, others[page])
		}
	}
	return rest
}

// namesOfAdded asks the dictionary once for all the updates.
func (p *poll) namesOfAdded(ctx context.Context, updates []membersUpdate) (namesByPage, error) {
	added := map[bitpage.Page]bitpage.Parts{}
	for _, update := range updates {
		for page, offsets := range update.added {
			if page.Lane.HoldsNames() {
				added[page] = append(added[page], offsets)
			}
		}
	}
	names := namesByPage{}
	users := bitpage.Pages{}
	for page, parts := range added {
		names[page] = map[uint32]string{}
		users[page] = bitpage.Union(parts)
	}
	directory := p.reading.directory()
	for user, err := range directory.users(ctx, users, idsAtOnce) {
		if err != nil {
			return nil, err
		}
		// A member may stay for long, and must not hold on to the names that came with theirs.
		names[user.bit.Page][user.bit.Offset] = strings.Clone(user.id)
	}
	return names, nil
}

// remove puts the users who have left into the delta, and forgets their names.
func (u membersUpdate) remove() {
	for page, offsets := range u.removed {
		names := u.members.names[page] // nil for a page of small IDs
		unexpired := u.unexpired[page]
		for offset := range roaring.Values(offsets) {
			if unexpired != nil && unexpired.Contains(offset) {
				u.delta.Unexpired.add(page, offset, names)
			}
			u.delta.Removed.add(page, offset, names)
			delete(names, offset)
		}
	}
	maps.DeleteFunc(u.members.names, func(_ bitpage.Page, names map[uint32]string) bool { return len(names) == 0 })
}

// add puts the users who have come into the delta, and keeps their names.
func (u membersUpdate) add(names namesByPage) {
	if u.members.names == nil {
		u.members.names = namesByPage{}
	}
	kept := u.members.names
	for page, offsets := range u.added {
		if page.Lane.HoldsNames() && kept[page] == nil {
			kept[page] = map[uint32]string{}
		}
		found := names[page]
		for offset := range roaring.Values(offsets) {
			u.delta.Added.add(page, offset, found)
			if name := found[offset]; name != "" {
				kept[page][offset] = name
			}
		}
	}
}
