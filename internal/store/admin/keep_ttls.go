package admin

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// This file does in the lanes what a change of retention needs: it copies a revision to them, and sets their TTLs.

var (
	//go:embed lua/keep.lua
	keepLua string

	keepScript = newStepScript(keepLua)
)

// ttlsPerBatch bounds the memory that setting TTLs takes.
const ttlsPerBatch = 8192

// copyRevisionToLanes makes writers and folds learn a revision of the retention before they set another TTL.
func (a *Admin) copyRevisionToLanes(ctx context.Context, policy store.KeepPolicy) error {
	keys := a.store.Keys
	args := policy.AppendFields([]any{policy.KeepRevision, policy.JournalTTL()})
	sessions := make([]*store.Session, bitpage.Lanes)
	calls := make([]redisrun.Call, bitpage.Lanes)
	for lane := range bitpage.Lanes {
		sessions[lane] = newSession(a.store, lane)
		laneKeys := []string{keys.EraseLog(lane), keys.Journal(lane), keys.PlainIndex(lane)}
		calls[lane] = stepCall(sessions[lane], keepScript, "copyRevision", laneKeys, args...)
	}
	// All lanes go in one round trip, or a flush would have to sync again for one lane after another.
	var errs laneErrors
	for lane, result := range a.store.RunInSessions(ctx, sessions, calls) {
		errs[lane] = result.Err
	}
	errs.runEach(bitpage.AllLanes, func(lane bitpage.Lane) error { return confirmKeep(ctx, sessions[lane]) })
	return errs.worst(bitpage.AllLanes)
}

// confirmKeep is [store.Session.Confirm], with advice that is about the retention.
func confirmKeep(ctx context.Context, session *store.Session) error {
	err := session.Confirm(ctx)
	if redisrun.CauseOf(err) == redisrun.Unconfirmed {
		return redisrun.Advise(redisrun.Unconfirmed,
			"no replica has confirmed the change of retention, so it waits: check replication",
			errors.New("WAIT timed out"))
	}
	return err
}

// setAllTTLs brings the TTL of every page and sheet in line with a revision that the lanes have a copy of.
func (a *Admin) setAllTTLs(ctx context.Context, revision int64) error {
	// Since the lanes have the revision, this lists every key that has the TTL of an earlier one.
	inventory, err := a.store.Inventory(ctx, "")
	if err != nil {
		return err
	}
	policy := inventory.Metadata.Policy
	if policy.KeepRevision != revision {
		return store.ErrKeepPolicyChanged
	}
	pass := &ttlPass{
		store:     a.store,
		inventory: inventory,
		revision:  revision,
		calendar:  policy.Calendar,
		// By the slower clock, a machine with a wrong date deletes nothing that is kept.
		now:   a.store.RunningSlowerClock(inventory.Metadata),
		plans: map[calendar.Bucket]bucketPlan{},
	}
	pass.began = pass.now()
	pass.walk = inventory.Walk(ttlsPerBatch, func(bucket calendar.Bucket) bool { return pass.planOf(bucket).visit })

	allPages := inventory.Pages()
	pass.addProgress = store.CountProgress(ctx, pass.walk.Count(allPages...))
	var pages [bitpage.Lanes][]bitpage.Page
	var lanes bitpage.LaneSet
	for _, page := range allPages {
		pages[page.Lane] = append(pages[page.Lane], page)
		lanes |= page.Lane.Set()
	}
	var errs laneErrors
	errs.runEach(lanes, func(lane bitpage.Lane) error { return pass.runInLane(ctx, lane, pages[lane]) })
	return cmp.Or(errs.worst(lanes), inventory.Damage)
}

// ttlPass is one attempt to lengthen or to shorten the TTLs for one revision of the retention.
type ttlPass struct {
	store       *store.Store
	inventory   *store.Inventory
	walk        *store.KeyWalk
	revision    int64
	calendar    calendar.Calendar
	now         func() time.Time
	began       time.Time
	addProgress func(refs int)
	// plans is filled while the walk is made, so the lanes only read it.
	plans map[calendar.Bucket]bucketPlan
}

// bucketPlan is what a pass does about one bucket.
type bucketPlan struct {
	visit bool
	// unlisted is the finer buckets that the inventory does not list. They are visited where this bucket's key exists.
	unlisted []calendar.Bucket
}

func (p *ttlPass) isRaising() bool { return p.calendar.Next != calendar.Keep{} }

// changesTier reports whether the pass changes the TTLs of a tier.
func (p *ttlPass) changesTier(tier calendar.Tier) bool {
	return max(p.calendar.Next[tier], p.calendar.Former[tier]) > p.calendar.Keep[tier]
}

func (p *ttlPass) planOf(bucket calendar.Bucket) bucketPlan {
	if p.isRaising() && p.calendar.Expires(bucket).Before(p.began) {
		return bucketPlan{} // its keys are gone, or were written with the new TTL
	}
	if bucket.Tier == calendar.Minute {
		return bucketPlan{visit: p.changesTier(bucket.Tier)}
	}
	if plan, isKnown := p.plans[bucket]; isKnown {
		return plan
	}
	var plan bucketPlan
	finerTiers := calendar.Tiers[:bucket.Tier]
	if slices.ContainsFunc(finerTiers, p.changesTier) {
		for _, finer := range p.inventory.Unlisted(bucket) {
			if p.planOf(finer).visit {
				plan.unlisted = append(plan.unlisted, finer)
			}
		}
	}
	plan.visit = p.changesTier(bucket.Tier) || len(plan.unlisted) > 0
	p.plans[bucket] = plan
	return plan
}

func (p *ttlPass) runInLane(ctx context.Context, lane bitpage.Lane, pages []bitpage.Page) error {
	session := newSession(p.store, lane)
	// A script of this pass that arrives late must not undo a later change.
	session.SetGuards(store.GuardKeepRevision(p.revision))
	for refs := range p.walk.Batches(pages...) {
		if err := p.setTTLs(ctx, session, refs); err != nil {
			return err
		}
		p.addProgress(len(refs))
		_ = p.store.RenewLease(ctx, store.KeepLease) // at worst, another process helps
	}
	return confirmKeep(ctx, session)
}

// setTTLs sets the TTLs of some pages and sheets, and then those of the unlisted buckets inside the ones that exist.
func (p *ttlPass) setTTLs(ctx context.Context, session *store.Session, refs []store.Ref) error {
	existing, err := p.sendTTLs(ctx, session, refs)
	if err != nil {
		return err
	}
	var unlisted []store.Ref
	for i, ref := range existing {
		unlisted = store.AppendRefs(unlisted, ref, p.planOf(ref.Bucket).unlisted)
		isLast := i == len(existing)-1
		if len(unlisted) >= ttlsPerBatch || (isLast && len(unlisted) > 0) {
			if err := p.setTTLs(ctx, session, unlisted); err != nil {
				return err
			}
			unlisted = unlisted[:0]
		}
	}
	return nil
}

// sendTTLs returns those of the pages and sheets that exist.
func (p *ttlPass) sendTTLs(
	ctx context.Context, session *store.Session, refs []store.Ref,
) (existing []store.Ref, err error) {
	step := "shorten"
	if p.isRaising() {
		step = "lengthen"
	}
	now := p.now()
	// A page's two keys go in one script.
	// Otherwise the packer could give its new key the TTL of one that is still to come.
	load := func(ref store.Ref) redisrun.Load {
		return redisrun.Load{Args: 4, Bytes: 2 * (len(p.store.Prefix) + len(ref.Event) + 48), Commands: 4}
	}
	sent := slices.Collect(redisrun.Split(refs, load))
	calls := make([]redisrun.Call, len(sent))
	for i, some := range sent {
		call := stepCall(session, keepScript, step, nil)
		for _, ref := range some {
			seconds := int64(p.calendar.TTL(ref.Bucket, now)/time.Second) + 1
			hasPlainKey := !ref.Sheet
			call.Keys = p.store.Keys.AppendPageKeys(call.Keys, ref.Location())
			call.Args = append(call.Args, seconds, hasPlainKey)
		}
		calls[i] = call
	}
	results, err := session.Run(ctx, calls...)
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		var numbers []int64
		if err := result.Scan(&numbers); err != nil {
			return nil, err
		}
		for _, number := range numbers {
			existing = append(existing, sent[i][number])
		}
	}
	return existing, nil
}
