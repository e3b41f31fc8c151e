package store

import (
	"context"
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var inspectScript = redisrun.NewScript(lua("common", "inspect"))

const maxPastStamps = 64

// News is what Sync found out. The writer has acted on it and will not report
// it again, so the caller must act on it even if Sync also returns an error.
type News struct {
	// Reached is set if the meta could be read, so that writing is worth a try.
	Reached bool
	// Lost is set if Redis may have lost writes that it had acknowledged.
	Lost bool
	// Erasures are the users erased since the last Sync. Erased is set
	// whenever one has been, also if the erasure itself was reported before.
	Erasures Erasures
	Erased   bool
	// EraseNotice identifies the erasures that have been reported so far.
	EraseNotice string
	// OnlyEvents holds the named events if the namespace has room for no more.
	OnlyEvents map[string]struct{}
	// ClockLead is how far this process's clock is ahead of Redis's.
	ClockLead time.Duration
}

// Sync reads the meta, and puts it back if Redis has lost it. If the meta
// shows a change, or if thorough is set, it also inspects the lanes.
func (w *Writer) Sync(ctx context.Context, thorough bool) (News, error) {
	news := News{EraseNotice: w.eraseNotice, OnlyEvents: w.onlyEvents}
	found, err := w.store.survey(ctx, false)
	if err != nil {
		return news, err
	}
	news.Reached, news.ClockLead = true, w.store.config.Now().Sub(found.redisTime)
	changed := !w.inspected || found.epoch != w.found.epoch || found.eraseNotice() != w.eraseNotice
	if w.found.epoch != "" && found.epoch != w.found.epoch {
		news.Lost = true
		w.lanes[bitpage.MetaLane] = laneMemory{}
	}
	w.found, w.lanes[bitpage.MetaLane].epoch = found, found.epoch

	if changed || thorough {
		if err = w.inspect(ctx, changed, &news); err == nil {
			news.Erased = news.Erased || found.eraseNotice() != w.eraseNotice
			w.eraseNotice, news.EraseNotice = found.eraseNotice(), found.eraseNotice()
		}
		w.inspected = err == nil
	}
	// Now and then regardless, which bounds the memory and puts back an entry that was evicted.
	if news.Lost || time.Since(w.registeredSince) > ReplayReach {
		w.forgetRegistry()
	}
	err = redisrun.Worst(err, w.recordLoss(ctx))
	// A search misses the pages that were registered before the loss but are not yet written.
	if rebuilt := found.meta["rebuilt"]; err == nil && rebuilt != w.rebuilt {
		if _, err := w.register(ctx, maps.Clone(w.registered)); err == nil {
			w.rebuilt = rebuilt
		}
	}
	if err == nil {
		err = w.learnEvents(ctx)
		news.OnlyEvents = w.onlyEvents
	}
	return news, err
}

func (w *Writer) learnEvents(ctx context.Context) error {
	if w.found.namedEvents < w.store.config.MaxEvents {
		w.onlyEvents = nil
	} else if len(w.onlyEvents) != w.found.namedEvents {
		found, err := w.store.survey(ctx, true)
		if err != nil {
			return err
		}
		names := found.eventNames
		w.onlyEvents = make(map[string]struct{}, len(names))
		for _, name := range names {
			w.onlyEvents[name] = struct{}{}
		}
	}
	return nil
}

// inspect looks at all lanes, or at those that this process has written to.
// A loss in any other is for its own writers, and for queries, to notice.
func (w *Writer) inspect(ctx context.Context, all bool, news *News) error {
	var queries []laneQuery
	for lane := range bitpage.Lanes + 1 {
		if memory := &w.lanes[lane]; all || memory.receipt > 0 || memory.proofs.String() != "" {
			queries = append(queries, laneQuery{lane, memory.proofs, memory.erased})
		}
	}
	reports := w.store.inspect(ctx, w.process, w.oldestMark, queries)
	now := w.store.config.Now()
	var failure error
	for i, report := range reports {
		if report.err != nil {
			failure = redisrun.Worst(failure, report.err)
			continue
		}
		lane, memory := queries[i].lane, &w.lanes[queries[i].lane]
		if memory.forgetful || report.receipt < memory.receipt || (memory.epoch != "" && report.epoch != memory.epoch) || !report.proven {
			news.Lost = news.Lost || memory.receipt > 0
			if memory.reach.exceeded(report.receipt, now) {
				w.unrecordedLoss = now.Unix()
			}
			*memory = laneMemory{erased: memory.erased, pastErased: memory.pastErased}
		}
		memory.reach.confirm(memory.receipt, now)
		if report.erased != memory.erased {
			news.Erased = true
			if !slices.Contains(memory.pastErased, report.erased) {
				news.Erasures.add(lane, report.erasures)
			}
			memory.pastErased = append(memory.pastErased[max(0, len(memory.pastErased)-maxPastStamps):], memory.erased)
			memory.erased, memory.names = report.erased, nameCache{}
		}
		if lane == bitpage.MetaLane {
			memory.epoch = w.found.epoch
			continue
		}
		memory.epoch = report.epoch
		if _, err := w.store.noteLane(ctx, w.found, lane, report.epoch); err != nil {
			failure = redisrun.Worst(failure, err)
		}
	}
	return failure
}

// laneQuery is what a process knows of a lane that it asks about.
type laneQuery struct {
	lane   bitpage.Lane
	proofs proofs
	erased string
}

// laneReport is what has happened to a lane.
type laneReport struct {
	receipt       int64
	epoch, erased string
	proven        bool
	erasures      map[digest]time.Time
	err           error
}

// inspect reads each lane's erase log back to the oldest mark, in as many steps as that takes.
func (s *Store) inspect(ctx context.Context, process string, oldestMark time.Time, queries []laneQuery) []laneReport {
	const maxAge = 100 * 365 * 24 * time.Hour // for the zero time
	const logBytes = 64 << 10
	reports, todo := make([]laneReport, len(queries)), make([]int, len(queries))
	for i, q := range queries {
		reports[i], todo[i] = laneReport{erased: q.erased, erasures: map[digest]time.Time{}}, i
	}
	for len(todo) > 0 {
		age := min(time.Since(oldestMark), maxAge) + redisrun.RoundTripLimit
		calls := make([]redisrun.Call, len(todo))
		for n, i := range todo {
			lane := queries[i].lane
			keys := []string{s.keys.state(lane), s.keys.receipt(lane, process), s.keys.names(lane), s.keys.eraseLog(lane)}
			calls[n] = inspectScript.Call(keys, queries[i].proofs.String(), reports[i].erased, age.Microseconds(), int(receiptTTL.Seconds()))
			calls[n].ReplyBytes = logBytes
		}
		results, arrived := s.Run(ctx, calls...), time.Now()
		var unfinished []int
		for n, i := range todo {
			var digests []string
			var ages []int64
			r, more := &reports[i], false
			r.err = results[n].Scan(&r.receipt, &r.epoch, &r.erased, &r.proven, &digests, &ages, &more)
			for k, text := range digests {
				if bytes, err := hex.DecodeString(text); err == nil && len(bytes) == len(digest{}) {
					r.erasures[digest(bytes)] = arrived.Add(-time.Duration(ages[k]) * time.Microsecond)
				}
			}
			if more {
				unfinished = append(unfinished, i)
			}
		}
		todo = unfinished
	}
	return reports
}
