package store

import (
	"context"
	"crypto/sha256"
	"maps"
	"strconv"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
)

// digest stands for an erased user in the erase log, which must not name them.
type digest = [16]byte

// DigestOf returns what the erase log holds in place of an ID.
func DigestOf(id []byte) [16]byte {
	sum := sha256.Sum256(id)
	return digest(sum[:len(digest{})])
}

// Erasures is users who were erased, and when. The zero value is nobody.
type Erasures struct {
	// latest is no earlier, by this machine's clock, than each user's erasure.
	latest map[digest]time.Time
	lanes  [bitpage.Lanes]bool
}

// Add takes in the erasures of a report.
func (e *Erasures) Add(report LaneReport) {
	if e.latest == nil {
		e.latest = map[digest]time.Time{}
	}
	maps.Copy(e.latest, report.erasures)
	e.lanes[report.lane] = e.lanes[report.lane] || len(report.erasures) > 0
}

// Any reports whether anybody was erased.
func (e *Erasures) Any() bool { return len(e.latest) > 0 }

// Has reports whether the user was erased, and possibly at or after a time.
func (e *Erasures) Has(id string, since time.Time) bool {
	if !e.lanes[bitpage.LaneOf(id)] {
		return false
	}
	at, erased := e.latest[DigestOf([]byte(id))]
	return erased && !at.Before(since)
}

// Scrub returns the entries without the users who were erased after an entry
// was begun. It changes neither the slice nor its entries.
func (e *Erasures) Scrub(entries []buffer.Entry) []buffer.Entry {
	if !e.Any() {
		return entries
	}
	erased := e.identify(entries)
	var scrubbed []buffer.Entry
	for _, entry := range entries {
		original := entry.Users
		for id, at := range erased {
			if !entry.Begun.After(at) && entry.Users.Has(id) {
				if entry.Users == original {
					entry.Users = original.Clone()
				}
				entry.Users.Remove(id)
			}
		}
		if entry.Users == original || entry.Users.Len() > 0 {
			scrubbed = append(scrubbed, entry)
		}
	}
	return scrubbed
}

// identify finds which IDs among the entries the digests stand for.
func (e *Erasures) identify(entries []buffer.Entry) map[string]time.Time {
	erased := map[string]time.Time{}
	check := func(id []byte) {
		if at, found := e.latest[DigestOf(id)]; found {
			erased[string(id)] = at
		}
	}
	smalls := make([]*roaring.Bitmap, len(entries))
	for i, entry := range entries {
		smalls[i] = &entry.Users.Small
		for name := range entry.Users.Names {
			if e.lanes[bitpage.NameLane(name)] {
				check([]byte(name))
			}
		}
	}
	var digits [16]byte
	for id := range roaring.Values(bitpage.Union(smalls)) {
		if e.lanes[bitpage.SmallBit(id).Page.Lane] {
			check(strconv.AppendUint(digits[:0], uint64(id), 10))
		}
	}
	return erased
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

// ParseErasing reads the members of a lane's set of users who are being erased.
func ParseErasing(lane bitpage.Lane, members []string) (bits []bitpage.Bit) {
	for _, member := range members {
		if position, err := strconv.ParseUint(member, 10, 32); err == nil {
			bits = append(bits, bitpage.BitIn(lane, uint32(position)))
		}
	}
	return bits
}
