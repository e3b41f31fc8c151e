package store

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	claimScript = redisrun.NewScript(lua("claim"))
	foldScript  = redisrun.NewScript(lua("fold"))
)

const (
	// PackLease is how long the pages of a packer that died stay untouched.
	PackLease = 30 * time.Second
	// packsPerLane are leased at a time, so that they are done before the lease ends.
	packsPerLane = 32
	packAttempts = 3
)

// Pack folds the plain pages of closed buckets into packed ones, whoever wrote
// them. It only saves memory and query time, and may stop at any point.
func (s *Store) Pack(ctx context.Context) error {
	found, err := s.survey(ctx, false)
	if err != nil {
		return err
	}
	var lanes []bitpage.Lane
	for lane := range bitpage.Lanes {
		if found.meta[laneField(lane)] != "" {
			lanes = append(lanes, lane)
		}
	}
	for len(lanes) > 0 {
		due, more, claimErr := s.claim(ctx, lanes)
		for attempt := 0; attempt < packAttempts && len(due) > 0; attempt++ {
			var foldErr error
			due, foldErr = s.fold(ctx, due, found.Keep[calendar.Day])
			err = redisrun.Worst(err, foldErr)
		}
		if lanes, err = more, redisrun.Worst(err, claimErr); redisrun.StopsWork(err) && !s.Sharded() {
			break
		}
	}
	return err
}

// claim returns pages to pack, and the lanes that may have more.
func (s *Store) claim(ctx context.Context, lanes []bitpage.Lane) (due []location, more []bitpage.Lane, err error) {
	now := s.config.Now()
	calls := make([]redisrun.Call, len(lanes))
	for i, lane := range lanes {
		calls[i] = claimScript.Call([]string{s.keys.plainIndex(lane)}, now.Unix(), now.Add(PackLease).Unix(), packsPerLane)
	}
	for i, result := range s.Run(ctx, calls...) {
		var members []string
		err = redisrun.Worst(err, result.Scan(&members))
		if due = appendLocations(due, lanes[i], members); len(members) == packsPerLane {
			more = append(more, lanes[i])
		}
	}
	return due, more, err
}

func appendLocations(locations []location, lane bitpage.Lane, members []string) []location {
	for _, member := range members {
		locations = append(locations, location{lane, member})
	}
	return locations
}

// fold returns the pages that changed while it was at work.
func (s *Store) fold(ctx context.Context, due []location, longestKeep time.Duration) (changed []location, err error) {
	pages := make([]*fetching, len(due))
	for i, at := range due {
		pages[i] = &fetching{at: at, want: plainBytes}
	}
	stopped := s.fetchEach(ctx, pages, func(pages []*fetching) error {
		var byLane [bitpage.Lanes][]swap
		for _, page := range pages {
			// A bad key is for the flushes and queries that need it to report.
			if plain, decodeErr := bitpage.DecodePlain(page.plain); redisrun.StopsWork(page.err) {
				return page.err
			} else if page.err == nil && decodeErr == nil {
				byLane[page.at.lane] = append(byLane[page.at.lane], swap{page, page.packed.Adding(plain)})
			}
		}
		var calls []redisrun.Call
		var swaps [][]swap
		for lane := range bitpage.Lanes {
			for some := range redisrun.Split(byLane[lane], swap.load) {
				c := foldScript.Call([]string{s.keys.plainIndex(lane)}, int64(longestKeep.Seconds()))
				for _, page := range some {
					sum := sha1.Sum([]byte(page.plain))
					c.Keys = append(c.Keys, s.keys.packed(page.at), s.keys.plain(page.at))
					c.Args = append(c.Args, page.at.name, page.packed.Header, hex.EncodeToString(sum[:]), page.value)
				}
				calls, swaps = append(calls, c), append(swaps, some)
			}
		}
		for i, result := range s.Run(ctx, calls...) {
			var members []string
			if scanErr := result.Scan(&members); scanErr != nil {
				err = redisrun.Worst(err, scanErr)
				continue
			}
			changed = appendLocations(changed, swaps[i][0].at.lane, members)
			s.packedPages.Add(uint64(len(swaps[i]) - len(members)))
		}
		return nil
	})
	return changed, redisrun.Worst(err, stopped)
}

// swap is a page as it was read, and the packed value to put in its place, if any.
type swap struct {
	*fetching
	value []byte
}

func (s swap) load() redisrun.Load {
	return redisrun.Load{Args: 6, Bytes: 3*len(s.at.name) + len(s.plain) + len(s.value), Commands: 8}
}

// PackedPages returns how many pages Pack has packed.
func (s *Store) PackedPages() uint64 { return s.packedPages.Load() }
