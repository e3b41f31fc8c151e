package store

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/inspect.lua
	inspectLua string

	inspectScript = NewScript(VersionsLua, ExpiryLua, EraseLogLua, inspectLua)
)

// ReceiptTTL outlasts any pause of a live process between two inspections.
const ReceiptTTL = time.Hour

// LaneQuery is what a process knows of a lane that it asks about.
type LaneQuery struct {
	Lane         bitpage.Lane
	Versions     DictionaryVersions
	EraseVersion string
	// BusyRead is how far the writer has read the lane's list of busy pages, or -1 if that is of no interest.
	// A page is busy once it has so many users on a day that it gets keys of its own.
	BusyRead int64
	// DelayErases asks new erases in the lane to wait this long.
	DelayErases time.Duration
}

// LaneReport is what has happened to a lane.
type LaneReport struct {
	Receipt             int64
	Epoch, EraseVersion string
	HasVersions         bool
	KeepRevision        int64
	Head                int64 // of the journal
	// Busy is the pages that the list has gained, as by [Ref.Member], up to BusyRead.
	Busy     []string
	BusyRead int64
	Err      error

	lane     bitpage.Lane
	erasures map[string]time.Time // by member of the log
}

// Inspect returns a report for each query. It reads each lane's erase log back to the oldest mark that the
// process could hold, and keeps the process's receipts from expiring. No two queries may have the same lane.
func (s *Store) Inspect(ctx context.Context, process string, oldestMark time.Time, queries []LaneQuery) []LaneReport {
	const maxAge = 100 * 365 * 24 * time.Hour // for the zero time
	reports := make([]LaneReport, len(queries))
	lanes := make([]bitpage.Lane, len(queries))
	for i, query := range queries {
		reports[i] = LaneReport{EraseVersion: query.EraseVersion, lane: query.Lane, erasures: map[string]time.Time{}}
		lanes[i] = query.Lane
	}

	var arrived time.Time
	run := func(unfinished []bitpage.Lane) []redisrun.Result {
		age := min(time.Since(oldestMark), maxAge) + redisrun.RoundTripLimit
		calls := make([]redisrun.Call, len(unfinished))
		for n, lane := range unfinished {
			i := slices.Index(lanes, lane)
			query := queries[i]
			query.EraseVersion = reports[i].EraseVersion
			calls[n] = s.inspectCall(process, age, query)
		}
		results := s.Redis.Run(ctx, calls...)
		arrived = time.Now()
		return results
	}
	take := func(lane bitpage.Lane, entries []EraseLogEntry, rest redisrun.Result) error {
		r := &reports[slices.Index(lanes, lane)]
		var redisMicroseconds int64
		var noTTL bool
		r.Err = rest.Scan(&redisMicroseconds, &r.Receipt, &r.Epoch, &r.EraseVersion, &r.HasVersions,
			&r.Busy, &r.BusyRead, &r.KeepRevision, &r.Head, &noTTL)
		if noTTL { // even if the meta has lost it, somebody must delete the lane's keys
			s.noTTL.Store(true)
		}
		for _, entry := range entries {
			// An age, unlike a time, does not depend on two clocks agreeing.
			age := time.Duration(redisMicroseconds-entry.Score) * time.Microsecond
			r.erasures[entry.Member] = arrived.Add(-age)
		}
		return nil // a lane that fails does not stop the others
	}
	_ = ReadEraseLogs(lanes, run, take)
	return reports
}

func (s *Store) inspectCall(process string, oldestMarkAge time.Duration, query LaneQuery) redisrun.Call {
	const logBytes = 64 << 10
	lane := query.Lane
	keys := []string{
		s.Keys.State(lane), s.Keys.Receipt(lane, process), s.Keys.Names(lane),
		s.Keys.EraseLog(lane), s.Keys.Busy(lane), s.Keys.Expiry(lane),
	}
	call := inspectScript.Call(keys, query.Versions.String(), query.EraseVersion, oldestMarkAge.Microseconds(),
		int(ReceiptTTL.Seconds()), query.BusyRead, s.NoTTL(), query.DelayErases.Milliseconds())
	call.ReplyBytes = logBytes
	return call
}
