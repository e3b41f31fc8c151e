package store

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

var (
	claimScript = loadScript("claim")
	foldScript  = loadScript("fold")
)

const (
	// PackLease is how long the pages of a packer that died stay untouched.
	PackLease = 30 * time.Second
	// packsPerLane at a time bound both this process's memory and each script's time.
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
	var lanes []Lane
	for lane := range Lanes {
		if found.meta[laneField(lane)] != "" {
			lanes = append(lanes, lane)
		}
	}
	for len(lanes) > 0 {
		due, more, claimErr := s.claim(ctx, lanes)
		for attempt := 0; attempt < packAttempts && len(due) > 0; attempt++ {
			var foldErr error
			if due, foldErr = s.fold(ctx, due, found.Keep[calendar.Day]); foldErr != nil {
				return foldErr
			}
		}
		lanes, err = more, weightier(err, claimErr)
	}
	return err
}

// claim returns pages to pack, and the lanes that may have more.
func (s *Store) claim(ctx context.Context, lanes []Lane) (due []location, more []Lane, err error) {
	now := s.config.Now()
	calls := make([]call, len(lanes))
	for i, lane := range lanes {
		calls[i] = call{claimScript, []string{s.keys.plainIndex(lane)}, []any{now.Unix(), now.Add(PackLease).Unix(), packsPerLane}}
	}
	for i, result := range s.run(ctx, calls...) {
		due, err = appendLocations(due, lanes[i], result.reply), weightier(err, result.err)
		if len(result.reply) == packsPerLane {
			more = append(more, lanes[i])
		}
	}
	return due, more, err
}

func appendLocations(locations []location, lane Lane, members reply) []location {
	for i := range members {
		locations = append(locations, location{lane, members.text(i)})
	}
	return locations
}

// fold returns the pages that changed while it was at work.
func (s *Store) fold(ctx context.Context, due []location, longestKeep time.Duration) (changed []location, err error) {
	pages := make([]*fetching, len(due))
	for i, at := range due {
		pages[i] = &fetching{at: at, want: plainBytes}
	}
	s.fetch(ctx, pages, nil)

	var calls []call
	var lanes []Lane
	for _, page := range pages { // those of one lane come together
		plain, decodeErr := decodePlain(page.plain)
		if page.err != nil || decodeErr != nil {
			// A bad key is for the flushes and queries that need it to report.
			if CauseOf(page.err) != CauseBadKey {
				err = weightier(err, page.err)
			}
			continue
		}
		if len(lanes) == 0 || lanes[len(lanes)-1] != page.at.lane {
			lanes = append(lanes, page.at.lane)
			calls = append(calls, call{foldScript, []string{s.keys.plainIndex(page.at.lane)}, []any{int64(longestKeep.Seconds())}})
		}
		sum, c := sha1.Sum([]byte(page.plain)), &calls[len(calls)-1]
		c.keys = append(c.keys, s.keys.packed(page.at), s.keys.plain(page.at))
		c.args = append(c.args, page.at.name, page.packed.header, hex.EncodeToString(sum[:]), page.packed.adding(plain))
	}
	for i, result := range s.run(ctx, calls...) {
		changed, err = appendLocations(changed, lanes[i], result.reply), weightier(err, result.err)
		if result.err == nil {
			s.packedPages.Add(uint64(len(calls[i].keys)/2 - len(result.reply)))
		}
	}
	return changed, err
}

// PackedPages returns how many pages Pack has packed.
func (s *Store) PackedPages() uint64 { return s.packedPages.Load() }
