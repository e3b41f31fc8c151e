package upkeep

import (
	"context"
	_ "embed"
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/progress"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/reclaim.lua
	reclaimLua string

	reclaimScript = jobScript(store.OrdinalsLua, reclaimLua)
)

// mostMarked ordinals of a lane at a time bound what a reclaim adds to Redis.
const mostMarked = 100_000

// Reclaim removes the names that are in no page, and returns how many, also after an error.
func (k *Keeper) Reclaim(ctx context.Context) (int, error) {
	if err := k.Redis.Acquire(ctx, k.reclaimTurn, 1); err != nil {
		return 0, err
	}
	defer k.reclaimTurn.Release(1)
	if _, err := k.ReadMetadata(ctx); err != nil {
		return 0, err
	}
	const lanes = bitpage.AllLanes &^ bitpage.SmallIDLanes
	count := progress.Counter(ctx, lanes.Len())
	var removed atomic.Int64
	var errs laneErrors
	errs.each(lanes, func(lane bitpage.Lane) error {
		defer count(1)
		return untilCurrent(func() error { return (&reclaimer{job: k.newJob(lane), removed: &removed}).reclaim(ctx) })
	})
	err := errs.worst(lanes)
	if redisrun.CauseOf(err) == redisrun.Stale {
		err = fault.New(fault.ErrUnavailable, "another process is reclaiming names too, or Redis keeps losing writes, as when it evicts keys for lack of memory: try again later")
	}
	if removed.Load() > 0 {
		k.Log.Info("reclaimed unused names", zap.Int64("names", removed.Load()))
	}
	return int(removed.Load()), err
}

// reclaimer is one attempt to reclaim the names of one lane.
type reclaimer struct {
	*job
	dictionary store.Dictionary // as it was at the start; later names are left alone
	removed    *atomic.Int64
	unused     *roaring.Bitmap // the ordinals that no search has found, and that have not been dealt with
}

func (r *reclaimer) reclaim(ctx context.Context) error {
	found := r.LookUpEach(ctx, nil, [bitpage.Partitions]store.DictionaryVersions{})
	if err := found.Errs[r.lane.Partition()]; err != nil {
		return err
	}
	r.dictionary, r.unused = found.Dictionary, roaring.New()
	r.unused.AddRange(0, uint64(r.dictionary.LatestVersions()[r.lane.Partition()].Count))
	if r.unused.IsEmpty() {
		return nil
	} else if err := r.search(ctx, 0, r.unused.Maximum()); err != nil {
		return err
	}
	for {
		candidates, err := r.nextCandidates(ctx)
		if err != nil || len(candidates) == 0 {
			return err
		}
		if err := r.mark(ctx, candidates); err != nil {
			return err
		}
		// Whatever was written before the marks is found now. Whoever writes later unmarks the name.
		if err := r.search(ctx, candidates[0], candidates[len(candidates)-1]); err != nil {
			return err
		}
		if err := r.remove(ctx, candidates); err != nil {
			return err
		}
	}
}

// search takes the users of the pages that have some ordinals out of unused.
// Any damage stops it, since a damaged key may hold anybody.
func (r *reclaimer) search(ctx context.Context, lowest, highest uint32) error {
	if err := r.Fold(ctx, r.lane.Set()); err != nil {
		return err
	}
	places, err := r.Inventory(ctx, "")
	if err != nil {
		return err
	} else if places.Damage != nil {
		return places.Damage
	}
	for first := lowest - lowest%bitpage.Bits; first <= highest; first += bitpage.Bits {
		page := bitpage.BitIn(r.lane, first).Page
		places.SheetPages[page] = true // whatever the meta's list says
		for refs := range places.Refs(page, store.PagesPerTrip) {
			if !r.unused.IntersectsWithInterval(uint64(first), uint64(first)+bitpage.Bits) {
				break
			} else if err := r.searchIn(ctx, page, refs); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reclaimer) searchIn(ctx context.Context, page bitpage.Page, refs []store.Ref) error {
	fetches := make([]*store.StoredPage, len(refs))
	for i, ref := range refs {
		fetches[i] = store.NewStoredPage(ref, store.Want{})
	}
	return r.Store.FetchEach(ctx, fetches, func(read []*store.StoredPage) error {
		used := roaring.New()
		for _, fetch := range read {
			if fetch.Err != nil {
				return fetch.Err
			}
			fetch.AddUsersTo(used)
		}
		r.unused.AndNot(roaring.AddOffset(used, page.Base()))
		return nil
	})
}

// nextCandidates returns the lowest unused ordinals that still have a name.
func (r *reclaimer) nextCandidates(ctx context.Context) (candidates []uint32, err error) {
	const namesPerRead = 8192
	for next := r.unused.Clone().Iterator(); next.HasNext() && len(candidates) < mostMarked; {
		page := bitpage.BitIn(r.lane, next.PeekNext()).Page
		var offsets []uint32
		for next.HasNext() && next.PeekNext() < page.Base()+bitpage.Bits && len(offsets) < namesPerRead {
			offsets = append(offsets, next.Next()-page.Base())
		}
		names, err := r.Names(ctx, &r.dictionary, page, offsets)
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			if ordinal := page.Base() + offsets[i]; name == "" {
				r.unused.Remove(ordinal)
			} else {
				candidates = append(candidates, ordinal)
			}
		}
	}
	return candidates, nil
}

func (r *reclaimer) mark(ctx context.Context, ordinals []uint32) error {
	r.session.SetGuards()
	if err := r.session.RunOne(ctx, r.reclaimStep("begin", nil)); err != nil {
		return err
	}
	r.session.SetGuards(store.Guard{Field: "reclaimer", Value: r.token})
	var steps []redisrun.Call
	for some := range redisrun.Split(ordinals, func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Commands: 1} }) {
		steps = append(steps, r.reclaimStep("mark", some))
	}
	if _, err := r.session.Run(ctx, steps...); err != nil {
		return err
	}
	// Not in their pipeline, where a redirect could put it before one of them.
	return r.session.RunOne(ctx, r.reclaimStep("stamp", nil))
}

// remove deals with the candidates: those that are still unused and still marked lose their names.
func (r *reclaimer) remove(ctx context.Context, candidates []uint32) error {
	candidates = slices.DeleteFunc(candidates, func(ordinal uint32) bool { return !r.unused.CheckedRemove(ordinal) })
	var steps []redisrun.Call
	for some := range redisrun.Split(candidates, func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Commands: 10} }) {
		steps = append(steps, r.reclaimStep("remove", some))
	}
	results, err := r.session.Run(ctx, steps...)
	if err != nil {
		return err
	}
	var removed int64
	for _, result := range results {
		var soFar int64
		if err := result.Scan(&soFar); err != nil {
			return err
		}
		removed = max(removed, soFar)
	}
	r.removed.Add(removed)
	return r.session.RunOne(ctx, r.reclaimStep("finish", nil))
}

// reclaimStep returns the call of one step of lua/reclaim.lua.
func (r *reclaimer) reclaimStep(name string, ordinals []uint32) redisrun.Call {
	keys := []string{r.Keys.Reclaiming(r.lane), r.Keys.Names(r.lane), r.Keys.Ordinals(r.lane)}
	return r.step(reclaimScript, name, keys, redisrun.AppendPointers(nil, ordinals)...)
}
