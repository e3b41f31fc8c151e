package store

import (
	"context"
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
	doubts := Warnings{LostAt: max(lostAt, found.Meta.LostAt, s.heads.lostAt(s.Now())), Refused: s.refusals.joinedWith(found), Replica: said.Replica}
	doubts.RestoredUntil = found.Meta.RestoredUntil(doubts.LostAt)
	doubts.EvictedAt = max(0, found.Meta.EvictedAt, recorded.EvictedAt)
	doubts.DaysEvictedAt = max(0, found.Meta.daysEvictedAt, recorded.daysEvictedAt)
	doubts.Dropping = found.Meta.Drop.Event
	return doubts
}
