package store

import (
	"context"
	"strings"
)

// Warnings is why what was read from Redis may not be the truth.
type Warnings struct {
	// LostAt is the time before which history may be missing, or 0.
	LostAt int64
	// RestoredUntil is the time before which a restore has brought that history back, or 0.
	RestoredUntil int64
	// EvictedAt is a time after the latest eviction of any key, or 0.
	// DaysEvictedAt is the same for the evictions that could take a day.
	EvictedAt, DaysEvictedAt int64
	// Refused is the times in which marks were refused, by the limit that they passed.
	Refused Refusals
	// Dropping is the event that is being dropped, if any.
	Dropping string
	// Replica is set if the server is a replica that takes writes.
	Replica bool
}

// WarningsOf joins what the survey's meta records with what the servers say now. The caller may know of a later loss.
func (s *Store) WarningsOf(ctx context.Context, found Metadata, lostAt int64) Warnings {
	said, recorded := s.knownServers(ctx)
	doubts := Warnings{LostAt: max(lostAt, found.Recorded("lost_at"), s.heads.lostAt(s.Now())), Refused: s.refusals.joinedWith(found), Replica: said.Replica}
	doubts.RestoredUntil = found.RestoredUntil(doubts.LostAt)
	for _, meta := range [...]Metadata{found, recorded} {
		anyKey, days := meta.evictions()
		doubts.EvictedAt, doubts.DaysEvictedAt = max(doubts.EvictedAt, anyKey), max(doubts.DaysEvictedAt, days)
	}
	_, doubts.Dropping, _ = strings.Cut(found.Meta[DroppingField], " ")
	return doubts
}
