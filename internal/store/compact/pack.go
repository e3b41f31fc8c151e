package compact

import (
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

var (
	//go:embed lua/claim_pages.lua
	claimPagesLua string
	//go:embed lua/pack.lua
	packLua string

	claimPagesScript = store.NewScript(claimPagesLua)
	packScript       = store.NewScript(store.ExpiryLua, store.RewriteLua, packLua)
)

const (
	// PackLease is how long the pages that a packer has claimed are left to it.
	PackLease = 30 * time.Second
	// pagesPerClaim is how many pages of a lane are claimed at a time, so that they are done before the lease ends.
	pagesPerClaim = 32
)

// Pack merges the plain pages of closed buckets into packed ones, whoever wrote
// them. It only saves memory and query time, and may stop at any point.
func (c *Compactor) Pack(ctx context.Context) error {
	found, err := c.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	longestTTL := found.Policy.Calendar.Widest().Keep[calendar.Day]
	lanes := slices.Collect(found.Meta.UsedLanes().All())
	for len(lanes) > 0 {
		pages, lanesWithMore, claimErr := c.claimPages(ctx, lanes)
		err = redisrun.Worst(err, c.packPages(ctx, pages, longestTTL))
		err = redisrun.Worst(err, claimErr)
		if redisrun.StopsWork(err) && !c.store.Redis.Sharded() {
			break
		}
		lanes = lanesWithMore
	}
	return err
}

// PackedPages returns how many pages Pack has packed.
func (c *Compactor) PackedPages() uint64 { return c.packedPages.Load() }

// claimPages returns pages that are due, and the lanes that may have more.
func (c *Compactor) claimPages(
	ctx context.Context, lanes []bitpage.Lane,
) (pages []*store.StoredPage, lanesWithMore []bitpage.Lane, err error) {
	now := c.store.Now()
	calls := make([]redisrun.Call, len(lanes))
	for i, lane := range lanes {
		keys := []string{c.store.Keys.PlainIndex(lane)}
		calls[i] = claimPagesScript.Call(keys, now.Unix(), now.Add(PackLease).Unix(), pagesPerClaim)
	}
	for i, result := range c.store.Redis.Run(ctx, calls...) {
		var members []string
		err = redisrun.Worst(err, result.Scan(&members))
		for _, member := range members {
			pages = append(pages, &store.StoredPage{At: store.Location{Lane: lanes[i], Name: member}})
		}
		if len(members) == pagesPerClaim {
			lanesWithMore = append(lanesWithMore, lanes[i])
		}
	}
	return pages, lanesWithMore, err
}

// packPages gives fallbackTTL to any page that has lost its own.
func (c *Compactor) packPages(ctx context.Context, pages []*store.StoredPage, fallbackTTL time.Duration) error {
	keys := c.store.Keys
	packed, err := c.store.Rewrite(ctx, pages, store.Rewrite{
		Edit: mergePlainIntoPacked,
		NewCall: func(lane bitpage.Lane) redisrun.Call {
			return packScript.Call(
				[]string{keys.State(lane), keys.Expiry(lane), keys.PlainIndex(lane)},
				int64(fallbackTTL.Seconds()))
		},
		Attempts: 3,
	})
	c.packedPages.Add(uint64(packed))
	if errors.Is(err, redisrun.ErrConflict) {
		return nil // a page that keeps changing is due again when its lease ends
	}
	return err
}

func mergePlainIntoPacked(_ context.Context, pages []*store.StoredPage) ([]store.Replacement, error) {
	var replacements []store.Replacement
	for _, page := range pages {
		if page.Err != nil {
			continue // a bad key is for the flushes and queries that need it to report
		}
		replacements = append(replacements, store.Replacement{
			Page:  page,
			Value: page.Packing(),
			Args:  []any{page.At.Name, page.PlainSum()},
			Load:  redisrun.Load{Bytes: page.PlainBytes(), Commands: 4},
		})
	}
	return replacements, nil
}
