package upkeep

import (
	"context"
	_ "embed"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// On a Redis that evicts keys with a TTL, history has none. This file takes the place of those TTLs.

var (
	//go:embed lua/expiring.lua
	expiringLua string

	expiringScript = store.NewScript(store.ExpiryLua, expiringLua)
	persistLease   = lease{store.PersistLease, time.Minute}
)

// persistEvery bounds how long a TTL stays that a process of 9ae9297 has put back without any other sign.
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
	isNoted := false
	for len(lanes) > 0 {
		calls := make([]redisrun.Call, len(lanes))
		for i, lane := range lanes {
			calls[i] = k.expiringCall(lane, "due")
			calls[i].Keys = append(calls[i].Keys, k.Keys.Journal(lane), k.Keys.EraseLog(lane))
		}
		var unfinished []bitpage.Lane
		for i, result := range k.Redis.Run(ctx, calls...) {
			var members []string
			var hasTTLs bool
			err := result.Scan(&members, &hasTTLs)
			if hasTTLs && !isNoted {
				isNoted, err = true, k.noteTTLsPutBack(ctx)
			}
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
	return k.Redis.RunAll(ctx, calls)
}

// noteTTLsPutBack makes evictions count for days again, until RemoveTTLs has run once more.
func (k *Keeper) noteTTLsPutBack(ctx context.Context) error {
	k.nextPersist.Store(0)
	return k.NoteTTLsPutBack(ctx)
}

// RemoveTTLs moves the TTLs of history to the expiry lists, unless some process has done that within a day.
// It does no I/O where keys keep their TTLs, or while this process knows that it is not due.
func (k *Keeper) RemoveTTLs(ctx context.Context) error {
	if !k.NoTTL() || k.Now().Unix() < k.nextPersist.Load() {
		return nil
	}
	found, err := k.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if found.RedisTime.Sub(time.Unix(found.Meta.TTLsRemovedAt, 0)) < persistEvery {
		k.nextPersist.Store(k.Now().Add(time.Hour).Unix())
		return nil
	}
	if err := k.takeLease(ctx, persistLease); err != nil {
		return err
	}
	stopRenewing := k.holdLease(ctx, persistLease)
	moved, err := k.persistAll(ctx)
	stopRenewing()
	if err == nil && moved > 0 { // others like them may have been evicted
		err = k.NoteTTLsPutBack(ctx)
	}
	if err != nil {
		return err
	}
	return k.NoteTTLsRemoved(ctx)
}

// timedKey is a key and the seconds until it is due.
type timedKey struct {
	key     string
	seconds int64
}

// persistAll returns how many TTLs it has moved. Due times go by the calendar, since a page's sheets share one.
func (k *Keeper) persistAll(ctx context.Context) (moved int, err error) {
	// This also sets no_ttl in every lane, so no later write of this release gives a day a TTL.
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		calls = append(calls, k.expiringCall(lane, "forgetSeen"))
	}
	if err := k.Redis.RunAll(ctx, calls); err != nil {
		return 0, err
	}
	places, err := k.Inventory(ctx, "")
	if err != nil {
		return 0, err
	}
	now, began := k.SlowerClock(places.Metadata), time.Now()
	persist := func(lane bitpage.Lane, keys []timedKey) error {
		some, err := k.persist(ctx, lane, places.Policy.KeepRevision, keys)
		moved += some
		return err
	}
	for lane := range bitpage.Lanes {
		seconds := places.Policy.JournalTTL()
		if err := persist(lane, []timedKey{{k.Keys.EraseLog(lane), seconds}, {k.Keys.Journal(lane), seconds}, {k.Keys.PlainIndex(lane), seconds}}); err != nil {
			return moved, err
		}
	}
	for _, page := range places.Pages() {
		for refs := range places.Refs(page, placesPerRun) {
			if err := persist(page.Lane, k.keysOfDays(places.Policy.Calendar, refs, now.Add(time.Since(began)))); err != nil {
				return moved, err
			}
		}
	}
	return moved, places.Damage
}

func (k *Keeper) keysOfDays(cal calendar.Calendar, refs []store.Ref, now time.Time) (keys []timedKey) {
	for _, ref := range refs {
		if ref.Bucket.Tier != calendar.Day {
			continue
		}
		at, seconds := ref.Location(), int64(cal.TTL(ref.Bucket, now)/time.Second)+1
		keys = append(keys, timedKey{k.Keys.Packed(at), seconds})
		if !at.Sheet {
			keys = append(keys, timedKey{k.Keys.Plain(at), seconds})
		}
	}
	return keys
}

func (k *Keeper) persist(ctx context.Context, lane bitpage.Lane, revision int64, keys []timedKey) (moved int, err error) {
	var calls []redisrun.Call
	for some := range redisrun.Split(keys, func(t timedKey) redisrun.Load { return redisrun.Load{Args: 2, Bytes: len(t.key), Commands: 4} }) {
		c := k.expiringCall(lane, "persist")
		c.Args = append(c.Args, revision)
		for _, t := range some {
			c.Keys, c.Args = append(c.Keys, t.key), append(c.Args, t.seconds)
		}
		calls = append(calls, c)
	}
	for _, result := range k.Redis.Run(ctx, calls...) {
		var some int
		err = redisrun.Worst(err, result.Scan(&some))
		moved += some
	}
	return moved, err
}
