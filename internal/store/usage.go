package store

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/usage.lua
	usageLua string

	usageScript = NewScript(usageLua)
)

// Usage is how much a namespace holds of what has a limit.
type Usage struct {
	Names, Events int
	Erases        int // in the erase logs, or -1 if the user may not count them
	Holders       int // of connections, or -1 if the user may not read them
	UnfoldedBytes int64
	UnfoldedAge   time.Duration // as by NoteJournal
}

// Usage measures the namespace. It takes one round trip, and fails unless every lane answers.
func (s *Store) Usage(ctx context.Context) (usage Usage, err error) {
	var calls []redisrun.Call
	for lane := range bitpage.Lanes {
		keys := []string{s.Keys.State(lane), s.Keys.Ordinals(lane), s.Keys.EraseLog(lane)}
		calls = append(calls, usageScript.Call(keys, "HLEN"))
	}
	metaKeys := []string{s.Keys.Meta(), s.Keys.Events(), s.Keys.EraseLog(bitpage.MetaLane)}
	calls = append(calls, usageScript.Call(metaKeys, "SCARD"), redisrun.Plain("hget", s.Keys.ConnectionState(), "holders"))
	results := s.Redis.Run(ctx, calls...)
	for lane := range bitpage.Lanes {
		var names, erases int
		var head, folded int64
		if err := results[lane].Scan(&names, &head, &folded, &erases); err != nil {
			return Usage{}, err
		}
		usage.Names += names
		if erases < 0 || usage.Erases < 0 {
			usage.Erases = -1
		} else {
			usage.Erases += erases
		}
		usage.UnfoldedBytes += head - folded
		usage.UnfoldedAge = max(usage.UnfoldedAge, s.NoteJournal(lane, head, folded))
	}
	if err := results[bitpage.Lanes].Scan(&usage.Events); err != nil {
		return Usage{}, err
	}
	usage.Holders = holdersIn(results[bitpage.Lanes+1])
	return usage, nil
}

// holdersIn returns -1 for any failure, since the rest of the usage is of use without connections.
func holdersIn(result redisrun.Result) int {
	var field string
	if err := result.Scan(&field); err != nil {
		return -1
	}
	holders, err := strconv.Atoi(cmp.Or(field, "0"))
	if err != nil {
		return -1
	}
	return holders
}

// backlogs has, for each lane, when this process first saw the heads that the fold mark has not passed, oldest first.
type backlogs struct {
	mu    sync.Mutex
	lanes [bitpage.Lanes][]seenHead
}

// NoteJournal takes in a look at a lane, and returns for how long this process has known of its oldest
// unfolded record. That is never more than the record's age, which is not stored: its minute may be a back-fill's.
func (s *Store) NoteJournal(lane bitpage.Lane, head, folded int64) time.Duration {
	const remembered = 64
	now := s.Now()
	s.backlogs.mu.Lock()
	defer s.backlogs.mu.Unlock()
	// A head beyond this one is of records that a failover has taken back.
	seen := slices.DeleteFunc(s.backlogs.lanes[lane], func(h seenHead) bool {
		return h.offset <= folded || h.offset > head
	})
	if len(seen) == remembered { // keep every other one
		for i := range remembered / 2 {
			seen[i] = seen[2*i]
		}
		seen = seen[:remembered/2]
	}
	if head > folded && (len(seen) == 0 || seen[len(seen)-1].offset < head) {
		seen = append(seen, seenHead{head, now})
	}
	s.backlogs.lanes[lane] = seen
	if len(seen) == 0 {
		return 0
	}
	return max(0, now.Sub(seen[0].at))
}
