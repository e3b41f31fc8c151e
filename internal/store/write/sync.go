package write

import (
	"context"
	"maps"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// SyncResult is what Sync found out. The writer has acted on it and will not report
// it again, so the caller must act on it even if Sync also returns an error.
type SyncResult struct {
	// Reached is set if the meta could be read, so that writing is worth a try.
	Reached bool
	// Lost is set if Redis may have lost writes that it had acknowledged.
	Lost bool
	// Erasures are the users and events erased since the last Sync. Redis accepts the writer's
	// scripts again, so the caller must take these out of its marks before the next Write.
	Erasures store.Erasures
	// Erased is set if any lane's erase version has changed, even if Erasures has nothing new.
	Erased bool
	// EraseNotice is the meta's token that changes as each erase ends. All erases up to it have been reported.
	EraseNotice string
	// OnlyEvents holds the named events if the namespace has room for no more.
	OnlyEvents map[string]struct{}
	// ClockLead is how far this process's clock is ahead of Redis's.
	ClockLead time.Duration
}

// Sync reads the meta, and puts it back if Redis has lost it. If the meta
// shows a change, or if thorough is set, it also inspects the lanes.
func (w *Writer) Sync(ctx context.Context, thorough bool) (SyncResult, error) {
	began := time.Now()
	result := SyncResult{EraseNotice: w.eraseNotice, OnlyEvents: w.onlyEvents}
	retry := redisrun.Retry{Attempts: 4, If: store.IsKeepPolicyChange} // a change of retention has up to three steps
	err := retry.Do(ctx, func() error { return w.syncOnce(ctx, thorough, &result) })
	w.attemptTook = time.Since(began)

	w.mustAnnounceResend = w.mustAnnounceResend || result.Lost
	if w.mustAnnounceResend && result.Reached {
		announceErr := w.store.NoteResending(ctx, w.found)
		w.mustAnnounceResend = announceErr != nil
	}
	return result, err
}

func (w *Writer) syncOnce(ctx context.Context, thorough bool, result *SyncResult) error {
	found, err := w.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	result.Reached = true
	result.ClockLead = w.store.Now().Sub(found.RedisTime)
	w.store.ChooseTTLs(ctx, found)
	w.store.RecordRefusals(ctx, found)

	noTTL := w.store.NoTTL()
	registryChanged := found.RegistryEra != w.found.RegistryEra
	hasNewErase := found.Meta.EraseNotice != w.eraseNotice
	w.takeMetadata(found, result)

	allLanes := !w.inspected || noTTL != w.noTTL || registryChanged || hasNewErase
	if allLanes || thorough {
		err = w.inspect(ctx, allLanes, result)
		w.inspected = err == nil
		w.noTTL = noTTL
		if err == nil {
			w.eraseNotice = found.Meta.EraseNotice
			result.EraseNotice = found.Meta.EraseNotice
			result.Erased = result.Erased || hasNewErase
		}
	}

	if registryChanged {
		w.onlyEvents = nil // the set of events can have changed while its size has not
	}
	// Forgetting every hour bounds the memory, and puts back an entry that was lost unseen.
	isDue := time.Since(w.registeredSince) > time.Hour
	if result.Lost || registryChanged || len(result.Erasures.Dropped()) > 0 || isDue {
		w.forgetRegistry()
	}
	err = redisrun.Worst(err, w.recordLoss(ctx))
	if err == nil {
		w.registerAfterRebuild(ctx)
	}
	// A new namespace gets its list before the first write, even if a lane has failed.
	if (err == nil || found.Meta.UsedLanes() == 0) && !found.ListsSheetPages(w.sheetPages) {
		_, _ = w.store.ReadRepaired(ctx, store.MetadataScope{KnownSheetPages: w.sheetPages}) // or else the next Sync does
	}
	if err != nil {
		return err
	}
	err = w.learnEvents(ctx)
	result.OnlyEvents = w.onlyEvents
	return err
}

// takeMetadata replaces the writer's metadata, and notices whether Redis has lost the meta or gone back in time.
func (w *Writer) takeMetadata(found store.Metadata, result *SyncResult) {
	if w.found.Meta.Epoch != "" && found.Meta.Epoch != w.found.Meta.Epoch {
		result.Lost = true
		w.lanes[bitpage.MetaLane] = laneMemory{session: w.newSession(bitpage.MetaLane)}
		clear(w.sheetPages)
	}
	w.checkRemovals(found)
	w.found = found
	w.lanes[bitpage.MetaLane].epoch = found.Meta.Epoch
}

// registerAfterRebuild registers all of this process's pages again once the registry has been rebuilt. The
// rebuilding searches for keys, so it misses the pages that were registered before the loss but are not yet written.
func (w *Writer) registerAfterRebuild(ctx context.Context) {
	rebuilt := w.found.Meta.Rebuilt
	if rebuilt == w.rebuilt {
		return
	}
	if _, err := w.register(ctx, maps.Clone(w.registered), nil); err == nil { // or else the next Sync does
		w.rebuilt = rebuilt
	}
}

// learnEvents keeps onlyEvents up to date.
func (w *Writer) learnEvents(ctx context.Context) error {
	if w.found.NamedEvents < w.config.Limits.Events {
		w.onlyEvents = nil
		return nil
	}
	if len(w.onlyEvents) == w.found.NamedEvents {
		return nil
	}
	found, err := w.store.ReadEventList(ctx)
	if err != nil {
		return err
	}
	w.onlyEvents = make(map[string]struct{}, len(found.EventNames))
	for _, name := range found.EventNames {
		w.onlyEvents[name] = struct{}{}
	}
	return nil
}

// inspect looks at all lanes, or at those that this process has used.
// A loss in any other is for its own writers, and for queries, to notice.
func (w *Writer) inspect(ctx context.Context, allLanes bool, result *SyncResult) error {
	var queries []store.LaneQuery
	for lane := range bitpage.Lanes + 1 {
		memory := &w.lanes[lane]
		if allLanes || memory.session.Receipt > 0 || memory.dictionaryVersions.String() != "" {
			queries = append(queries, store.LaneQuery{
				Lane:         lane,
				Versions:     memory.dictionaryVersions,
				EraseVersion: memory.eraseVersion,
				BusyRead:     memory.busyRead,
				DelayErases:  w.erasesShouldWait(),
			})
		}
	}
	heads := w.store.KnownHeads()
	reports := w.store.Inspect(ctx, w.process, w.config.OldestMark, queries)
	now := w.store.Now()

	var failure error
	for i, report := range reports {
		lane := queries[i].Lane
		err := report.Err
		if err == nil {
			// A change of retention changes the erase version too. The meta was read first, so
			// it may lack that change, and the writer must not take the version without it.
			err = w.store.CheckKeepPolicy(ctx, &w.found, lane, report.KeepRevision)
		}
		if store.IsKeepPolicyChange(err) {
			return err
		}
		if err != nil {
			failure = redisrun.Worst(failure, err)
			continue
		}

		w.checkForLoss(lane, report, now, result)
		w.lanes[lane].takeErases(report, result)
		if lane == bitpage.MetaLane {
			w.lanes[lane].epoch = w.found.Meta.Epoch
			continue
		}
		if lane.HoldsNames() {
			w.store.NameCache.NoteEraseVersion(lane, report.EraseVersion)
		}
		w.lanes[lane].epoch = report.Epoch
		w.learnBusy(lane, report)
		w.store.CheckHead(ctx, &w.found, &heads, lane, report.Epoch, report.Head)
		_, err = w.store.NoteLane(ctx, w.found, lane, report.Epoch)
		failure = redisrun.Worst(failure, err)
	}
	return failure
}

// checkForLoss starts a lane's session again if the lane lacks something that the writer has seen there.
func (w *Writer) checkForLoss(lane bitpage.Lane, report store.LaneReport, now time.Time, result *SyncResult) {
	memory := &w.lanes[lane]
	repliesShowedLoss := memory.session.IsBroken() || memory.epochChanged
	isReplaced := memory.epoch != "" && report.Epoch != memory.epoch
	if repliesShowedLoss || isReplaced || report.Receipt < memory.session.Receipt || !report.HasVersions {
		result.Lost = result.Lost || memory.session.Receipt > 0
		// A lane that went with its meta is a loss that the new meta records.
		// Recording it again would undo a restore's narrowing of that loss.
		wentWithMeta := report.Epoch != memory.epoch && !w.found.Meta.OwnsLane(memory.epoch)
		if !wentWithMeta && memory.replay.exceeded(report.Receipt, now) {
			w.unrecordedLoss = now.Unix()
		}
		if lane != bitpage.MetaLane && lane.HoldsNames() {
			w.store.NameCache.Forget(lane)
		}
		// The erases that have been reported stay reported.
		*memory = laneMemory{
			session:           w.newSession(lane),
			eraseVersion:      memory.eraseVersion,
			pastEraseVersions: memory.pastEraseVersions,
		}
	}
	memory.replay.confirm(memory.session.Receipt, now)
}
