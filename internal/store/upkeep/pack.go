package upkeep

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/claim_pages.lua
	claimPagesLua string
	//go:embed lua/pack.lua
	packLua string

	claimPagesScript = store.NewScript(claimPagesLua)
	packScript       = store.NewScript(store.ExpiryLua, packLua)
)

const (
	// PackLease is how long the pages of a packer that died stay untouched.
	PackLease = 30 * time.Second
	// packsPerLane are leased at a time, so that they are done before the lease ends.
	packsPerLane = 32
	packAttempts = 3
)

// Pack merges the plain pages of closed buckets into packed ones, whoever wrote
// them. It only saves memory and query time, and may stop at any point.
func (k *Keeper) Pack(ctx context.Context) error {
	found, err := k.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	lanes := slices.Collect(found.Meta.UsedLanes().All())
	for len(lanes) > 0 {
		due, more, claimErr := k.claimPages(ctx, lanes)
		for attempt := 0; attempt < packAttempts && len(due) > 0; attempt++ {
			var packErr error
			due, packErr = k.pack(ctx, due, found.Policy.Calendar.Widest().Keep[calendar.Day])
			err = redisrun.Worst(err, packErr)
		}
		if lanes, err = more, redisrun.Worst(err, claimErr); redisrun.StopsWork(err) && !k.Redis.Sharded() {
			break
		}
	}
	return err
}

// claimPages returns pages to pack, and the lanes that may have more.
func (k *Keeper) claimPages(ctx context.Context, lanes []bitpage.Lane) (due []store.Location, more []bitpage.Lane, err error) {
	now := k.Now()
	calls := make([]redisrun.Call, len(lanes))
	for i, lane := range lanes {
		calls[i] = claimPagesScript.Call([]string{k.Keys.PlainIndex(lane)}, now.Unix(), now.Add(PackLease).Unix(), packsPerLane)
	}
	for i, result := range k.Redis.Run(ctx, calls...) {
		var members []string
		err = redisrun.Worst(err, result.Scan(&members))
		if due = appendLocations(due, lanes[i], members); len(members) == packsPerLane {
			more = append(more, lanes[i])
		}
	}
	return due, more, err
}

func appendLocations(locations []store.Location, lane bitpage.Lane, members []string) []store.Location {
	for _, member := range members {
		locations = append(locations, store.Location{Lane: lane, Name: member})
	}
	return locations
}

// pack returns the pages that changed while it was at work.
func (k *Keeper) pack(ctx context.Context, due []store.Location, longestKeep time.Duration) (changed []store.Location, err error) {
	pages := make([]*store.StoredPage, len(due))
	for i, at := range due {
		pages[i] = &store.StoredPage{At: at}
	}
	stopped := k.Store.FetchEach(ctx, pages, func(pages []*store.StoredPage) error {
		var byLane [bitpage.Lanes][]swap
		for _, page := range pages {
			// A bad key is for the flushes and queries that need it to report.
			if redisrun.StopsWork(page.Err) {
				return page.Err
			} else if page.Err == nil {
				byLane[page.At.Lane] = append(byLane[page.At.Lane], swap{page, page.Packing()})
			}
		}
		var calls []redisrun.Call
		var swaps [][]swap
		for lane := range bitpage.Lanes {
			for some := range redisrun.Split(byLane[lane], swap.load) {
				c := packScript.Call([]string{k.Keys.State(lane), k.Keys.Expiry(lane), k.Keys.PlainIndex(lane)}, int64(longestKeep.Seconds()))
				for _, page := range some {
					c.Keys = append(c.Keys, k.Keys.Packed(page.At), k.Keys.Plain(page.At))
					c.Args = append(c.Args, page.At.Name, page.Header(), page.PlainSum(), page.value)
				}
				calls, swaps = append(calls, c), append(swaps, some)
			}
		}
		for i, result := range k.Redis.Run(ctx, calls...) {
			var members []string
			if scanErr := result.Scan(&members); scanErr != nil {
				err = redisrun.Worst(err, scanErr)
				continue
			}
			changed = appendLocations(changed, swaps[i][0].At.Lane, members)
			k.packedPages.Add(uint64(len(swaps[i]) - len(members)))
		}
		return nil
	})
	return changed, redisrun.Worst(err, stopped)
}

// swap is a page as it was read, and the packed value to put in its place, if any.
type swap struct {
	*store.StoredPage
	value []byte
}

func (p swap) load() redisrun.Load {
	return redisrun.Load{Args: 6, Bytes: 3*len(p.At.Name) + p.PlainBytes() + len(p.value), Commands: 8}
}

// PackedPages returns how many pages Pack has packed.
func (k *Keeper) PackedPages() uint64 { return k.packedPages.Load() }
