package store

import (
	"context"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
)

// Erasures is who was erased from what, and when. The zero value is nobody.
type Erasures struct {
	// latest has, by event and user, a time on this machine's clock that is no earlier than the erase.
	// The event "" stands for all.
	latest map[string]map[userHash]time.Time
	lanes  bitpage.LaneSet // those that have erased users
}

// Note takes in a member of a lane's log, and passes over one that means nothing.
func (e *Erasures) Note(lane bitpage.Lane, member string, at time.Time) {
	var user userHash
	text, event, _ := strings.Cut(member, ":")
	if bytes, err := hex.DecodeString(text); err == nil && len(bytes) == len(user) {
		user = userHash(bytes)
		e.lanes |= lane.Set()
	} else if text != "" || event == "" {
		return
	}
	e.note(event, user, at)
}

func (e *Erasures) note(event string, user userHash, at time.Time) {
	if e.latest == nil {
		e.latest = map[string]map[userHash]time.Time{}
	}
	if e.latest[event] == nil {
		e.latest[event] = map[userHash]time.Time{}
	}
	if at.After(e.latest[event][user]) {
		e.latest[event][user] = at
	}
}

// Add takes in the erasures of a report.
func (e *Erasures) Add(report LaneReport) {
	for member, at := range report.erasures {
		e.Note(report.lane, member, at)
	}
}

// MovedTo returns the erasures that came before a time, as if they had been made at that time.
func (e *Erasures) MovedTo(later time.Time) Erasures {
	moved := Erasures{lanes: e.lanes}
	for event, users := range e.latest {
		for user, at := range users {
			if at.Before(later) {
				moved.note(event, user, later)
			}
		}
	}
	return moved
}

// Any reports whether anybody was erased.
func (e *Erasures) Any() bool { return len(e.latest) > 0 }

// Dropped returns the events that were dropped.
func (e *Erasures) Dropped() (events []string) {
	for event, users := range e.latest {
		if _, dropped := users[userHash{}]; dropped {
			events = append(events, event)
		}
	}
	return events
}

// Has reports whether the user was erased from an event that the selector
// selects, and possibly at or after a time.
func (e *Erasures) Has(selector, id string, since time.Time) bool {
	return e.HasByID(selector, id, since) || e.has(selector, userHash{}, since)
}

// HasByID is [Erasures.Has] without the drops.
func (e *Erasures) HasByID(selector, id string, since time.Time) bool {
	return e.has(selector, hashUser([]byte(id)), since)
}

func (e *Erasures) has(selector string, who userHash, since time.Time) bool {
	for event, users := range e.latest {
		if event != "" && !ident.Selects(selector, event) {
			continue
		}
		if at, erased := users[who]; erased && !at.Before(since) {
			return true
		}
	}
	return false
}

// Concerns reports whether anybody may have been erased from an event.
func (e *Erasures) Concerns(event string) bool { return e.latest[""] != nil || e.latest[event] != nil }

// Latest returns when a user was last erased from one event, also by an erase from all or a drop, or the zero time.
func (e *Erasures) Latest(event, id string) (latest time.Time) {
	user := hashUser([]byte(id))
	for _, at := range [...]time.Time{e.latest[""][user], e.latest[event][user], e.latest[event][userHash{}]} {
		if at.After(latest) {
			latest = at
		}
	}
	return latest
}

// Scrub returns the entries without the users who were erased after their marks
// were begun. It changes neither the slice nor its entries.
func (e *Erasures) Scrub(entries []buffer.Entry) []buffer.Entry {
	if !e.Any() {
		return entries
	}
	everywhere := e.identify(e.latest[""], entries)
	var scrubbed []buffer.Entry
	for _, entry := range entries {
		scoped := e.latest[entry.Event]
		original := entry.Users
		if at, dropped := scoped[userHash{}]; dropped {
			entry = entry.After(at)
		}
		entry = entry.With(everywhere.without(entry))
		entry = entry.With(e.identify(scoped, []buffer.Entry{entry}).without(entry))
		if entry.Users == original || entry.Users.Len() > 0 {
			scrubbed = append(scrubbed, entry)
		}
	}
	return scrubbed
}

// identified is erased users by their IDs, and when each was erased.
type identified struct {
	small *roaring.Bitmap
	at    map[string]time.Time
}

// identify finds which IDs among the entries some hashes stand for.
func (e *Erasures) identify(hashes map[userHash]time.Time, entries []buffer.Entry) (erased identified) {
	if len(hashes) == 0 || e.lanes == 0 {
		return erased
	}
	erased = identified{roaring.New(), map[string]time.Time{}}
	// check notes the ID if it was erased, and reports whether it was.
	check := func(id []byte) bool {
		at, found := hashes[hashUser(id)]
		if found {
			erased.at[string(id)] = at
		}
		return found
	}
	smalls := make([]*roaring.Bitmap, len(entries))
	for i, entry := range entries {
		smalls[i] = &entry.Users.Small
		for name := range entry.Users.Names {
			if e.lanes&bitpage.NameLane(name).Set() != 0 {
				check([]byte(name))
			}
		}
	}
	var digits [16]byte
	for id := range roaring.Values(bitpage.Union(smalls)) {
		if e.lanes&bitpage.SmallBit(id).Page.Lane.Set() == 0 {
			continue
		}
		wasErased := check(strconv.AppendUint(digits[:0], uint64(id), 10))
		if wasErased {
			erased.small.Add(id)
		}
	}
	return erased
}

// without returns the entry's users, less those who were erased after their marks were begun.
// If there are none such, it returns the same pointer.
func (erased identified) without(entry buffer.Entry) *ident.Users {
	if len(erased.at) == 0 {
		return entry.Users
	}
	var gone ident.Users
	for id := range roaring.Values(roaring.And(erased.small, &entry.Users.Small)) {
		text := strconv.FormatUint(uint64(id), 10)
		if !entry.BegunFor(text).After(erased.at[text]) {
			gone.Small.Add(id)
		}
	}
	for name := range entry.Users.Names {
		if at, found := erased.at[name]; found && !entry.BegunFor(name).After(at) {
			gone.AddName(name)
		}
	}
	if gone.Len() == 0 {
		return entry.Users
	}
	return entry.Users.Without(&gone)
}

// ErasuresSince returns everybody who was erased since a time of this machine's clock.
func (s *Store) ErasuresSince(ctx context.Context, since time.Time) (Erasures, error) {
	queries := make([]LaneQuery, bitpage.Lanes)
	for lane := range bitpage.Lanes {
		queries[lane] = LaneQuery{Lane: lane, BusyRead: -1}
	}
	var erasures Erasures
	for _, report := range s.Inspect(ctx, "", since, queries) {
		if report.Err != nil {
			return Erasures{}, report.Err
		}
		erasures.Add(report)
	}
	return erasures, nil
}
