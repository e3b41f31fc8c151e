package query

import (
	"context"
	"maps"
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
	// names is kept by offset, since the dictionary no longer has one that is erased.
	names    map[bitpage.Page]map[uint32]string
	horizons store.LatestVersions // under which the ordinals mean those names
	setbacks uint64
	// staying has the users who must still be there while the window starts at a time.
	// Those who are not show a loss that no cache or journal need have noticed.
	staying map[int64]bitpage.Pages
}

// IDs is some users.
type IDs struct {
	Small []uint32
	Names []string
}

// Len returns the number of users.
func (i IDs) Len() int { return len(i.Small) + len(i.Names) }

// Delta is how a roster has changed. Apply Removed first: a name is in both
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

func (p *poll) pinnedDictionaries() (pinned []store.Dictionary) {
	seen := map[store.LatestVersions]bool{{}: true}
	for _, task := range p.tasks {
		if task.Members != nil && p.trustOrdinals && !seen[task.Members.horizons] {
			seen[task.Members.horizons], pinned = true, append(pinned, task.Members.horizons.Dictionary())
		}
	}
	return pinned
}

// membersUpdate is a roster's next users, and how they differ, page by page.
type membersUpdate struct {
	*Members
	outcome              *Answer
	next, added, removed bitpage.Pages
	unexpired            bitpage.Pages // may hold users who are not removed
	nextStaying          map[int64]bitpage.Pages
}

// updateRosters changes either all the rosters that have room, or none.
func (p *poll) updateRosters(ctx context.Context) error {
	changes, lanes := p.compareRosters()
	if len(changes) == 0 {
		return nil
	}
	setbacks, err := p.view.Setbacks(ctx, lanes)
	if err != nil {
		return err
	}
	names, err := p.namesOfAdded(ctx, changes)
	if err != nil {
		return err
	}
	for _, c := range changes {
		c.outcome.Delta.LostWrites = len(c.pages) > 0 && c.setbacks != setbacks
		c.apply(names)
		c.horizons, c.setbacks = p.dictionary.LatestVersions(), setbacks
	}
	return nil
}

// compareRosters also returns the lanes in which the rosters have had users.
func (p *poll) compareRosters() (changes []membersUpdate, lanes bitpage.LaneSet) {
	for i, task := range p.tasks {
		outcome := &p.outcomes[i]
		if task.Members == nil || outcome.Err != nil {
			continue
		}
		if outcome.Users > p.room {
			*outcome = Answer{Err: fault.New(fault.ErrLimitExceeded,
				"a live view of %q would hold %d users, and this process has room for %d more: use a shorter window, or stop other views", task.Event, outcome.Users, p.room)}
			continue
		}
		p.room -= outcome.Users
		c := membersUpdate{Members: task.Members, outcome: outcome, next: p.censuses[i].wanted[task.Event].pages}
		c.added, c.removed = p.without(c.next, c.pages), p.without(c.pages, c.next)
		start := p.censuses[i].cover.Start
		c.unexpired, c.nextStaying = c.staying[start], map[int64]bitpage.Pages{start: c.next}
		if slid := p.slid[task.Members]; slid != nil {
			c.nextStaying[slid.cover.Start] = slid.wanted[task.Event].pages
		}
		for page := range c.pages {
			if page != unassignedPage {
				lanes |= page.Lane.Set()
			}
		}
		changes = append(changes, c)
	}
	return changes, lanes
}

// without returns the users that the others lack. Where offsets may have changed their meaning, that is all.
func (p *poll) without(users, others bitpage.Pages) bitpage.Pages {
	rest := bitpage.Pages{}
	for page, offsets := range users {
		switch isComparable := page != unassignedPage && (p.trustOrdinals || !page.Lane.HoldsNames()); {
		case !isComparable || others[page] == nil:
			rest[page] = offsets
		case others[page] != offsets:
			rest[page] = roaring.AndNot(offsets, others[page])
		}
	}
	return rest
}

// namesOfAdded asks the dictionary once for all the rosters.
func (p *poll) namesOfAdded(ctx context.Context, changes []membersUpdate) (map[bitpage.Page]map[uint32]string, error) {
	added := map[bitpage.Page]bitpage.Parts{}
	for _, c := range changes {
		for page, offsets := range c.added {
			if page.Lane.HoldsNames() {
				added[page] = append(added[page], offsets)
			}
		}
	}
	names, directory := map[bitpage.Page]map[uint32]string{}, p.directory()
	for page, parts := range added {
		names[page] = map[uint32]string{}
		for member, err := range directory.members(ctx, page, bitpage.Union(parts), 0, membersPerTrip) {
			if err != nil {
				return nil, err
			}
			names[page][member.offset] = member.id
		}
	}
	return names, nil
}

func (c membersUpdate) apply(names map[bitpage.Page]map[uint32]string) {
	delta := &c.outcome.Delta
	if c.names == nil {
		c.names = map[bitpage.Page]map[uint32]string{}
	}
	for page, offsets := range c.removed {
		unexpired := c.unexpired[page]
		for offset := range roaring.Values(offsets) {
			if unexpired != nil && unexpired.Contains(offset) {
				delta.Unexpired.add(page, offset, c.names[page])
			}
			if delta.Removed.add(page, offset, c.names[page]); page.Lane.HoldsNames() {
				delete(c.names[page], offset)
			}
		}
	}
	maps.DeleteFunc(c.names, func(_ bitpage.Page, names map[uint32]string) bool { return len(names) == 0 })
	for page, offsets := range c.added {
		if page.Lane.HoldsNames() && c.names[page] == nil {
			c.names[page] = map[uint32]string{}
		}
		for offset := range roaring.Values(offsets) {
			if delta.Added.add(page, offset, names[page]); names[page][offset] != "" {
				c.names[page][offset] = names[page][offset]
			}
		}
	}
	c.pages, c.staying = c.next, c.nextStaying
}

// add passes over a user whose name was erased before it could be read.
func (i *IDs) add(page bitpage.Page, offset uint32, names map[uint32]string) {
	if !page.Lane.HoldsNames() {
		i.Small = append(i.Small, page.Base()+offset)
	} else if name := names[offset]; name != "" {
		i.Names = append(i.Names, name)
	}
}
