package write

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

const maxPastEraseVersions = 64

// SyncResult is what Sync found out. The writer has acted on it and will not report
// it again, so the caller must act on it even if Sync also returns an error.
type SyncResult struct {
	// Reached is set if the meta could be read, so that writing is worth a try.
	Reached bool
	// Lost is set if Redis may have lost writes that it had acknowledged.
	Lost bool
	// Erasures are the users erased since the last Sync. Erased is set
	// whenever one has been, also if the erasure itself was reported before.
	Erasures store.Erasures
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
func (w *Writer) Sync(ctx context.Context, thorough bool) (news SyncResult, err error) {
	const attempts = 4 // a change of retention has up to three steps
	began := time.Now()
	news = SyncResult{EraseNotice: w.eraseNotice, OnlyEvents: w.onlyEvents}
	for range attempts {
		if err = w.sync(ctx, thorough, &news); !errors.Is(err, store.ErrKeepPolicyChanged) {
			break
		}
	}
	w.attemptTook = time.Since(began)
	w.mustAnnounceResend = w.mustAnnounceResend || news.Lost
	if w.mustAnnounceResend && news.Reached {
		w.mustAnnounceResend = w.store.NoteResending(ctx, w.found) != nil
	}
	return news, err
}

func (w *Writer) sync(ctx context.Context, thorough bool, news *SyncResult) error {
	found, err := w.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	news.Reached, news.ClockLead = true, w.store.Now().Sub(found.RedisTime)
	w.store.ChooseTTLs(ctx, found)
	w.store.RecordRefusals(ctx, found)
	noTTL := w.store.NoTTL()
	changed := !w.inspected || noTTL != w.noTTL || found.RegistryEra != w.found.RegistryEra || found.Meta.EraseNotice != w.eraseNotice
	if w.found.Meta.Epoch != "" && found.Meta.Epoch != w.found.Meta.Epoch {
		news.Lost = true
		w.forgetLane(bitpage.MetaLane)
		clear(w.sheetPages)
	}
	w.checkRemovals(found)
	eraBefore := w.found.RegistryEra
	w.found, w.lanes[bitpage.MetaLane].epoch = found, found.Meta.Epoch

	if changed || thorough {
		if err = w.inspect(ctx, changed, news); err == nil {
			news.Erased = news.Erased || found.Meta.EraseNotice != w.eraseNotice
			w.eraseNotice, news.EraseNotice = found.Meta.EraseNotice, found.Meta.EraseNotice
		}
		w.inspected, w.noTTL = err == nil, noTTL
	}
	// The set of events can have changed while its size has not.
	if eraBefore != found.RegistryEra {
		w.onlyEvents = nil
	}
	// Now and then regardless, which bounds the memory and puts back an entry that was lost unseen.
	if news.Lost || eraBefore != found.RegistryEra || len(news.Erasures.Dropped()) > 0 || time.Since(w.registeredSince) > time.Hour {
		w.forgetRegistry()
	}
	err = redisrun.Worst(err, w.recordLoss(ctx))
	// A search misses the pages that were registered before the loss but are not yet written.
	if rebuilt := found.Meta.Rebuilt; err == nil && rebuilt != w.rebuilt {
		if _, err := w.register(ctx, maps.Clone(w.registered), nil); err == nil {
			w.rebuilt = rebuilt
		}
	}
	// A new namespace gets its list before the first write, even if a lane has failed.
	if err == nil || found.Meta.UsedLanes() == 0 {
		_ = w.store.MendSheetPages(ctx, &found, w.sheetPages) // or else the next Sync does
	}
	if err == nil {
		err = w.learnEvents(ctx)
		news.OnlyEvents = w.onlyEvents
	}
	return err
}

func (w *Writer) learnEvents(ctx context.Context) error {
	if w.found.NamedEvents < w.limits.Events {
		w.onlyEvents = nil
	} else if len(w.onlyEvents) != w.found.NamedEvents {
		found, err := w.store.ReadEventList(ctx)
		if err != nil {
			return err
		}
		w.onlyEvents = make(map[string]struct{}, len(found.EventNames))
		for _, name := range found.EventNames {
			w.onlyEvents[name] = struct{}{}
		}
	}
	return nil
}

// inspect looks at all lanes, or at those that this process has written to.
// A loss in any other is for its own writers, and for queries, to notice.
func (w *Writer) inspect(ctx context.Context, all bool, news *SyncResult) error {
	var queries []store.LaneQuery
	for lane := range bitpage.Lanes + 1 {
		if memory := &w.lanes[lane]; all || memory.session.Receipt > 0 || memory.dictionaryVersions.String() != "" {
			queries = append(queries, store.LaneQuery{Lane: lane, Proofs: memory.dictionaryVersions, Erased: memory.eraseVersion, BusyRead: memory.busyRead, HoldErases: w.erasesShouldWait()})
		}
	}
	heads := w.store.KnownHeads()
	reports := w.store.Inspect(ctx, w.process, w.oldestMark, queries)
	now := w.store.Now()
	var failure error
	for i, report := range reports {
		// The meta was read first. A lane's stamp must not be taken without the retention that it stands for.
		if report.Err == nil {
			report.Err = w.store.CheckKeepPolicy(ctx, &w.found, queries[i].Lane, report.KeepRevision)
		}
		if errors.Is(report.Err, store.ErrKeepPolicyChanged) {
			return report.Err
		} else if report.Err != nil {
			failure = redisrun.Worst(failure, report.Err)
			continue
		}
		lane, memory := queries[i].Lane, &w.lanes[queries[i].Lane]
		if memory.session.IsBroken() || memory.epochChanged || report.Receipt < memory.session.Receipt || (memory.epoch != "" && report.Epoch != memory.epoch) || !report.Proven {
			news.Lost = news.Lost || memory.session.Receipt > 0
			// A lane that went with its meta is a loss that the new meta records. Recording it again would undo a restore's narrowing.
			wentWithMeta := report.Epoch != memory.epoch && !w.found.Meta.OwnsLane(memory.epoch)
			if !wentWithMeta && memory.replay.exceeded(report.Receipt, now) {
				w.unrecordedLoss = now.Unix()
			}
			erased, pastErased := memory.eraseVersion, memory.pastEraseVersions
			w.forgetLane(lane)
			memory.eraseVersion, memory.pastEraseVersions = erased, pastErased
		}
		memory.replay.confirm(memory.session.Receipt, now)
		if report.Erased != memory.eraseVersion {
			news.Erased = true
			if !slices.Contains(memory.pastEraseVersions, report.Erased) {
				news.Erasures.Add(report)
			}
			memory.pastEraseVersions = append(memory.pastEraseVersions[max(0, len(memory.pastEraseVersions)-maxPastEraseVersions):], memory.eraseVersion)
			memory.eraseVersion, memory.names = report.Erased, nameCache{}
		}
		if lane == bitpage.MetaLane {
			memory.epoch = w.found.Meta.Epoch
			continue
		}
		memory.epoch = report.Epoch
		w.learnBusy(lane, report)
		w.store.CheckHead(ctx, &w.found, &heads, lane, report.Epoch, report.Head)
		if _, err := w.store.NoteLane(ctx, w.found, lane, report.Epoch); err != nil {
			failure = redisrun.Worst(failure, err)
		}
	}
	return failure
}
