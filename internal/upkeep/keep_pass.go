package upkeep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/progress"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	keepScript      = redisrun.NewScript(store.Lua(luaFiles, "journal", "erase_stamp", "keep"))
	leaseKeepScript = redisrun.NewScript(store.Lua(luaFiles, "lease_keep"))
)

// placesPerRun bounds a pass's memory.
const placesPerRun = 8192

// keepPass is one attempt to bring every TTL in line with one revision of the retention.
type keepPass struct {
	*keepChange
	found    store.Survey
	token    string
	receipts [bitpage.Lanes]int64

	inventory *store.Inventory
	now       time.Time // by the slower clock, so that a machine with a wrong date deletes nothing that is kept
	plans     map[calendar.Bucket]bucketPlan
}

// bucketPlan is what a pass does about one bucket.
type bucketPlan struct {
	visit bool
	// inner is the buckets that only a writer with a wrong clock can have filled, to visit where this one exists.
	inner []calendar.Bucket
}

func (k *Keeper) leaseKeepCall(force bool) redisrun.Call {
	return leaseKeepScript.Call([]string{k.Keys.Meta()}, force)
}

func (p *keepPass) isRaising() bool { return p.found.Next != calendar.Keep{} }

func (p *keepPass) run(ctx context.Context) (err error) {
	if err := p.fence(ctx); err != nil {
		return err
	}
	// Read after the fence, so it lists every key that has an earlier revision's TTL.
	if p.inventory, err = p.Inventory(ctx, ""); err != nil {
		return err
	} else if p.inventory.KeepRevision != p.found.KeepRevision {
		return store.ErrRetentionChanged
	}
	began := time.Now()
	p.now, p.plans = p.SlowerClock(p.inventory.Survey), map[calendar.Bucket]bucketPlan{}
	total := p.done
	for refs := range p.places {
		total += int64(len(refs))
	}
	for refs := range p.places {
		if err := p.retime(ctx, refs, p.now.Add(time.Since(began))); err != nil {
			return err
		}
		p.done += int64(len(refs))
		progress.Report(ctx, p.done, total)
	}
	if err := cmp.Or(p.inventory.Damage, p.confirm(ctx)); err != nil {
		return err
	}
	p.found.RedisTime = p.inventory.RedisTime.Add(time.Since(began))
	return nil
}

// finish gives the lanes a revision that has no work left, and removes the entries of what was discarded.
func (p *keepPass) finish(ctx context.Context) error {
	if err := p.fence(ctx); err != nil {
		return err
	}
	if err := p.confirm(ctx); err != nil {
		return err
	}
	return p.Prune(ctx)
}

// fence makes writers and folds learn the revision before they set another TTL.
func (p *keepPass) fence(ctx context.Context) error {
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		c := p.call(lane, "fence")
		c.Keys = append(c.Keys, p.Keys.EraseLog(lane), p.Keys.Journal(lane), p.Keys.PlainIndex(lane))
		c.Args = p.found.AppendFields(append(c.Args, p.token, p.found.JournalTTL()))
		calls = append(calls, c)
	}
	_, err := p.send(ctx, calls, slices.Collect(bitpage.AllLanes.All()))
	return err
}

// places yields the places to visit, in runs of one page each.
func (p *keepPass) places(yield func([]store.Ref) bool) {
	for _, page := range p.inventory.Pages() {
		var run []store.Ref
		for refs := range p.inventory.Refs(page, placesPerRun) {
			for _, ref := range refs {
				if !p.planOf(ref.Bucket).visit {
					continue
				}
				if run = append(run, ref); len(run) == placesPerRun {
					if !yield(run) {
						return
					}
					run = run[:0]
				}
			}
		}
		if len(run) > 0 && !yield(run) {
			return
		}
	}
}

// changes reports whether the pass is about the tier.
func (p *keepPass) changes(tier calendar.Tier) bool {
	return max(p.found.Next[tier], p.found.Former[tier]) > p.found.Keep[tier]
}

func (p *keepPass) planOf(bucket calendar.Bucket) bucketPlan {
	if p.isRaising() && p.found.Expires(bucket).Before(p.now) { // it is gone, or was written with the new TTL
		return bucketPlan{}
	} else if bucket.Tier == calendar.Minute {
		return bucketPlan{visit: p.changes(bucket.Tier)}
	}
	plan, known := p.plans[bucket]
	if !known {
		if slices.ContainsFunc(calendar.Tiers[:bucket.Tier], p.changes) {
			plan.inner = slices.DeleteFunc(p.inventory.Unexpected(bucket), func(inner calendar.Bucket) bool { return !p.planOf(inner).visit })
		}
		plan.visit = p.changes(bucket.Tier) || len(plan.inner) > 0
		p.plans[bucket] = plan
	}
	return plan
}

// retime sets the TTLs of some places of one page.
func (p *keepPass) retime(ctx context.Context, refs []store.Ref, now time.Time) error {
	lane, name := refs[0].Page.Lane, "shorten"
	if p.isRaising() {
		name = "lengthen"
	}
	// A page's two keys go together, or the packer could give its new key the TTL of one that was not visited yet.
	runs := slices.Collect(redisrun.Split(refs, func(ref store.Ref) redisrun.Load {
		return redisrun.Load{Args: 4, Bytes: 2 * (len(p.Prefix) + len(ref.Event) + 48), Commands: 4}
	}))
	calls := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		c := p.call(lane, name)
		for _, ref := range some {
			at := ref.Location()
			if c.Keys = append(c.Keys, p.Keys.Packed(at)); !at.Sheet {
				c.Keys = append(c.Keys, p.Keys.Plain(at))
			}
			c.Args = append(c.Args, int64(p.found.TTL(ref.Bucket, now)/time.Second)+1, !at.Sheet)
		}
		calls[n] = c
	}
	existing, err := p.send(ctx, calls, slices.Repeat([]bitpage.Lane{lane}, len(calls)))
	if err != nil {
		return err
	}
	var inner []store.Ref
	for n, numbers := range existing {
		for _, number := range numbers {
			ref := runs[n][number]
			if inner = store.AppendRefs(inner, ref, p.planOf(ref.Bucket).inner); len(inner) >= placesPerRun {
				if err := p.retime(ctx, inner, now); err != nil {
					return err
				}
				inner = inner[:0]
			}
		}
	}
	if len(inner) == 0 {
		return nil
	}
	return p.retime(ctx, inner, now)
}

// call starts the call of one step of lua/keep.lua.
func (p *keepPass) call(lane bitpage.Lane, step string) redisrun.Call {
	return keepScript.Call([]string{p.Keys.State(lane), p.Keys.Receipt(lane, p.token)}, step, p.receipts[lane], p.found.KeepRevision)
}

// send runs calls in the given lanes, and returns their results. It renews the lease on the way.
func (p *keepPass) send(ctx context.Context, calls []redisrun.Call, lanes []bitpage.Lane) ([][]int64, error) {
	numbers, seen := make([][]int64, len(lanes)), map[[2]int64]bool{}
	if p.found.IsChanging() {
		calls = append(calls, p.leaseKeepCall(true))
	}
	for i, result := range p.Run(ctx, calls...)[:len(lanes)] {
		var receipt int64
		if err := result.Scan(&receipt, &numbers[i]); err != nil {
			return nil, err
		}
		key := [...]int64{int64(lanes[i]), receipt}
		if seen[key] {
			return nil, redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))
		}
		seen[key], p.receipts[lanes[i]] = true, max(p.receipts[lanes[i]], receipt)
	}
	return numbers, nil
}

// confirm returns once no failover has undone any of the pass, and none can.
func (p *keepPass) confirm(ctx context.Context) error {
	const atOnce = 4
	var group errgroup.Group
	group.SetLimit(atOnce)
	for lane := range bitpage.Lanes {
		group.Go(func() error { return p.Confirm(ctx, p.Keys.Receipt(lane, p.token), p.receipts[lane]) })
	}
	err := group.Wait()
	if redisrun.CauseOf(err) == redisrun.Unconfirmed {
		return redisrun.Advise(redisrun.Unconfirmed, "no replica has confirmed the new TTLs, so the change of retention waits: check replication", errors.New("WAIT timed out"))
	}
	return err
}
