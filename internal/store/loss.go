package store

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var setMetaScript = redisrun.NewScript(Lua(luaFiles, "set_meta"))

// NoteLane compares a lane's epoch with the one in the meta, which must have
// been read first, and records a difference. It returns the time before which
// history may be missing, or 0, even if recording it fails.
func (s *Store) NoteLane(ctx context.Context, found Metadata, lane bitpage.Lane, epoch string) (lostAt int64, err error) {
	recorded := found.Meta.LaneEpochs[lane]
	if recorded == epoch {
		return 0, nil
	}
	// An unrecorded lane from an earlier meta has outlived its registry.
	if recorded != "" || !found.Meta.OwnsLane(epoch) {
		lostAt = s.Now().Unix()
	}
	err = s.Redis.RunOne(ctx, s.setMetaCall(laneField(lane), recorded, epoch, lostAt), &lostAt)
	return lostAt, err
}

// setMetaCall sets a field of the meta if it still has the value that was seen, and records a loss unless lostAt is 0.
func (s *Store) setMetaCall(field, seen, value string, lostAt int64) redisrun.Call {
	return setMetaScript.Call([]string{s.Keys.Meta()}, field, seen, value, lostAt)
}

// NoteLoss records in the meta of the given epoch that history up to a time may be missing.
func (s *Store) NoteLoss(ctx context.Context, epoch string, lostAt int64) error {
	return s.Redis.RunOne(ctx, s.setMetaCall(epochField, epoch, epoch, lostAt))
}

// LossOf is the time to record for a page of the bucket that cannot be read.
// It is recorded at once, since nothing would show the loss after the key is deleted.
func (s *Store) LossOf(bucket calendar.Bucket) int64 { return min(bucket.End-1, s.Now().Unix()) }

// NoteRestored records that a restore has brought back all that the survey's loss took from before a time.
func (s *Store) NoteRestored(ctx context.Context, found Metadata, since time.Time) error {
	lostAt := found.Meta.LostAt
	if lostAt == 0 || since.Unix() <= found.Meta.RestoredUntil(lostAt) {
		return nil
	}
	return s.setMeta(ctx, &found.Meta, restoredField, formatRestored(lostAt, since.Unix()))
}
