package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// On a Redis that evicts keys with a TTL, history has none. This file takes the place of those TTLs.

var (
	expiringScript = redisrun.NewScript(store.Lua(luaFiles, "expiry", "expiring"))
	persistLease   = lease{"no_ttl_lease", time.Minute}
)

// persistEvery bounds how long a TTL stays that a process of 9ae9297 has put back.
const persistEvery = 24 * time.Hour

func (k *Keeper) expiringCall(lane bitpage.Lane, step string) redisrun.Call {
	return expiringScript.Call([]string{k.Keys.State(lane), k.Keys.Expiry(lane)}, step)
}

// DeleteExpired deletes the keys that have no TTL and are due. Where all keys have TTLs, it does no I/O.
func (k *Keeper) DeleteExpired(ctx context.Context) error {
	return k.deleteExpired(ctx, bitpage.AllLanes|bitpage.MetaLane.Set())
}

func (k *Keeper) deleteExpired(ctx context.Context, among bitpage.LaneSet) (failure error) {
	if !k.NoTTL() {
		return nil
	}
	var lanes []bitpage.Lane
	for lane := range bitpage.MetaLane + 1 {
		if among&lane.Set() != 0 {
			lanes = append(lanes, lane)
		}
	}
	for len(lanes) > 0 {
		calls := make([]redisrun.Call, len(lanes))
		for i, lane := range lanes {
			calls[i] = k.expiringCall(lane, "due")
		}
		var unfinished []bitpage.Lane
		for i, result := range k.Run(ctx, calls...) {
			var members []string
			err := result.Scan(&members)
			if err == nil {
				err = k.deleteDue(ctx, lanes[i], members)
			}
			if err == nil && len(members) > 0 {
				unfinished = append(unfinished, lanes[i])
			}
			failure = redisrun.Worst(failure, err)
		}
		lanes = unfinished
	}
	return failure
}

func (k *Keeper) deleteDue(ctx context.Context, lane bitpage.Lane, members []string) error {
	load := func(member string) redisrun.Load {
		keys := k.Keys.Expiring(lane, member)
		return redisrun.Load{Args: 1 + len(keys), Bytes: (1 + len(keys)) * len(keys[0]), Commands: 1 + 2*len(keys)}
	}
	var calls []redisrun.Call
	for some := range redisrun.Split(members, load) {
		c := k.expiringCall(lane, "delete")
		for _, member := range some {
			c.Keys, c.Args = append(c.Keys, k.Keys.Expiring(lane, member)...), append(c.Args, member)
		}
		calls = append(calls, c)
	}
	return k.RunAll(ctx, calls)
}

// RemoveTTLs moves the TTLs of history to the expiry lists, unless some process has done that within a day.
// It does no I/O where keys keep their TTLs, or while this process knows that it is not due.
func (k *Keeper) RemoveTTLs(ctx context.Context) error {
	if !k.NoTTL() || k.Now().Before(k.nextPersist) {
		return nil
	}
	found, err := k.Survey(ctx, false)
	if err != nil {
		return err
	}
	if found.RedisTime.Sub(found.TTLsRemovedAt()) < persistEvery {
		k.nextPersist = k.Now().Add(time.Hour)
		return nil
	}
	if err := k.takeLease(ctx, persistLease); err != nil {
		return err
	}
	if err := k.persistAll(ctx); err != nil {
		return err
	}
	return k.NoteTTLsRemoved(ctx)
}

func (k *Keeper) persistAll(ctx context.Context) error {
	// This also sets no_ttl in every lane, so no later write gives a day a TTL.
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		calls = append(calls, k.persistCalls(lane, []string{k.Keys.EraseLog(lane), k.Keys.Journal(lane), k.Keys.PlainIndex(lane)})...)
	}
	if err := k.RunAll(ctx, calls); err != nil {
		return err
	}
	places, err := k.Inventory(ctx, "")
	if err != nil {
		return err
	}
	for _, page := range places.Pages() {
		for refs := range places.Refs(page, placesPerRun) {
			if err := k.RunAll(ctx, k.persistCalls(page.Lane, k.keysOfDays(refs))); err != nil {
				return err
			}
			_ = k.renewLease(ctx, persistLease) // or else another process helps
		}
	}
	return places.Damage
}

func (k *Keeper) keysOfDays(refs []store.Ref) (keys []string) {
	for _, ref := range refs {
		if ref.Bucket.Tier != calendar.Day {
			continue
		}
		at := ref.Location()
		keys = append(keys, k.Keys.Packed(at))
		if !at.Sheet {
			keys = append(keys, k.Keys.Plain(at))
		}
	}
	return keys
}

func (k *Keeper) persistCalls(lane bitpage.Lane, keys []string) (calls []redisrun.Call) {
	for some := range redisrun.Split(keys, func(key string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(key), Commands: 4} }) {
		c := k.expiringCall(lane, "persist")
		c.Keys = slices.Concat(c.Keys, some)
		calls = append(calls, c)
	}
	return calls
}
