package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// settledField of the meta has, as "LANE:HEAD:EPOCH ...", where the writes of the processes that have closed end.
// EPOCH is a hash of the lane's, since a lane that was lost begins its journal anew.
const settledField = "settled"

// settledHeads is the entries of settledField that are about the lanes as the meta records them.
type settledHeads [bitpage.Lanes]int64

func epochHash(found Metadata, lane bitpage.Lane) uint32 {
	return uint32(xxhash.Sum64String(found.Meta[LaneField(lane)]))
}

func settledOf(found Metadata) (settled settledHeads) {
	for field := range strings.FieldsSeq(found.Meta[settledField]) {
		var lane bitpage.Lane
		var head int64
		var epoch uint32
		if _, err := fmt.Sscanf(field, "%d:%d:%x", &lane, &head, &epoch); err == nil && lane < bitpage.Lanes && epoch == epochHash(found, lane) {
			settled[lane] = head
		}
	}
	return settled
}

// changeSettled applies change to the meta's record until a survey shows that there is nothing left to change.
func (s *Store) changeSettled(ctx context.Context, change func(Metadata, *settledHeads)) error {
	const attempts = 5 // a whole fleet may close at once
	for range attempts {
		found, err := s.ReadMetadata(ctx, false)
		if err != nil {
			return err
		}
		settled := settledOf(found)
		change(found, &settled)
		if settled == settledOf(found) {
			break
		}
		var fields []string
		for lane := range bitpage.Lanes {
			if settled[lane] > 0 {
				fields = append(fields, fmt.Sprintf("%d:%d:%x", lane, settled[lane], epochHash(found, lane)))
			}
		}
		if err := s.Redis.RunOne(ctx, s.SetMetaCall(settledField, found.Meta[settledField], strings.Join(fields, " "), 0)); err != nil {
			return err
		}
	}
	return nil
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

// Leave records what a closing process alone knows: the marks that it has refused, and that nobody can send its writes again.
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
			if own[lane].epoch == found.Meta[LaneField(lane)] {
				settled[lane] = max(settled[lane], own[lane].head)
			}
		}
	})
}
