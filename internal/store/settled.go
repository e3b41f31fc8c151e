package store

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// changeSettled applies change to the meta's settled heads, until a read shows that there is nothing left to change.
func (s *Store) changeSettled(ctx context.Context, change func(Metadata, *settledHeads)) error {
	retry := redisrun.Retry{Attempts: 5, If: redisrun.IsConflict} // a whole fleet may close at once
	err := retry.Do(ctx, func() error {
		found, err := s.ReadMetadata(ctx)
		if err != nil {
			return err
		}
		settled := found.Meta.settled()
		change(found, &settled)
		if settled == found.Meta.settled() {
			return nil
		}
		if err := s.setMeta(ctx, &found.Meta, settledField, found.Meta.formatSettled(settled)); err != nil {
			return err
		}
		return redisrun.ErrConflict // until the next read shows that no other process came first
	})
	if redisrun.IsConflict(err) {
		return nil
	}
	return err
}

// ownHead is where this process's latest record in a lane ends.
type ownHead struct {
	epoch string
	head  int64
}

// NoteOwnHead remembers where a record of this process ends.
func (s *Store) NoteOwnHead(lane bitpage.Lane, epoch string, head int64) {
	s.heads.mu.Lock()
	defer s.heads.mu.Unlock()
	s.heads.own[lane] = ownHead{epoch, head}
}

// Leave records what only a closing process knows: the marks that it has refused,
// and that nobody can send its writes again.
func (s *Store) Leave(ctx context.Context) error {
	s.heads.mu.Lock()
	own := s.heads.own
	s.heads.mu.Unlock()
	if own == [bitpage.Lanes]ownHead{} && !s.refusals.any() {
		return nil
	}
	return s.changeSettled(ctx, func(found Metadata, settled *settledHeads) {
		s.RecordRefusals(ctx, found)
		for lane := range bitpage.Lanes {
			if own[lane].epoch == found.Meta.LaneEpochs[lane] {
				settled[lane] = max(settled[lane], own[lane].head)
			}
		}
	})
}
