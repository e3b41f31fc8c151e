package store

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/removals.lua
	removalsLua string

	removalsScript = NewScript(EraseLogLua, removalsLua)
)

const (
	// removalsRecentFor is for how long an erase or a drop is reported.
	removalsRecentFor = 7 * 24 * time.Hour
	// erasesTogetherWithin is the longest pause, in seconds, between erases that are reported as one removal.
	erasesTogetherWithin = 10 * 60
	// mostRemovals is how many of each kind are reported. The oldest then stands for all before it.
	mostRemovals = 5
	// removalsPerScript and removalRounds bound the work of one call. The next call goes on from there.
	removalsPerScript = 250
	removalRounds     = 2
)

// Removal is some erases, or some drops, from the first to the last in Unix seconds by Redis's clock.
type Removal struct {
	First, Last int64
	Count       int
	// Event is the one that all of them were about, or "".
	Event string
}

// Removals is the recent erases and drops, each oldest first. It names no user.
type Removals struct {
	Erases, Drops []Removal
	// UncountedUntil is the time of the latest removal if the erase logs have not been read to their end, or 0.
	UncountedUntil int64
}

// removalTally is what has been read of the erase logs. It never changes once the store has it.
type removalTally struct {
	Removals
	// epoch and announced are the meta's epoch and its count of removals, which show if Redis has lost any.
	epoch     string
	announced int64
	// notice is the erase notice for which nothing is left to read.
	notice string
	// readUntil is the score of the last entry that has been read from each lane.
	readUntil [bitpage.Lanes]int64
}

// RecentRemovals reads the entries of the erase logs that are new to it.
// It does no I/O unless the metadata tells of a removal since the last call.
func (s *Store) RecentRemovals(ctx context.Context, found *Metadata) Removals {
	since := found.RedisTime.Add(-removalsRecentFor)
	latest := timeOfNotice(found.Meta.EraseNotice)
	if latest < since.Unix() {
		return Removals{}
	}
	tally := removalTally{epoch: found.Meta.Epoch}
	if known := s.removals.Load(); known != nil && known.epoch == tally.epoch && known.announced <= found.Meta.Removals {
		tally = *known
	}
	tally.announced = found.Meta.Removals
	tally.Erases = removalsSince(tally.Erases, since)
	tally.Drops = removalsSince(tally.Drops, since)

	if tally.notice != found.Meta.EraseNotice {
		err := s.readRemovals(ctx, &tally, since)
		tally.UncountedUntil = 0
		if err != nil {
			tally.UncountedUntil = latest
		}
		if cause := redisrun.CauseOf(err); err == nil || cause == redisrun.Denied || cause == redisrun.BadKey {
			tally.notice = found.Meta.EraseNotice // asking again at once would be of no use
		}
	}
	s.removals.Store(&tally)
	return tally.Removals
}

// timeOfNotice reads the seconds of "TOKEN.SECONDS.MICROSECONDS", which unique in the scripts' prelude writes.
func timeOfNotice(notice string) int64 {
	parts := strings.Split(notice, ".")
	if len(parts) < 3 {
		return 0
	}
	return numberOrZero(parts[len(parts)-2])
}

// removalsSince returns a new slice.
func removalsSince(removals []Removal, since time.Time) []Removal {
	return slices.DeleteFunc(slices.Clone(removals), func(r Removal) bool { return r.Last < since.Unix() })
}

var errMoreRemovals = errors.New("the erase logs have more entries than one call reads")

func (s *Store) readRemovals(ctx context.Context, tally *removalTally, since time.Time) error {
	rounds := 0
	run := func(lanes []bitpage.Lane) []redisrun.Result {
		rounds++
		if rounds > removalRounds {
			return []redisrun.Result{{Err: errMoreRemovals}}
		}
		calls := make([]redisrun.Call, len(lanes))
		for i, lane := range lanes {
			after := max(tally.readUntil[lane], since.UnixMicro())
			calls[i] = removalsScript.Call([]string{s.Keys.EraseLog(lane)}, after, removalsPerScript)
		}
		return s.Redis.Run(ctx, calls...)
	}
	take := func(_ bitpage.Lane, entries []EraseLogEntry, rest redisrun.Result) error {
		for _, entry := range entries {
			tally.add(entry)
		}
		return rest.Err
	}
	return ReadEraseLogs(slices.Collect(bitpage.AllLanes.All()), run, take)
}

func (t *removalTally) add(entry EraseLogEntry) {
	t.readUntil[entry.Lane] = entry.Score
	at := time.UnixMicro(entry.Score).Unix()
	digest, event, _ := strings.Cut(entry.Member, ":")
	removal := Removal{First: at, Last: at, Count: 1, Event: event}
	switch {
	case digest != "":
		t.Erases = withErase(t.Erases, removal)
	case entry.Lane == 0: // every lane logs each drop
		t.Drops = withOldestJoined(append(t.Drops, removal))
	}
}

// withErase takes erases in any order, since each lane has its own log.
func withErase(erases []Removal, erase Removal) []Removal {
	erases = append(erases, erase)
	slices.SortFunc(erases, func(a, b Removal) int { return cmp.Compare(a.First, b.First) })
	joined := erases[:1]
	for _, next := range erases[1:] {
		if last := &joined[len(joined)-1]; next.First <= last.Last+erasesTogetherWithin {
			last.join(next)
		} else {
			joined = append(joined, next)
		}
	}
	return withOldestJoined(joined)
}

func withOldestJoined(removals []Removal) []Removal {
	if len(removals) <= mostRemovals {
		return removals
	}
	removals[0].join(removals[1])
	return slices.Delete(removals, 1, 2)
}

// join takes in a removal that began no earlier.
func (r *Removal) join(later Removal) {
	r.Last = max(r.Last, later.Last)
	r.Count += later.Count
	if r.Event != later.Event {
		r.Event = ""
	}
}
