package upkeep

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/progress"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/keep.lua
	keepLua string

	keepScript = jobScript(keepLua)
)

// placesPerRun bounds a pass's memory.
const placesPerRun = 8192

// fenceKeep makes writers and folds learn a revision of the retention before they set another TTL.
func (k *Keeper) fenceKeep(ctx context.Context, found store.Metadata) error {
	var sessions []*store.Session
	var steps []redisrun.Call
	for lane := range bitpage.Lanes {
		j, keys := k.newJob(lane), []string{k.Keys.EraseLog(lane), k.Keys.Journal(lane), k.Keys.PlainIndex(lane)}
		sessions, steps = append(sessions, j.session), append(steps, j.step(keepScript, "fence", keys, found.Policy.AppendFields([]any{found.Policy.KeepRevision, found.Policy.JournalTTL()})...))
	}
	// In one round trip, or a flush would have to catch up again and again.
	var errs laneErrors
	for lane, result := range k.RunInSessions(ctx, sessions, steps) {
		errs[lane] = result.Err
	}
	errs.each(bitpage.AllLanes, func(lane bitpage.Lane) error { return confirmKeep(ctx, sessions[lane]) })
	return errs.worst(bitpage.AllLanes)
}

func confirmKeep(ctx context.Context, session *store.Session) error {
	err := session.Confirm(ctx)
	if redisrun.CauseOf(err) == redisrun.Unconfirmed {
		return redisrun.Advise(redisrun.Unconfirmed, "no replica has confirmed the change of retention, so it waits: check replication", errors.New("WAIT timed out"))
	}
	return err
}

// keepPass is one attempt to bring the TTL of every page and sheet in line with one revision of the retention.
type keepPass struct {
	*store.Inventory
	// now goes by the slower clock, so that a machine with a wrong date deletes nothing that is kept.
	now, began time.Time
	plans      map[calendar.Bucket]bucketPlan
	visited    func(places int)
}

// bucketPlan is what a pass does about one hour or day.
type bucketPlan struct {
	visit bool
	// inner is the buckets that only a writer with a wrong clock can have filled, to visit where this one exists.
	inner []calendar.Bucket
}

// retimeAll does the work of a revision that has been fenced.
func (k *Keeper) retimeAll(ctx context.Context, revision int64) error {
	// Read after the fence, so it lists every key that has an earlier revision's TTL.
	inventory, err := k.Inventory(ctx, "")
	if err != nil {
		return err
	} else if inventory.Policy.KeepRevision != revision {
		return store.ErrKeepPolicyChanged
	}
	p := &keepPass{Inventory: inventory, now: k.SlowerClock(inventory.Metadata), began: time.Now(), plans: map[calendar.Bucket]bucketPlan{}}
	var pages [bitpage.Lanes][]bitpage.Page
	var lanes bitpage.LaneSet
	total := 0
	for _, page := range inventory.Pages() { // which also makes every plan, so that the lanes only read them
		pages[page.Lane], lanes = append(pages[page.Lane], page), lanes|page.Lane.Set()
		for refs := range p.places(page) {
			total += len(refs)
		}
	}
	p.visited = progress.Counter(ctx, total)
	var errs laneErrors
	errs.each(lanes, func(lane bitpage.Lane) error { return p.retimeLane(ctx, k.newJob(lane), pages[lane]) })
	return cmp.Or(errs.worst(lanes), inventory.Damage)
}

func (p *keepPass) retimeLane(ctx context.Context, j *job, pages []bitpage.Page) error {
	j.session.SetGuards(store.Guard{Field: store.RevisionField, Value: strconv.FormatInt(p.Policy.KeepRevision, 10)})
	for _, page := range pages {
		for refs := range p.places(page) {
			if err := p.retime(ctx, j, refs); err != nil {
				return err
			}
			p.visited(len(refs))
			_ = j.renewLease(ctx, keepLease) // or else another process helps
		}
	}
	return confirmKeep(ctx, j.session)
}

// places yields the places of a page that the pass visits. A run is valid until the next.
func (p *keepPass) places(page bitpage.Page) iter.Seq[[]store.Ref] {
	return func(yield func([]store.Ref) bool) {
		var run []store.Ref
		for refs := range p.Refs(page, placesPerRun) {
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
		if len(run) > 0 {
			yield(run)
		}
	}
}

func (p *keepPass) isRaising() bool { return p.Policy.Calendar.Next != calendar.Keep{} }

// changes reports whether the pass is about the tier.
func (p *keepPass) changes(tier calendar.Tier) bool {
	return max(p.Policy.Calendar.Next[tier], p.Policy.Calendar.Former[tier]) > p.Policy.Calendar.Keep[tier]
}

func (p *keepPass) planOf(bucket calendar.Bucket) bucketPlan {
	if p.isRaising() && p.Policy.Calendar.Expires(bucket).Before(p.now) { // it is gone, or was written with the new TTL
		return bucketPlan{}
	} else if bucket.Tier == calendar.Minute {
		return bucketPlan{visit: p.changes(bucket.Tier)}
	}
	plan, known := p.plans[bucket]
	if !known {
		if slices.ContainsFunc(calendar.Tiers[:bucket.Tier], p.changes) {
			plan.inner = slices.DeleteFunc(p.Unexpected(bucket), func(inner calendar.Bucket) bool { return !p.planOf(inner).visit })
		}
		plan.visit = p.changes(bucket.Tier) || len(plan.inner) > 0
		p.plans[bucket] = plan
	}
	return plan
}

// retime sets the TTLs of some places of the job's lane.
func (p *keepPass) retime(ctx context.Context, j *job, refs []store.Ref) error {
	name, now := "shorten", p.now.Add(time.Since(p.began))
	if p.isRaising() {
		name = "lengthen"
	}
	// A page's two keys go together, or the packer could give its new key the TTL of one that was not visited yet.
	runs := slices.Collect(redisrun.Split(refs, func(ref store.Ref) redisrun.Load {
		return redisrun.Load{Args: 4, Bytes: 2 * (len(j.Prefix) + len(ref.Event) + 48), Commands: 4}
	}))
	steps := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		c := j.step(keepScript, name, nil)
		for _, ref := range some {
			at := ref.Location()
			if c.Keys = append(c.Keys, j.Keys.Packed(at)); !at.Sheet {
				c.Keys = append(c.Keys, j.Keys.Plain(at))
			}
			c.Args = append(c.Args, int64(p.Policy.Calendar.TTL(ref.Bucket, now)/time.Second)+1, !at.Sheet)
		}
		steps[n] = c
	}
	results, err := j.session.Run(ctx, steps...)
	if err != nil {
		return err
	}
	var inner []store.Ref
	for n, result := range results {
		var existing []int64
		if err := result.Scan(&existing); err != nil {
			return err
		}
		for _, number := range existing {
			ref := runs[n][number]
			if inner = store.AppendRefs(inner, ref, p.planOf(ref.Bucket).inner); len(inner) >= placesPerRun {
				if err := p.retime(ctx, j, inner); err != nil {
					return err
				}
				inner = inner[:0]
			}
		}
	}
	if len(inner) == 0 {
		return nil
	}
	return p.retime(ctx, j, inner)
}
