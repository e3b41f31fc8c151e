package compact

import (
	"context"
	_ "embed"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// On a Redis that evicts keys with a TTL, history goes without one, and each lane lists when its keys are due.
// This file deletes the keys that are due, and moves any TTLs that history still has to those lists.

var (
	//go:embed lua/expiring.lua
	expiringLua string

	expiringScript = store.NewScript(store.ExpiryLua, expiringLua)
)

// expiringCall starts the call of one step of lua/expiring.lua.
func (c *Compactor) expiringCall(lane bitpage.Lane, step string) redisrun.Call {
	return expiringScript.Call([]string{c.store.Keys.State(lane), c.store.Keys.Expiry(lane)}, step)
}

// DeleteExpired deletes the keys that have no TTL and are due. Where all keys have TTLs, it does no I/O.
func (c *Compactor) DeleteExpired(ctx context.Context) error {
	return c.DeleteExpiredIn(ctx, bitpage.AllLanes|bitpage.MetaLane.Set())
}

// DeleteExpiredIn is DeleteExpired for some lanes. An error in one lane does not stop the others.
func (c *Compactor) DeleteExpiredIn(ctx context.Context, among bitpage.LaneSet) (worst error) {
	if !c.store.NoTTL() {
		return nil
	}
	var lanes []bitpage.Lane
	for lane := range bitpage.MetaLane + 1 {
		if among&lane.Set() != 0 {
			lanes = append(lanes, lane)
		}
	}
	hasNotedTTLs := false
	for len(lanes) > 0 {
		calls := make([]redisrun.Call, len(lanes))
		for i, lane := range lanes {
			calls[i] = c.expiringCall(lane, "due")
			calls[i].Keys = append(calls[i].Keys, c.store.Keys.Journal(lane), c.store.Keys.EraseLog(lane))
		}
		var lanesWithMore []bitpage.Lane
		for i, result := range c.store.Redis.Run(ctx, calls...) {
			var due []string
			var hasTTLs bool
			err := result.Scan(&due, &hasTTLs)
			if hasTTLs && !hasNotedTTLs {
				hasNotedTTLs = true
				err = c.noteTTLsPutBack(ctx)
			}
			if err == nil {
				err = c.deleteDue(ctx, lanes[i], due)
			}
			if err == nil && len(due) > 0 {
				lanesWithMore = append(lanesWithMore, lanes[i])
			}
			worst = redisrun.Worst(worst, err)
		}
		lanes = lanesWithMore
	}
	return worst
}

// deleteDue deletes the keys that some members of a lane's expiry list stand for.
func (c *Compactor) deleteDue(ctx context.Context, lane bitpage.Lane, members []string) error {
	load := func(member string) redisrun.Load {
		keys := c.store.Keys.Expiring(lane, member)
		return redisrun.Load{Args: 1 + len(keys), Bytes: (1 + len(keys)) * len(keys[0]), Commands: 1 + 2*len(keys)}
	}
	var calls []redisrun.Call
	for some := range redisrun.Split(members, load) {
		call := c.expiringCall(lane, "delete")
		for _, member := range some {
			call.Keys = append(call.Keys, c.store.Keys.Expiring(lane, member)...)
			call.Args = append(call.Args, member)
		}
		calls = append(calls, call)
	}
	return c.store.Redis.RunAll(ctx, calls)
}

// noteTTLsPutBack records that a process of release 9ae9297 has given history TTLs again.
// Until RemoveTTLs has run once more, any eviction may then have taken a day.
func (c *Compactor) noteTTLsPutBack(ctx context.Context) error {
	c.nextTTLCheck.Store(0)
	return c.store.NoteTTLsPutBack(ctx)
}

// RemoveTTLs moves the TTLs of history to the expiry lists, unless some process has done that within a day.
// It does no I/O where keys keep their TTLs, or while this process knows that it is not due.
func (c *Compactor) RemoveTTLs(ctx context.Context) error {
	const period = 24 * time.Hour // a process of release 9ae9297 can put a TTL back without leaving any other sign
	if !c.store.NoTTL() || c.store.Now().Unix() < c.nextTTLCheck.Load() {
		return nil
	}
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if found.RedisTime.Sub(time.Unix(found.Meta.TTLsRemovedAt, 0)) < period {
		c.nextTTLCheck.Store(c.store.Now().Add(time.Hour).Unix())
		return nil
	}

	stopRenewing, err := c.store.HoldLease(ctx, store.RemoveTTLsLease)
	if err != nil {
		return err
	}
	moved, err := c.moveAllTTLs(ctx)
	stopRenewing()
	if err != nil {
		return err
	}
	if moved > 0 {
		// Other days had TTLs like these, and may have been evicted.
		if err := c.store.NoteTTLsPutBack(ctx); err != nil {
			return err
		}
	}
	return c.store.NoteTTLsRemoved(ctx)
}

// dueKey is a key and the seconds until it is due.
type dueKey struct {
	key     string
	seconds int64
}

// moveAllTTLs returns how many TTLs it has moved.
func (c *Compactor) moveAllTTLs(ctx context.Context) (moved int, err error) {
	const refsPerBatch = 8192
	// This also sets no_ttl in every lane, after which no script of this release gives a day a TTL.
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		calls = append(calls, c.expiringCall(lane, "forgetSeen"))
	}
	if err := c.store.Redis.RunAll(ctx, calls); err != nil {
		return 0, err
	}
	inventory, err := c.store.Inventory(ctx, "")
	if err != nil {
		return 0, err
	}
	policy := inventory.Metadata.Policy
	now := c.store.RunningSlowerClock(inventory.Metadata)

	keys := c.store.Keys
	for lane := range bitpage.Lanes {
		seconds := policy.JournalTTL()
		logs := []dueKey{{keys.EraseLog(lane), seconds}, {keys.Journal(lane), seconds}, {keys.PlainIndex(lane), seconds}}
		count, err := c.moveTTLs(ctx, lane, policy.KeepRevision, logs)
		if err != nil {
			return 0, err
		}
		moved += count
	}
	days := inventory.Walk(refsPerBatch, func(bucket calendar.Bucket) bool { return bucket.Tier == calendar.Day })
	for _, page := range inventory.Pages() {
		for refs := range days.Batches(page) {
			count, err := c.moveTTLs(ctx, page.Lane, policy.KeepRevision, c.dueKeys(refs, policy.Calendar, now()))
			if err != nil {
				return 0, err
			}
			moved += count
		}
	}
	return moved, inventory.Damage
}

// dueKeys goes by the calendar, not by each key's TTL, since all the sheets of a page share one member of the list.
func (c *Compactor) dueKeys(refs []store.Ref, cal calendar.Calendar, now time.Time) (due []dueKey) {
	for _, ref := range refs {
		seconds := int64(cal.TTL(ref.Bucket, now)/time.Second) + 1
		for _, key := range c.store.Keys.AppendPageKeys(nil, ref.Location()) {
			due = append(due, dueKey{key, seconds})
		}
	}
	return due
}

// moveTTLs fails with [redisrun.Stale] if the lane has a later revision of the retention than the given one.
func (c *Compactor) moveTTLs(
	ctx context.Context, lane bitpage.Lane, revision int64, keys []dueKey,
) (moved int, err error) {
	load := func(due dueKey) redisrun.Load { return redisrun.Load{Args: 2, Bytes: len(due.key), Commands: 4} }
	var calls []redisrun.Call
	for some := range redisrun.Split(keys, load) {
		call := c.expiringCall(lane, "persist")
		call.Args = append(call.Args, revision)
		for _, due := range some {
			call.Keys = append(call.Keys, due.key)
			call.Args = append(call.Args, due.seconds)
		}
		calls = append(calls, call)
	}
	for _, result := range c.store.Redis.Run(ctx, calls...) {
		var count int
		err = redisrun.Worst(err, result.Scan(&count))
		moved += count
	}
	return moved, err
}
