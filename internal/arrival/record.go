package arrival

import (
	"context"
	"maps"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// record is a process's copy of who has been announced in the minutes that can still get late marks.
// It has their places and not their names, so a search subtracts it page by page.
type record struct {
	slots map[slot]*announced
	// version, generation and position are the group's, as of the last time that the copy was brought up to date.
	version, generation string
	position            int64
	// lastNumber and lastTag are those of the last batch that was read.
	lastNumber, lastTag int64
}

// announced is the users of one slot.
type announced struct {
	users bitpage.Pages
	// moved has the names whose ordinals a failover may have given to others.
	moved      map[digest]bool
	firstBatch int64
}

// readBatches returns a part of a group's record, from a number on.
func (g *Groups) readBatches(ctx context.Context, group string, first int64) (batches []batch, hasMore bool, err error) {
	const mostBatchBytes = 13 * batchUsers
	call := batchesScript.Call(g.groupKeys(group), first, redisrun.ScriptBytes/mostBatchBytes)
	call.ReplyBytes = redisrun.ScriptBytes
	var encoded []string
	if err := g.store.Redis.RunOne(ctx, call, &encoded, &hasMore); err != nil {
		return nil, false, err
	}
	batches = make([]batch, len(encoded))
	for i, data := range encoded {
		batches[i], err = decodeBatch([]byte(data))
		if err != nil {
			return nil, false, g.store.Redis.BadKey(g.store.Keys.ArrivalRecord(group), err)
		}
	}
	return batches, hasMore, nil
}

// followRecord brings the finder's copy of the record up to the state.
func (f *finder) followRecord(ctx context.Context, s *state) error {
	if f.record.version == s.version {
		return nil
	}
	// A position that has gone back needs slots that the copy has dropped.
	if f.record.slots == nil || f.record.generation != s.Generation || f.record.position > s.Position {
		f.forgetRecord(s)
	}
	f.record.version = "" // in case of an error half way
	for hasMore := true; hasMore; {
		// The last batch is read again. If it is still there, so are all before it.
		batches, more, err := f.groups.readBatches(ctx, s.name, f.record.lastNumber)
		if err != nil {
			return err
		}
		if f.record.lastNumber != 0 {
			if len(batches) == 0 || batches[0].tag != f.record.lastTag {
				f.forgetRecord(s)
				continue
			}
			batches = batches[1:]
		}
		for _, b := range batches {
			f.record.add(b, s.Losses)
		}
		hasMore = more
	}
	f.record.version = s.version
	f.record.position = s.Position
	oldest := s.Position - seconds(lateness)
	maps.DeleteFunc(f.record.slots, func(at slot, _ *announced) bool { return at.lastMinute() < oldest })
	return nil
}

func (f *finder) forgetRecord(s *state) {
	f.record = record{slots: map[slot]*announced{}, generation: s.Generation}
	f.ruledOut = nil
}

func (r *record) add(b batch, losses int64) {
	r.lastNumber = b.number
	r.lastTag = b.tag
	to := r.slots[b.slot]
	if to == nil {
		to = &announced{users: bitpage.Pages{}, moved: map[digest]bool{}, firstBatch: b.number}
		r.slots[b.slot] = to
	}
	for _, user := range b.users {
		if b.losses != losses && user.bit.Page.Lane.HoldsNames() {
			to.moved[user.digest] = true
		} else {
			to.users.Add(user.bit)
		}
	}
}

// excluding returns the users who have been announced within the gap before or after a minute.
func (r *record) excluding(minute, gap int64) (sets []*announced) {
	for at, users := range r.slots {
		if at.missedUntil == 0 && max(at.minute-minute, minute-at.minute) <= gap {
			sets = append(sets, users)
		}
	}
	return sets
}

// unneeded returns the number of the last batch before the first that a search from a minute on needs.
func (r *record) unneeded(minute int64) (number int64) {
	number = r.lastNumber
	for at, users := range r.slots {
		if at.lastMinute() >= minute {
			number = min(number, users.firstBatch-1)
		}
	}
	return number
}
