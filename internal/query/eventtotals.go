package query

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store/read"
)

// pageCounts is how many users one page of a step has, in all and in each event. It never changes once it is counted.
//
// It knows events by their index in a list that many pages share, since adding up
// thousands of counts by name would take ten times as long as the rest of a warm answer.
type pageCounts struct {
	// serial tells these counts from all others.
	serial uint64
	users  int
	events []string
	each   []eventCount
	// sum is nil but in the first page of a step.
	sum *sumOfPages
}

var lastSerial atomic.Uint64

// sumOfPages is the total of the pages' counts that have some serials.
type sumOfPages struct {
	serials []uint64
	total   StepCounts
}

type eventCount struct{ event, users uint32 }

// bytes leaves out the list of events, which is most often the registry cache's own.
func (p *pageCounts) bytes() int {
	const ownBytes, mapEntryBytes = 80, 64
	bytes := ownBytes + 8*cap(p.each)
	if p.sum != nil {
		bytes += ownBytes + 8*len(p.sum.serials) + mapEntryBytes*len(p.sum.total.Each)
	}
	return bytes
}

// eventTotals adds up the counts of pages, by step and by event.
type eventTotals struct {
	// events only grows. indexes has the index of each, once any is needed.
	events  []string
	indexes map[string]uint32
	// otherLists has, by its first element, the index here of each event of a list that earlier queries have made.
	otherLists map[*string][]uint32

	// users has a total for each step, and each has one for each step and event.
	users []int
	each  [][]uint32
	// sums takes their place for the steps that were added whole.
	sums []*sumOfPages

	// union and one have the users of a page, and of one event in it, while that is counted.
	union, one dense
}

// newEventTotals is given the events that are known so far, and does not change them.
func newEventTotals(events []string, steps int) *eventTotals {
	return &eventTotals{
		events:     slices.Clip(events),
		otherLists: map[*string][]uint32{},
		users:      make([]int, steps),
		each:       make([][]uint32, steps),
		sums:       make([]*sumOfPages, steps),
	}
}

// indexOf adds the event to the list if it is new.
func (t *eventTotals) indexOf(event string) uint32 {
	if t.indexes == nil {
		t.indexes = make(map[string]uint32, len(t.events))
		for i, known := range t.events {
			t.indexes[known] = uint32(i)
		}
	}
	index, isKnown := t.indexes[event]
	if !isKnown {
		index = uint32(len(t.events))
		event = strings.Clone(event) // or else it would keep the other names of its page in memory
		t.indexes[event] = index
		t.events = append(t.events, event)
	}
	return index
}

// indexesOf returns the index of each event of a list, which must have some.
func (t *eventTotals) indexesOf(events []string) []uint32 {
	indexes := t.otherLists[&events[0]]
	for i := len(indexes); i < len(events); i++ {
		if i < len(t.events) && t.events[i] == events[i] {
			indexes = append(indexes, uint32(i))
		} else {
			indexes = append(indexes, t.indexOf(events[i]))
		}
	}
	t.otherLists[&events[0]] = indexes
	return indexes
}

// add adds a page's counts to a step's totals.
func (t *eventTotals) add(step int, page *pageCounts) {
	if len(page.each) == 0 {
		return
	}
	indexes := t.indexesOf(page.events)
	t.each[step] = append(t.each[step], make([]uint32, len(t.events)-len(t.each[step]))...)
	totals := t.each[step]
	for _, count := range page.each {
		totals[indexes[count.event]] += count.users
	}
	t.users[step] += page.users
}

// addWhole adds a step whose pages are all cached, unless they are few. It has the cache keep their
// sum with the first, since copying a map is far quicker than adding up the pages and filling it.
func (t *eventTotals) addWhole(step int, cached read.Results[*pageCounts], pages []bitpage.Page) (added bool) {
	const leastPages = 4 // the sum of fewer would take several times their memory
	if len(pages) < leastPages {
		return false
	}
	counts := make([]*pageCounts, len(pages))
	serials := make([]uint64, len(pages))
	for i, page := range pages {
		counts[i], _ = cached.Get(page)
		serials[i] = counts[i].serial
	}
	first := *counts[0]
	if first.sum != nil && slices.Equal(first.sum.serials, serials) {
		t.sums[step] = first.sum
		return true
	}
	for _, page := range counts {
		t.add(step, page)
	}
	first.sum = &sumOfPages{serials: serials, total: t.totalOf(step)}
	cached.Put(pages[0], new(first), first.bytes())
	t.sums[step] = first.sum
	return true
}

// byStep returns the totals, whose maps are the caller's own.
func (t *eventTotals) byStep() []StepCounts {
	steps := make([]StepCounts, len(t.users), len(t.users)+1) // with room for the running step
	for step, sum := range t.sums {
		if sum == nil {
			steps[step] = t.totalOf(step)
		} else {
			steps[step] = StepCounts{Users: sum.total.Users, Each: maps.Clone(sum.total.Each)}
		}
	}
	return steps
}

// totalOf returns what add has been given for a step.
func (t *eventTotals) totalOf(step int) StepCounts {
	withUsers := 0
	for _, users := range t.each[step] {
		if users > 0 {
			withUsers++
		}
	}
	each := make(map[string]int, withUsers)
	for i, users := range t.each[step] {
		if users > 0 {
			each[t.events[i]] = int(users)
		}
	}
	return StepCounts{Users: t.users[step], Each: each}
}

// countPage counts the users of one page of a step who pass a mask. An event may have some in sheets and some outside them.
func (t *eventTotals) countPage(inSheets read.UsersByEvent, outside map[string]bitpage.Parts, mask *Mask) *pageCounts {
	page := &pageCounts{serial: lastSerial.Add(1)}
	if len(inSheets)+len(outside) == 0 {
		return page
	}
	page.each = make([]eventCount, 0, len(inSheets)+len(outside))
	note := func(event string, users int) {
		if users > 0 {
			page.each = append(page.each, eventCount{event: t.indexOf(event), users: uint32(users)})
		}
	}
	t.union = zeroed(t.union, pageWords)
	for event, users := range inSheets {
		if outside[event] == nil {
			t.union.addFew(users)
			note(event, mask.CountFew(users))
		}
	}
	for event, parts := range outside {
		note(event, t.countOutside(bitpage.Union(parts), inSheets[event], mask))
	}
	page.users = mask.countDense(t.union)
	page.events = t.events
	return page
}

// countOutside counts an event's users outside sheets together with those in them, and adds them to the union.
func (t *eventTotals) countOutside(outside *roaring.Bitmap, inSheets bitpage.Offsets, mask *Mask) int {
	if outside.GetCardinality() < manyUsers {
		users := bitpage.OffsetsOf(outside).Or(inSheets)
		t.union.addFew(users)
		return mask.CountFew(users)
	}
	t.one.set(outside, pageWords)
	t.one.addFew(inSheets)
	t.union.add(t.one)
	return mask.countDense(t.one)
}
