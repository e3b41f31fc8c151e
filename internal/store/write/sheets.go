package write

import (
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// A page with few users gets no keys of its own: its users go into the journal alone, and a fold takes them
// to sheets. A busy page is written to its own keys, with a change in the journal that tells readers of it.

const (
	// Past so many users, listing them costs Redis more than readers save.
	// A closed bucket's page is seldom in any reader's cache.
	mostListed, mostListedLate = 16_000, bitpage.BusyUsers
	// The default event's page of an open minute is plain, busy or not, while that takes fewer than these bytes.
	cheapDefaultPlainBytes = 8 << 10
	// mostBusyPages bounds the memory of which pages are busy.
	mostBusyPages = 200_000
)

// pageOnDay names an event's page on one day, as the busy lists do.
type pageOnDay struct {
	lane   bitpage.Lane
	member string
}

func busyKey(event string, page bitpage.Page, day calendar.Bucket) pageOnDay {
	return pageOnDay{page.Lane, store.Ref{Event: event, Page: page, Bucket: day}.Member()}
}

// chooseSheets picks the page writes that get no keys of their own.
func (w *Writer) chooseSheets(pageWrites []*pageWrite, now time.Time) {
	byDay := map[pageOnDay][]*pageWrite{}
	for _, p := range pageWrites {
		if p.err == nil {
			day := busyKey(p.entry.Event, p.page, p.buckets[calendar.Day])
			byDay[day] = append(byDay[day], p)
		}
	}
	for day, pageWrites := range byDay {
		if !w.busy[day] && bitpage.UnionSize(offsetsOf(pageWrites)) >= bitpage.BusyUsers {
			w.busy[day] = true
		}
		isBusy := w.busy[day]
		for _, p := range pageWrites {
			isCheap := p.entry.Event == ident.DefaultEvent && !p.entry.Dated &&
				p.offsets.Maximum()/8 < cheapDefaultPlainBytes &&
				now.Before(p.buckets[calendar.Minute].ClosesAt())
			p.inSheets = !isBusy && !isCheap
			if p.inSheets && w.growth.add(day, p.offsets, now) {
				w.busy[day] = true
			}
		}
	}
}

func offsetsOf(pageWrites []*pageWrite) bitpage.Parts {
	parts := make(bitpage.Parts, len(pageWrites))
	for i, p := range pageWrites {
		parts[i] = p.offsets
	}
	return parts
}

// journalWrites returns a write for each lane's users who go into sheets, or a few if they are many.
func journalWrites(pageWrites []*pageWrite) (writes []*bucketWrite) {
	var byLane [bitpage.Lanes][]*pageWrite
	for _, p := range pageWrites {
		if p.err == nil && p.inSheets {
			byLane[p.page.Lane] = append(byLane[p.page.Lane], p)
		}
	}
	for lane, pageWrites := range byLane {
		changes := make([]journal.Change, len(pageWrites))
		for i, p := range pageWrites {
			changes[i] = journal.Change{
				Event: p.entry.Event, Page: p.page, Minute: p.minute, Tiers: p.tiers,
				Users: bitpage.OffsetsOf(p.offsets), Unfolded: true,
			}
		}
		for body, count := range journal.Bodies(changes, redisrun.ScriptBytes/2) {
			writes = append(writes, &bucketWrite{
				at: store.Location{Lane: bitpage.Lane(lane)}, pageWrites: pageWrites[:count], unfolded: body,
			})
			pageWrites = pageWrites[count:]
		}
	}
	return writes
}

// changeOf describes writes that have the same users, the coarsest first.
func changeOf(writes []*bucketWrite) []byte {
	finest := writes[len(writes)-1]
	change := journal.Change{Event: finest.ref.Event, Page: finest.ref.Page, Minute: finest.ref.Bucket.Start}
	for _, b := range writes {
		change.Tiers |= journal.TierSet(b.ref.Bucket.Tier)
	}
	users := finest.users.GetCardinality()
	if users <= mostListedLate || (users <= mostListed && !finest.closed) {
		change.Users = bitpage.OffsetsOf(finest.users)
	}
	return change.AppendTo(nil)
}

// learnBusy takes in what a lane's busy list has gained.
func (w *Writer) learnBusy(lane bitpage.Lane, report store.LaneReport) {
	if len(w.busy) > mostBusyPages {
		clear(w.busy)
		for lane := range w.lanes {
			w.lanes[lane].busyRead = 0
		}
		return
	}
	for _, member := range report.Busy {
		w.busy[pageOnDay{lane, member}] = true
	}
	w.lanes[lane].busyRead = report.BusyRead
}
