package store

import (
	"context"
	"slices"
	"time"
)

var inspectScript = loadScript("inspect")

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
		w.lanes[metaLane] = laneMemory{}
	}
	w.found, w.lanes[metaLane].epoch = found, found.epoch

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
	err = weightier(err, w.recordLoss(ctx))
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
		names, err := w.store.Events(ctx)
		if err != nil {
			return err
		}
		w.onlyEvents = make(map[string]struct{}, len(names))
		for _, name := range names {
			w.onlyEvents[name] = struct{}{}
		}
	}
	return nil
}

// inspect looks at all lanes, or at those that are in use.
func (w *Writer) inspect(ctx context.Context, all bool, news *News) error {
	var calls []call
	var lanes []Lane
	for lane := range Lanes + 1 {
		memory := &w.lanes[lane]
		if all || memory.epoch != "" || memory.proofs.String() != "" || w.found.meta[laneField(lane)] != "" {
			calls, lanes = append(calls, w.store.inspectCall(lane, w.process, memory, w.oldestMark)), append(lanes, lane)
		}
	}
	results := w.store.run(ctx, calls...)
	answered, now := time.Now(), w.store.config.Now()
	var failure error
	for i, result := range results {
		if result.err != nil {
			failure = weightier(failure, result.err)
			continue
		}
		lane, memory := lanes[i], &w.lanes[lanes[i]]
		receipt, epoch, erased, proven := result.int(0), result.text(1), result.text(2), result.int(3) == 1
		if memory.forgetful || receipt < memory.receipt || (memory.epoch != "" && epoch != memory.epoch) || !proven {
			news.Lost = news.Lost || memory.receipt > 0
			if memory.reach.exceeded(receipt, now) {
				w.unrecordedLoss = now.Unix()
			}
			*memory = laneMemory{erased: memory.erased, pastErased: memory.pastErased}
		}
		memory.reach.confirm(memory.receipt, now)
		if erased != memory.erased {
			news.Erased = true
			if !slices.Contains(memory.pastErased, erased) {
				news.Erasures.add(lane, result.list(4), answered)
			}
			memory.pastErased = append(memory.pastErased[max(0, len(memory.pastErased)-maxPastStamps):], memory.erased)
			memory.erased, memory.names = erased, nameCache{}
		}
		if lane == metaLane {
			memory.epoch = w.found.epoch
			continue
		}
		memory.epoch = epoch
		if _, err := w.store.noteLane(ctx, w.found, lane, epoch); err != nil {
			failure = weightier(failure, err)
		}
	}
	return failure
}

func (s *Store) inspectCall(lane Lane, process string, memory *laneMemory, oldestMark time.Time) call {
	const maxAge = 100 * 365 * 24 * time.Hour // for the zero time
	age := min(time.Since(oldestMark), maxAge) + RoundTripLimit
	return call{
		inspectScript,
		[]string{s.keys.state(lane), s.keys.receipt(lane, process), s.keys.names(lane), s.keys.eraseLog(lane)},
		[]any{memory.proofs.String(), memory.erased, age.Microseconds(), int(receiptTTL.Seconds())},
	}
}
