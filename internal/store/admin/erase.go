package admin

import (
	"context"
	_ "embed"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// An erase cannot reach the processes that still hold an earlier mark of its users, and does not wait for them.
// Its first script makes Redis refuse their writes until they have read the erase log, as flush/erase.go explains.
// So an earlier mark either reached Redis before that script, or never will. The rest of the erase removes those
// of the first kind. A fold guards the erase version too, so it cannot put back what it had read from the journal.

var (
	//go:embed lua/erase.lua
	eraseLua string
	//go:embed lua/announce_erase.lua
	announceEraseLua string

	eraseScript         = newStepScript(store.OwnErasesLua, store.OrdinalsLua, store.LeaseLua, eraseLua)
	announceEraseScript = store.NewScript(announceLua, announceEraseLua)
)

// Bridge is the minute keys of another service, from which users are erased too.
type Bridge interface {
	// MinutesAt returns the minutes whose keys may exist at a time.
	MinutesAt(now time.Time) []int64
	// Clear takes the users out of the keys of the given minutes.
	Clear(ctx context.Context, ids []string, minutes []int64) error
}

// Erase removes valid IDs from one event, or if that is "" from all events and from the
// dictionary. It also clears the bridge's keys unless bridge is nil. Callers at the same
// time share a pass. After an error it is safe to call again.
func (a *Admin) Erase(ctx context.Context, event string, bridge Bridge, ids ...string) error {
	ids = distinctByPage(ids)
	if err := a.checkRoom(ctx, event, ids); err != nil {
		return err
	}
	return a.eraseInPasses(ctx, event, bridge, ids, func(string) {})
}

// erasePass erases some users from one event, or from all. It looks once at each key that may hold any of them.
type erasePass struct {
	admin  *Admin
	event  string // "" for all events
	bridge Bridge // nil if there is none
	ids    [bitpage.Lanes][]string
	// onSwept is called when the sweep of a lane has ended.
	onSwept func(bitpage.Lane)

	// known gathers the IDs that the sweep has found.
	known [bitpage.Lanes]map[string]bool
}

// run erases in each lane whatever happens in the others, and starts again in those that a failover has disturbed.
func (p *erasePass) run(ctx context.Context) (errs laneErrors) {
	var todo bitpage.LaneSet
	for lane := range bitpage.Lanes {
		if len(p.ids[lane]) > 0 {
			todo |= lane.Set()
			p.known[lane] = map[string]bool{}
		}
	}
	isRepeat := false
	_ = afterFailover.Do(ctx, func() error { // the errors are in errs
		latest := p.attempt(ctx, todo, isRepeat)
		isRepeat = true
		for lane := range todo.All() {
			errs[lane] = latest[lane]
			if !redisrun.IsStale(errs[lane]) {
				todo &^= lane.Set()
			}
		}
		return errs.worst(todo)
	})
	return errs
}

// attempt takes the steps of an erase in order. docs/storage.md lists them by the same numbers.
func (p *erasePass) attempt(ctx context.Context, lanes bitpage.LaneSet, isRepeat bool) (errs laneErrors) {
	found, err := p.admin.store.ReadMetadata(ctx)
	if err != nil {
		errs.add(lanes, err)
		return errs
	}
	errs = p.prepare(ctx, found, lanes, isRepeat)

	// 1. Log the erase. From here on no earlier mark of the users can be written: see the top of this file.
	var erases [bitpage.Lanes]*laneErase
	errs.runEach(lanes, func(lane bitpage.Lane) error {
		erases[lane] = p.inLane(lane)
		return erases[lane].begin(ctx, &found)
	})
	// A lane whose erase was not logged must not go on, even if the cause is only a bad key.
	lanes = errs.withoutError(lanes)
	if lanes == 0 {
		return errs
	}

	// A writer registers a page before it writes it. So a registry that is read after step 1 lists every key that
	// has an earlier mark.
	inventory, err := p.admin.store.Inventory(ctx, p.event)
	if err != nil {
		errs.add(lanes, err)
		return errs
	}
	for lane := range lanes.All() {
		erases[lane].addSheetPagesTo(inventory)
	}

	// 2. Fold the lane, and sweep each page that has any of the users.
	// 3. After each page, trim the journal, remove the users' names, and end their erases.
	errs.runEach(lanes, func(lane bitpage.Lane) error {
		defer p.onSwept(lane)
		return erases[lane].removeUsers(ctx, inventory)
	})

	// 4. Tell the processes that are not writing, so that they too drop the users from the marks that they keep.
	if errs.notStopped(lanes) != 0 {
		errs.add(lanes, p.admin.announceErase(ctx))
	}

	// Return only once a replica has all the steps.
	errs.runEach(lanes, func(lane bitpage.Lane) error { return erases[lane].confirm(ctx, found.RedisTime) })
	return errs
}

// prepare does what must come before an erase is logged. It returns only errors that stop a lane.
func (p *erasePass) prepare(
	ctx context.Context, found store.Metadata, lanes bitpage.LaneSet, isRepeat bool,
) (errs laneErrors) {
	p.admin.store.ChooseTTLs(ctx, found)
	// The sweep passes over the days that have left retention, so any that are overdue have to go first.
	errs.runEach(lanes, func(lane bitpage.Lane) error {
		err := p.admin.compactor.DeleteExpiredIn(ctx, lane.Set())
		if redisrun.StopsWork(err) {
			return err
		}
		return nil // a damaged expiry list must not keep the users in all other days
	})
	if isRepeat {
		// The last attempt may have failed because a lane had lost its ordinals. A look-up rebuilds them.
		p.admin.store.LookUpEach(ctx, nil, [bitpage.Partitions]store.DictionaryVersions{})
	}
	p.admin.waitForWriters(ctx, lanes)
	return errs
}

func (p *erasePass) inLane(lane bitpage.Lane) *laneErase {
	e := p.admin.newLaneErase(lane)
	e.event = p.event
	e.ids = p.ids[lane]
	e.bridge = p.bridge
	e.known = p.known[lane]
	return e
}

// announceErase changes the meta's erase notice, which makes every process read the erase logs.
func (a *Admin) announceErase(ctx context.Context) error {
	return a.store.Redis.RunOne(ctx, announceEraseScript.Call([]string{a.store.Keys.Meta()}, store.NewToken()))
}
