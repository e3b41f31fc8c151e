package store

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// NoteLane compares a lane's epoch with the one in the meta, which must have been read first,
// and records a difference. It returns the time before which history may be missing, or 0,
// even if recording that fails.
func (s *Store) NoteLane(ctx context.Context, found Metadata, lane bitpage.Lane, epoch string) (lostAt int64, err error) {
	recorded := found.Meta.LaneEpochs[lane]
	if recorded == epoch {
		return 0, nil
	}
	// An unrecorded lane from an earlier meta has outlived its registry.
	if recorded != "" || !found.Meta.OwnsLane(epoch) {
		lostAt = s.Now().Unix()
	}
	var onRecord int64
	if err := s.Redis.RunOne(ctx, s.setMetaCall(laneField(lane), recorded, epoch, lostAt), &onRecord); err != nil {
		return lostAt, err
	}
	if onRecord < lostAt && onRecord <= found.Meta.LostAt {
		// The field had changed, but not because another process recorded the loss: Redis has lost it with the lane.
		return lostAt, s.NoteLoss(ctx, found.Meta.Epoch, lostAt)
	}
	return onRecord, nil
}

// NoteLoss records in the meta of the given epoch that history up to a time may be missing.
func (s *Store) NoteLoss(ctx context.Context, epoch string, lostAt int64) error {
	return s.Redis.RunOne(ctx, s.setMetaCall(epochField, epoch, epoch, lostAt))
}

// LossOf is the time to record for a page of the bucket that cannot be read.
// It is recorded at once, since nothing would show the loss after the key is deleted.
func (s *Store) LossOf(bucket calendar.Bucket) int64 { return min(bucket.End-1, s.Now().Unix()) }

// NoteRestored records that a restore has brought back all that the loss in found took from before a time.
func (s *Store) NoteRestored(ctx context.Context, found Metadata, since time.Time) error {
	lostAt := found.Meta.LostAt
	if lostAt == 0 || since.Unix() <= found.Meta.RestoredUntil(lostAt) {
		return nil
	}
	return s.setMeta(ctx, &found.Meta, restoredField, formatRestored(lostAt, since.Unix()))
}

// NoteOpenedLanes records the epochs of lanes that the meta does not know yet, so that their loss would show.
// It adds them to seen. What fails here, any process makes up for in NoteLane.
func (s *Store) NoteOpenedLanes(ctx context.Context, seen *Meta, epochs [bitpage.Lanes]string) {
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		if seen.LaneEpochs[lane] == "" && seen.OwnsLane(epochs[lane]) {
			calls = append(calls, s.setMetaCall(laneField(lane), "", epochs[lane], 0))
			seen.LaneEpochs[lane] = epochs[lane]
		}
	}
	s.Redis.Run(ctx, calls...)
}

// ClearLoss records that nothing is missing any more, unless there has been another loss since the meta was seen.
func (s *Store) ClearLoss(ctx context.Context, seen *Meta) error {
	return s.setMeta(ctx, seen, lostAtField, "0")
}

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
	Refused RefusedSpans
	// Dropping is the event that is being dropped, if any.
	Dropping string
	// Replica is set if the server is a replica that takes writes.
	Replica bool
}

// WarningsOf joins what the meta records with what the servers say. lostAt is a loss that the caller knows of, or 0.
func (s *Store) WarningsOf(ctx context.Context, found Metadata, lostAt int64) Warnings {
	servers, recorded := s.knownServers(ctx)
	lostAt = max(lostAt, found.Meta.LostAt, s.heads.lostAt(&found, s.Now()))
	return Warnings{
		LostAt:        lostAt,
		RestoredUntil: found.Meta.RestoredUntil(lostAt),
		EvictedAt:     max(0, found.Meta.EvictedAt, recorded.EvictedAt),
		DaysEvictedAt: max(0, found.Meta.daysEvictedAt, recorded.daysEvictedAt),
		Refused:       s.refusals.joinedWith(&found.Meta),
		Dropping:      found.Meta.Drop.Event,
		Replica:       servers.Replica,
	}
}
