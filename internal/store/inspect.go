package store

import (
	"context"
	_ "embed"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/inspect.lua
	inspectLua string

	inspectScript = NewScript(VersionsLua, ExpiryLua, inspectLua)
)

// ReceiptTTL outlasts any pause of a live process between two inspections.
const ReceiptTTL = time.Hour

// LaneQuery is what a process knows of a lane that it asks about.
type LaneQuery struct {
	Lane   bitpage.Lane
	Proofs DictionaryVersions
	Erased string
	// BusyRead is how far the busy list is known, or -1 if it is of no interest.
	BusyRead int64
	// HoldErases asks new erases in the lane to wait this long.
	HoldErases time.Duration
}

// LaneReport is what has happened to a lane.
type LaneReport struct {
	Receipt       int64
	Epoch, Erased string
	Proven        bool
	KeepRevision  int64
	Head          int64 // of the journal
	// Busy is the pages that the list has gained, as by [Ref.Member], up to BusyRead.
	Busy     []string
	BusyRead int64
	Err      error

	lane     bitpage.Lane
	erasures map[string]time.Time // by member of the log
}

// Inspect reads each lane's erase log back to the oldest mark, in as many steps as that takes.
func (s *Store) Inspect(ctx context.Context, process string, oldestMark time.Time, queries []LaneQuery) []LaneReport {
	const maxAge = 100 * 365 * 24 * time.Hour // for the zero time
	const logBytes = 64 << 10
	reports, todo := make([]LaneReport, len(queries)), make([]int, len(queries))
	for i, q := range queries {
		reports[i], todo[i] = LaneReport{Erased: q.Erased, lane: q.Lane, erasures: map[string]time.Time{}}, i
	}
	for len(todo) > 0 {
		age := min(time.Since(oldestMark), maxAge) + redisrun.RoundTripLimit
		calls := make([]redisrun.Call, len(todo))
		for n, i := range todo {
			lane := queries[i].Lane
			keys := []string{s.Keys.State(lane), s.Keys.Receipt(lane, process), s.Keys.Names(lane), s.Keys.EraseLog(lane), s.Keys.Busy(lane), s.Keys.Expiry(lane)}
			calls[n] = inspectScript.Call(keys, queries[i].Proofs.String(), reports[i].Erased, age.Microseconds(), int(ReceiptTTL.Seconds()),
				queries[i].BusyRead, s.NoTTL(), queries[i].HoldErases.Milliseconds())
			calls[n].ReplyBytes = logBytes
		}
		results, arrived := s.Redis.Run(ctx, calls...), time.Now()
		var unfinished []int
		for n, i := range todo {
			var members []string
			var ages []int64
			var more, noTTL bool
			r := &reports[i]
			r.Err = results[n].Scan(&r.Receipt, &r.Epoch, &r.Erased, &r.Proven, &members, &ages, &more, &r.Busy, &r.BusyRead, &r.KeepRevision, &r.Head, &noTTL)
			if noTTL { // even if the meta has lost it, somebody must delete the lane's keys
				s.noTTL.Store(true)
			}
			for k, member := range members {
				r.erasures[member] = arrived.Add(-time.Duration(ages[k]) * time.Microsecond)
			}
			if more {
				unfinished = append(unfinished, i)
			}
		}
		todo = unfinished
	}
	return reports
}
