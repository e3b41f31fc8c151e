package store

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	eraseScript         = redisrun.NewScript(lua("erase"))
	announceEraseScript = redisrun.NewScript(lua("announce_erase"))
)

// eraser is one attempt to erase one user, or to finish the erases of a lane.
type eraser struct {
	store   *Store
	lane    bitpage.Lane
	token   string
	receipt int64

	id     string
	bridge *Bridge // nil if there is none, or the ID is unknown
}

// Erase removes a valid ID from every page and from the dictionary, and from
// the bridge's keys unless bridge is nil. It logs the erase first, so that no
// writer can put the user back. After an error it is safe to call again.
func (s *Store) Erase(ctx context.Context, id string, bridge *Bridge) (err error) {
	const attempts = 3
	for range attempts {
		e := &eraser{store: s, lane: bitpage.LaneOf(id), token: newToken(), id: id, bridge: bridge}
		if err = e.erase(ctx); redisrun.CauseOf(err) != redisrun.Stale {
			break
		}
	}
	return err
}

// FinishErasing completes the erases of names that were cut short, in each
// lane whatever happens in the others.
func (s *Store) FinishErasing(ctx context.Context) (err error) {
	found := s.lookUp(ctx, nil, [bitpage.Partitions]proofs{})
	for partition, view := range found.dictionary.partitions {
		laneErr := found.errs[partition]
		if laneErr == nil && len(view.erasing) > 0 {
			e := &eraser{store: s, lane: bitpage.PartitionLane(partition), token: newToken()}
			// An empty step first, so that the receipt covers the reading of the ordinals.
			if _, laneErr = e.run(ctx, e.step("clear", nil)); laneErr == nil {
				laneErr = e.clearSetAside(ctx)
			}
		}
		err = redisrun.Worst(err, laneErr)
	}
	return err
}

func (e *eraser) erase(ctx context.Context) error {
	s := e.store
	found, err := s.survey(ctx, false)
	if err != nil {
		return err
	}
	sum, name := digestOf([]byte(e.id)), e.id
	small, isSmall := ident.Small(e.id)
	if isSmall {
		name = ""
	}
	logKeep := found.Keep[calendar.Day] + 48*time.Hour
	keys := []string{s.keys.eraseLog(e.lane), s.keys.ordinals(e.lane), s.keys.erasing(e.lane)}
	if _, err := e.run(ctx, e.step("begin", keys, hex.EncodeToString(sum[:]), name, int64(logKeep.Seconds()))); err != nil {
		return err
	}

	// At once, before another process takes the bits in, and again at the end,
	// for a flush that was about to mirror them.
	var minutes []int64
	for _, now := range []time.Time{s.config.Now(), found.redisTime} {
		// One more at each end, for a key about to expire and a writer whose clock is ahead.
		minutes = slices.Concat(minutes, minutesAt(now.Add(-time.Minute)), minutesAt(now.Add(time.Minute)))
	}
	minutes = slices.Compact(slices.Sorted(slices.Values(minutes)))
	if err := e.bridge.clear(ctx, e.id, minutes); err != nil {
		return err
	}
	if isSmall {
		err = e.sweep(ctx, bitpage.SmallBit(small))
	} else {
		err = e.clearSetAside(ctx)
	}
	if redisrun.StopsWork(err) {
		return err
	}
	announceErr := s.RunOne(ctx, announceEraseScript.Call([]string{s.keys.meta()}, e.token))
	if err := cmp.Or(err, announceErr, e.bridge.clear(ctx, e.id, minutes)); err != nil {
		return err
	}
	return s.Confirm(ctx, s.keys.receipt(e.lane, e.token), e.receipt)
}

// clearSetAside removes every ordinal of the lane that is being erased, and then its name.
func (e *eraser) clearSetAside(ctx context.Context) (damage error) {
	found := e.store.lookUp(ctx, nil, [bitpage.Partitions]proofs{})
	if err := found.errs[e.lane.Partition()]; err != nil {
		return err
	}
	keys := []string{e.store.keys.names(e.lane), e.store.keys.erasing(e.lane)}
	for page, offsets := range found.dictionary.partitions[e.lane.Partition()].erasing {
		for offset := range roaring.Values(offsets) {
			err := e.sweep(ctx, bitpage.Bit{Page: page, Offset: offset})
			if err == nil {
				_, err = e.run(ctx, e.step("finish", keys, page.Base()+offset))
			}
			if damage = redisrun.Worst(damage, err); redisrun.StopsWork(damage) {
				return damage
			}
		}
	}
	return damage
}

// step returns the call of one step of lua/erase.lua.
func (e *eraser) step(name string, keys []string, args ...any) redisrun.Call {
	k := e.store.keys
	return eraseScript.Call(append([]string{k.state(e.lane), k.receipt(e.lane, e.token)}, keys...), append([]any{name, e.receipt, e.token}, args...)...)
}

// run returns each step's result. A receipt that is handed out twice shows a failover between them.
func (e *eraser) run(ctx context.Context, steps ...redisrun.Call) ([][]int64, error) {
	numbers, seen := make([][]int64, len(steps)), map[int64]bool{}
	for i, result := range e.store.Run(ctx, steps...) {
		var receipt int64
		if err := result.Scan(&receipt, &numbers[i]); err != nil {
			return nil, err
		}
		if seen[receipt] {
			return nil, redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))
		}
		seen[receipt], e.receipt = true, max(e.receipt, receipt)
	}
	return numbers, nil
}
