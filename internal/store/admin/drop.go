package admin

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strconv"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
)

var (
	//go:embed lua/drop.lua
	dropLua string

	dropScript = newStepScript(store.RegistryLua, announceLua, dropLua)
)

// dropCall starts the call of one step of lua/drop.lua.
func dropCall(session *store.Session, drop store.Drop, step string, keys []string, args ...any) redisrun.Call {
	return stepCall(session, dropScript, step, keys, append([]any{drop.Number, drop.Event}, args...)...)
}

// Drop removes a named event and its history. The event's new marks wait in the writers' buffers
// until it is done. After an error it is safe to call again, and any process finishes it.
func (a *Admin) Drop(ctx context.Context, event string) error {
	return afterFailover.Do(ctx, func() error {
		for {
			// One drop runs at a time, so this caller first helps with any that is under way.
			// That goes even for a drop of the same event, which does not cover the marks made since it began.
			isOwn, err := a.dropOrHelp(ctx, event)
			if isOwn || err != nil {
				return err
			}
		}
	})
}

// dropOrHelp drops the event, unless another drop is under way. Then it completes that one instead.
// It takes step 1 of those that docs/storage.md lists, and completeDrop takes the others.
func (a *Admin) dropOrHelp(ctx context.Context, event string) (isOwn bool, err error) {
	found, err := a.store.ReadMetadata(ctx)
	if err != nil {
		return false, err
	}
	// The sweep passes over the days that have left retention, so any that are overdue have to go first.
	if err := a.compactor.DeleteExpiredIn(ctx, bitpage.AllLanes); err != nil {
		return false, err
	}
	// This fails if a shard is down, which would otherwise stop the drop half way, with the event's marks waiting.
	states, err := a.store.LaneStates(ctx)
	if err != nil {
		return false, err
	}
	// The number must be new to every lane, even if the meta has lost its count and its clock is behind.
	wanted := store.Drop{Event: event}
	for _, state := range states {
		wanted.Number = max(wanted.Number, state.Dropped+1)
	}

	// 1. Record the drop in the meta. From here on no writer can register the event.
	metaSession := newSession(a.store, bitpage.MetaLane)
	var recorded string
	if err := metaSession.RunOne(ctx, dropCall(metaSession, wanted, "claim", nil), &recorded, &isOwn); err != nil {
		return false, err
	}
	drop, ok := store.ParseDrop(recorded)
	if !ok {
		return false, a.store.Redis.BadKey(a.store.Keys.Meta(), fmt.Errorf("dropping is %.100q", recorded))
	}
	return isOwn, a.completeDrop(ctx, &found, drop, metaSession)
}

// completeDrop takes the remaining steps of the drop that the meta records.
//
// At a damaged key it ends the drop with an error, since waiting for a repair would block the event's marks and all
// other drops. The event then stays in the registry, for the next attempt.
func (a *Admin) completeDrop(
	ctx context.Context, found *store.Metadata, drop store.Drop, metaSession *store.Session,
) error {
	var lanes [bitpage.Lanes]*laneDrop
	for lane := range bitpage.Lanes {
		lanes[lane] = &laneDrop{
			store:     a.store,
			compactor: a.compactor,
			drop:      drop,
			lane:      lane,
			logTTL:    found.Policy.JournalTTL(),
		}
	}

	// 2. Log it in every lane, which shuts out the event's earlier marks as an erase does (see erase.go).
	// All lanes log it before any is swept, so that what is marked during the sweep stays.
	var errs laneErrors
	errs.runEach(bitpage.AllLanes, func(lane bitpage.Lane) error { return lanes[lane].begin(ctx) })
	err := errs.worst(bitpage.AllLanes)

	// 3. Fold, sweep and trim each lane.
	if err == nil {
		err = a.sweepLanes(ctx, drop.Event, lanes)
	}
	if redisrun.StopsWork(err) {
		return err
	}
	damage := err

	// 4. Take the event out of the registry, and the drop out of the meta.
	keys := []string{a.store.Keys.Events(), a.store.Keys.Registry(drop.Event)}
	if err := metaSession.RunOne(ctx, dropCall(metaSession, drop, "release", keys, damage == nil)); err != nil {
		return err
	}
	if damage != nil {
		return fmt.Errorf("event %q is only partly dropped, so drop it again once this is mended: %w", drop.Event, damage)
	}
	return metaSession.Confirm(ctx)
}

func (a *Admin) sweepLanes(ctx context.Context, event string, lanes [bitpage.Lanes]*laneDrop) error {
	inventory, err := a.store.Inventory(ctx, event)
	if err != nil {
		return err
	}
	for _, d := range lanes {
		for _, page := range d.state.SheetPages {
			inventory.AddSheetPage(page)
		}
	}
	addProgress := store.CountProgress(ctx, len(lanes))
	var errs laneErrors
	errs.runEach(bitpage.AllLanes, func(lane bitpage.Lane) error {
		defer addProgress(1)
		return afterFailover.Do(ctx, func() error {
			err := lanes[lane].removeEvent(ctx, inventory)
			if redisrun.IsStale(err) {
				// A failover has undone steps, or another process has finished the lane. Beginning again tells which.
				return cmp.Or(lanes[lane].begin(ctx), err)
			}
			return err
		})
	})
	return errs.worst(bitpage.AllLanes)
}

// laneDrop is one lane's part in a drop.
type laneDrop struct {
	store     *store.Store
	compactor *compact.Compactor
	drop      store.Drop
	lane      bitpage.Lane
	logTTL    int64

	// begin sets these.
	session *store.Session
	state   store.LaneState
}

// begin starts a new session, logs the drop unless that has been done, and reads the lane's state.
func (d *laneDrop) begin(ctx context.Context) error {
	d.session = newSession(d.store, d.lane)
	keys := []string{d.store.Keys.EraseLog(d.lane)}
	call := dropCall(d.session, d.drop, "begin", keys, store.EraseLogMember("", d.drop.Event), d.logTTL)
	var state map[string]string
	err := d.session.RunOne(ctx, call, &state)
	d.state = store.ParseLaneState(d.lane, state)
	return err
}

// removeEvent folds, sweeps and trims the lane, and waits for a replica. A bad key does not stop it.
func (d *laneDrop) removeEvent(ctx context.Context, inventory *store.Inventory) error {
	if d.state.Dropping != d.drop.Number {
		return d.confirmWorkOfOthers(ctx)
	}
	// Once any process has finished the lane, the event's marks there are new ones, and a late helper must leave them.
	d.session.SetGuards(store.Guard{Field: "dropping", Value: strconv.FormatInt(d.drop.Number, 10)})

	if d.state.Head != "0" {
		// A damaged sheet is for the sweep to report, if it can hold the event.
		if err := d.compactor.Fold(ctx, d.lane.Set()); redisrun.StopsWork(err) {
			return err
		}
	}
	var damage error
	for _, page := range inventory.Pages() {
		if page.Lane != d.lane {
			continue
		}
		s := &sweep{store: d.store, session: d.session, inventory: inventory, page: page, event: d.drop.Event}
		err := s.run(ctx)
		if redisrun.StopsWork(err) {
			return err
		}
		damage = cmp.Or(damage, err)
	}
	keys := []string{d.store.Keys.Journal(d.lane)}
	finish := dropCall(d.session, d.drop, "finish", keys, d.state.Head, damage != nil)
	if err := d.session.RunOne(ctx, finish); err != nil {
		return err
	}
	return cmp.Or(d.session.Confirm(ctx), damage)
}

// confirmWorkOfOthers ends the part of a lane that another process has finished.
func (d *laneDrop) confirmWorkOfOthers(ctx context.Context) error {
	if err := d.session.Confirm(ctx); err != nil {
		return err
	}
	if d.state.DropFailed == d.drop.Number {
		return redisrun.Advise(redisrun.BadKey, "another process has met a damaged key", fmt.Errorf("in lane %v", d.lane))
	}
	return nil
}
