package admin

import (
	"context"
	_ "embed"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
)

var (
	//go:embed lua/reclaim.lua
	reclaimLua string

	reclaimScript = newStepScript(store.OrdinalsLua, reclaimLua)
)

// nameLanes is the lanes that have a dictionary.
const nameLanes = bitpage.AllLanes &^ bitpage.SmallIDLanes

// Reclaim removes the names that are in no page, and returns how many, also after an error.
func (a *Admin) Reclaim(ctx context.Context) (int, error) {
	if err := a.store.Redis.Acquire(ctx, a.reclaimLock, 1); err != nil {
		return 0, err
	}
	defer a.reclaimLock.Release(1)
	if _, err := a.store.ReadMetadata(ctx); err != nil {
		return 0, err
	}
	addProgress := store.CountProgress(ctx, nameLanes.Len())
	var removed atomic.Int64
	var errs laneErrors
	errs.runEach(nameLanes, func(lane bitpage.Lane) error {
		defer addProgress(1)
		return afterFailover.Do(ctx, func() error {
			r := &laneReclaim{store: a.store, compactor: a.compactor, lane: lane, session: newSession(a.store, lane)}
			err := r.run(ctx)
			removed.Add(r.removed)
			return err
		})
	})
	err := errs.worst(nameLanes)
	if redisrun.IsStale(err) {
		err = fault.New(fault.ErrUnavailable, "another process is reclaiming names too, "+
			"or Redis keeps losing writes, as when it evicts keys for lack of memory: try again later")
	}
	if removed.Load() > 0 {
		a.store.Log.Info("reclaimed unused names", zap.Int64("names", removed.Load()))
	}
	return int(removed.Load()), err
}

// laneReclaim is one attempt to reclaim the names of one lane.
type laneReclaim struct {
	store     *store.Store
	compactor *compact.Compactor
	lane      bitpage.Lane
	session   *store.Session

	// dictionary is as it was at the start. Later names are left alone.
	dictionary store.Dictionary
	// unused is the ordinals that no search has found, and that are still to be dealt with.
	unused  *roaring.Bitmap
	removed int64
}

// run takes the steps of a reclaim in order. docs/storage.md lists them by the same numbers.
func (r *laneReclaim) run(ctx context.Context) error {
	partition := r.lane.Partition()
	found := r.store.LookUpEach(ctx, nil, [bitpage.Partitions]store.DictionaryVersions{})
	if err := found.Errs[partition]; err != nil {
		return err
	}
	r.dictionary = found.Dictionary
	r.unused = roaring.New()
	r.unused.AddRange(0, uint64(r.dictionary.LatestVersions()[partition].Count))
	if r.unused.IsEmpty() {
		return nil
	}

	// 1. Read every page, and list the named ordinals that are in none as candidates, a bounded number at a time.
	if err := r.search(ctx, 0, r.unused.Maximum()); err != nil {
		return err
	}
	for {
		candidates, err := r.nextCandidates(ctx)
		if err != nil || len(candidates) == 0 {
			return err
		}
		if err := r.listCandidates(ctx, candidates); err != nil {
			return err
		}
		// 2. Make writers resolve their names again, which takes those names off the list.
		// This is not in the pipeline of step 1, where a redirect could put it before a part of the list.
		if err := r.session.RunOne(ctx, r.call("stopWriters", nil)); err != nil {
			return err
		}
		// 3. Read the candidates' pages again, which finds whatever was written before step 2.
		if err := r.search(ctx, candidates[0], candidates[len(candidates)-1]); err != nil {
			return err
		}
		// 4. Remove the names that are still listed and in no page.
		if err := r.removeNames(ctx, candidates); err != nil {
			return err
		}
	}
}

// call returns the call of one step of lua/reclaim.lua.
func (r *laneReclaim) call(step string, ordinals []uint32) redisrun.Call {
	keys := []string{r.store.Keys.Reclaiming(r.lane), r.store.Keys.Names(r.lane), r.store.Keys.Ordinals(r.lane)}
	return stepCall(r.session, reclaimScript, step, keys, redisrun.AppendPointers(nil, ordinals)...)
}

// search folds the lane, reads the pages that hold a range of ordinals, and takes their users out of r.unused.
// Any damage stops it, since a damaged key may hold anybody.
func (r *laneReclaim) search(ctx context.Context, lowest, highest uint32) error {
	if err := r.compactor.Fold(ctx, r.lane.Set()); err != nil {
		return err
	}
	inventory, err := r.store.Inventory(ctx, "")
	if err != nil {
		return err
	}
	if inventory.Damage != nil {
		return inventory.Damage
	}
	walk := inventory.Walk(store.PagesPerTrip, store.EveryBucket)
	for first := lowest - lowest%bitpage.Bits; first <= highest; first += bitpage.Bits {
		page := bitpage.BitIn(r.lane, first).Page
		inventory.AddSheetPage(page)
		for refs := range walk.Batches(page) {
			if !r.unused.IntersectsWithInterval(uint64(first), uint64(first)+bitpage.Bits) {
				break // every ordinal of the page has been found
			}
			if err := r.searchIn(ctx, page, refs); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *laneReclaim) searchIn(ctx context.Context, page bitpage.Page, refs []store.Ref) error {
	return r.store.FetchEach(ctx, store.NewStoredPages(refs, store.Want{}), func(fetched []*store.StoredPage) error {
		used := roaring.New()
		for _, stored := range fetched {
			if stored.Err != nil {
				return stored.Err
			}
			stored.AddUsersTo(used)
		}
		r.unused.AndNot(roaring.AddOffset(used, page.Base()))
		return nil
	})
}

// nextCandidates returns the lowest unused ordinals that still have a name, and takes those without one out of r.unused.
func (r *laneReclaim) nextCandidates(ctx context.Context) (candidates []uint32, err error) {
	const (
		mostCandidates = 100_000 // which bounds what a reclaim adds to Redis
		namesPerRead   = 8192
	)
	unused := r.unused.Clone().Iterator()
	for unused.HasNext() && len(candidates) < mostCandidates {
		page := bitpage.BitIn(r.lane, unused.PeekNext()).Page
		var offsets []uint32
		for unused.HasNext() && unused.PeekNext() < page.Base()+bitpage.Bits && len(offsets) < namesPerRead {
			offsets = append(offsets, unused.Next()-page.Base())
		}
		names, err := r.store.Names(ctx, &r.dictionary, page, offsets)
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			ordinal := page.Base() + offsets[i]
			if name == "" {
				r.unused.Remove(ordinal)
			} else {
				candidates = append(candidates, ordinal)
			}
		}
	}
	return candidates, nil
}

// listCandidates makes the lane's list of candidates this reclaim's own, and fills it.
func (r *laneReclaim) listCandidates(ctx context.Context, candidates []uint32) error {
	r.session.SetGuards()
	if err := r.session.RunOne(ctx, r.call("begin", nil)); err != nil {
		return err
	}
	// A second reclaim takes the list over, which stops this one.
	r.session.SetGuards(store.Guard{Field: "reclaimer", Value: r.session.Token()})
	load := func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Commands: 1} }
	var calls []redisrun.Call
	for some := range redisrun.Split(candidates, load) {
		calls = append(calls, r.call("list", some))
	}
	_, err := r.session.Run(ctx, calls...)
	return err
}

// removeNames removes the names of the candidates that are still unused and still listed. It ends the list.
func (r *laneReclaim) removeNames(ctx context.Context, candidates []uint32) error {
	var stillUnused []uint32
	for _, ordinal := range candidates {
		if r.unused.Contains(ordinal) {
			stillUnused = append(stillUnused, ordinal)
			r.unused.Remove(ordinal)
		}
	}
	load := func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Commands: 10} }
	var calls []redisrun.Call
	for some := range redisrun.Split(stillUnused, load) {
		calls = append(calls, r.call("remove", some))
	}
	results, err := r.session.Run(ctx, calls...)
	if err != nil {
		return err
	}
	var total int64 // each script returns how many have been removed from this list so far
	for _, result := range results {
		var soFar int64
		if err := result.Scan(&soFar); err != nil {
			return err
		}
		total = max(total, soFar)
	}
	r.removed += total
	return r.session.RunOne(ctx, r.call("finish", nil))
}
