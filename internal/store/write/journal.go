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

// What a process writes: small pages as unfolded changes alone,
// and busy pages to their own keys, with a change that tells readers of it.

const (
	// Past so many users, listing them costs Redis more than readers save.
	// A closed bucket's page is seldom in any reader's cache.
	mostListed, mostListedLate = 16_000, bitpage.BusyUsers
	// The default event's page of an open minute is plain, busy or not, while that takes fewer than these bytes.
	cheapDefaultPlainBytes = 8 << 10
	// mostBusyPages bounds the memory of which pages are busy.
	mostBusyPages = 200_000
)

// dayOf names a piece's page on its day, as the busy lists do.
type dayOf struct {
	lane   bitpage.Lane
	member string
}

func busyKey(event string, page bitpage.Page, day calendar.Bucket) dayOf {
	return dayOf{page.Lane, store.Ref{Event: event, Page: page, Bucket: day}.Member()}
}

// chooseSheets picks the pieces that get no keys of their own.
func (w *Writer) chooseSheets(pieces []*pageWrite, now time.Time) {
	byDay := map[dayOf][]*pageWrite{}
	for _, p := range pieces {
		if p.err == nil {
			day := busyKey(p.entry.Event, p.page, p.buckets[calendar.Day])
			byDay[day] = append(byDay[day], p)
		}
	}
	for day, pieces := range byDay {
		if !w.busy[day] && bitpage.UnionSize(offsetsOf(pieces)) >= bitpage.BusyUsers {
			w.busy[day] = true
		}
		for _, p := range pieces {
			isCheap := p.entry.Event == ident.DefaultEvent && p.offsets.Maximum()/8 < cheapDefaultPlainBytes && now.Before(p.buckets[calendar.Minute].ClosesAt())
			p.inSheets = !w.busy[day] && !isCheap
		}
	}
}

func offsetsOf(pieces []*pageWrite) bitpage.Parts {
	parts := make(bitpage.Parts, len(pieces))
	for i, p := range pieces {
		parts[i] = p.offsets
	}
	return parts
}

// unfoldedTargets returns a target for each lane's pieces that go into sheets, or a few if they are many.
func unfoldedTargets(pieces []*pageWrite) (targets []*target) {
	var byLane [bitpage.Lanes][]*pageWrite
	for _, p := range pieces {
		if p.err == nil && p.inSheets {
			byLane[p.page.Lane] = append(byLane[p.page.Lane], p)
		}
	}
	for lane, pieces := range byLane {
		changes := make([]journal.Change, len(pieces))
		for i, p := range pieces {
			changes[i] = journal.Change{
				Event: p.entry.Event, Page: p.page, Minute: p.entry.Minute, Tiers: p.tiers, Users: bitpage.OffsetsOf(p.offsets), Unfolded: true,
			}
		}
		for body, count := range journal.Bodies(changes, redisrun.ScriptBytes/2) {
			targets = append(targets, &target{at: store.Location{Lane: bitpage.Lane(lane)}, pieces: pieces[:count], unfolded: body})
			pieces = pieces[count:]
		}
	}
	return targets
}

// changeOf describes the writing of targets that have the same users, the coarsest first.
func changeOf(targets []*target) []byte {
	finest := targets[len(targets)-1]
	change := journal.Change{Event: finest.Event, Page: finest.Page, Minute: finest.Bucket.Start}
	for _, t := range targets {
		change.Tiers |= journal.TierSet(t.Bucket.Tier)
	}
	if users := finest.users.GetCardinality(); users <= mostListedLate || (users <= mostListed && !finest.closed) {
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
		w.busy[dayOf{lane, member}] = true
	}
	w.lanes[lane].busyRead = report.BusyRead
}
