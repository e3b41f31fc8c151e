package upkeep

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// How an erase stops a buffered mark from coming back
//
// When a user is erased, any process may still have an earlier mark of theirs: in its buffer, in a spool file, in a
// flush that is on its way, or among the marks that it would send again after a failover. The erase cannot reach those
// processes and does not wait for them. Instead, Redis refuses their writes until they have heard of it:
//
//  1. The erase's first script (begin in lua/erase.lua) adds the user to the lane's erase log, with the time, and
//     advances the lane's erase version. One script does both, so nobody sees one without the other.
//  2. Every script of a writer runs in a session that guards the erase version which that writer last read
//     (store.GuardEraseVersion). From here on, Redis refuses each of them in this lane with redisrun.Stale.
//  3. The writer gets the new version only in Writer.Sync (store/write/sync.go), together with the log's new entries.
//     Before it writes again, the flusher drops the user from all marks that were begun before the logged time
//     (flush/erase.go, by store.Erasures.Scrub). Marks that were made later count as usual.
//
// So an earlier mark either reached Redis before the first script, or never will. The rest of the erase removes those
// of the first kind. A fold guards the erase version too, so it cannot put back what it had read from the journal.

var (
	//go:embed lua/erase.lua
	eraseLua string
	//go:embed lua/announce_erase.lua
	announceEraseLua string

	eraseScript         = newStepScript(store.OrdinalsLua, store.LeaseLua, eraseLua)
	announceEraseScript = store.NewScript(announceLua, announceEraseLua)
)

// Bridge is the minute keys of another service, from which users are erased too.
type Bridge interface {
	// MinutesAt returns the minutes whose keys may exist at a time.
	MinutesAt(now time.Time) []int64
	// Clear takes the users out of the keys of the given minutes.
	Clear(ctx context.Context, ids []string, minutes []int64) error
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

	// 4. Tell the processes that are not writing, so that their own queries stop counting the users' buffered marks.
	if errs.notStopped(lanes) != 0 {
		errs.add(lanes, p.admin.announceErase(ctx))
	}

	// Return only once a replica has all the steps.
	errs.runEach(lanes, func(lane bitpage.Lane) error { return erases[lane].confirm(ctx, found.RedisTime) })
	return errs
}

// prepare does what must come before an erase is logged. It returns only errors that stop a lane.
func (p *erasePass) prepare(ctx context.Context, found store.Metadata, lanes bitpage.LaneSet, isRepeat bool) (errs laneErrors) {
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

// laneErase is one attempt to erase some users of one lane. Its methods run the steps of lua/erase.lua.
type laneErase struct {
	store     *store.Store
	compactor *Compactor
	lane      bitpage.Lane
	session   *store.Session

	event string        // "" for all events
	users bitpage.Pages // where the users are, once that is known
	// head is where the journal ended after the erase was logged. No later record has a mark that is to be erased.
	head int64
	// isTakenOver is set if other callers began the erases. The IDs are then unknown, and the fields below are unset.
	isTakenOver bool

	ids    []string
	idAt   map[bitpage.Bit]string
	bridge Bridge          // nil if there is none
	known  map[string]bool // gathers those of ids that the sweep has found
}

func (a *Admin) newLaneErase(lane bitpage.Lane) *laneErase {
	return &laneErase{store: a.store, compactor: a.compactor, lane: lane, session: newSession(a.store, lane)}
}

// call starts the call of one step of lua/erase.lua.
func (e *laneErase) call(step string, keys []string, args ...any) redisrun.Call {
	keys = append([]string{e.store.Keys.Erasing(e.lane), e.store.Keys.ErasingFrom(e.lane)}, keys...)
	return stepCall(e.session, eraseScript, step, keys, append([]any{e.event}, args...)...)
}

// removesNames reports whether the users leave the dictionary. If they come back, they then get new ordinals.
func (e *laneErase) removesNames() bool { return e.lane.HoldsNames() && e.event == "" }

// eraseLoad weighs one user in a script that takes their member of the erase log.
func eraseLoad(event string) func(id string) redisrun.Load {
	return func(id string) redisrun.Load {
		return redisrun.Load{Args: 2, Bytes: len(id) + len(event) + 300, Commands: 6}
	}
}

// appendErases appends each user's member of the erase log, and their ID.
func appendErases(args []any, event string, ids []string) []any {
	for _, id := range ids {
		args = append(args, store.EraseLogMember(id, event), id)
	}
	return args
}

// begin logs the erases and advances the erase version, which shuts out the users' earlier marks.
// It also lists the users as being erased, so that any process can finish the work, and finds out where they are.
func (e *laneErase) begin(ctx context.Context, found *store.Metadata) error {
	keys := []string{e.store.Keys.EraseLog(e.lane), e.store.Keys.Ordinals(e.lane)}
	var calls []redisrun.Call
	for ids := range redisrun.Split(e.ids, eraseLoad(e.event)) {
		call := e.call("begin", keys, !e.lane.HoldsNames(), found.Policy.JournalTTL())
		call.Args = appendErases(call.Args, e.event, ids)
		calls = append(calls, call)
	}
	results, err := e.session.Run(ctx, calls...)
	if err != nil {
		return err
	}
	if err := e.locateUsers(results); err != nil {
		return err
	}
	// This cannot wait for the sweep, or another process could take the users in from the bridge's keys as new marks.
	if err := e.clearBridgeAround(ctx, e.store.Now(), found.RedisTime); err != nil {
		return err
	}
	unfinished, err := e.listUnfinished(ctx)
	if e.removesNames() {
		// An earlier attempt may have taken a name out of the dictionary already.
		// Its ordinal is then known only as one of the lane's unfinished erases, so this attempt sweeps them all.
		e.users = unfinished[""]
	}
	return err
}

// locateUsers reads the replies of the step begin, which have the position of each ID in turn.
func (e *laneErase) locateUsers(results []redisrun.Result) error {
	e.users = bitpage.Pages{}
	e.idAt = map[bitpage.Bit]string{}
	ids := e.ids
	for _, result := range results {
		var positions []int64
		if err := result.Scan(&positions); err != nil {
			return err
		}
		for i, position := range positions {
			if position < 0 {
				continue // the name has no ordinal, and so is in no page
			}
			bit := bitpage.BitIn(e.lane, uint32(position))
			e.users.Add(bit)
			e.idAt[bit] = ids[i]
		}
		ids = ids[len(positions):]
	}
	return nil
}

// listUnfinished returns the users of the lane's unfinished erases by event, with "" for all events, and sets e.head.
// If the erases are being taken over, it also takes their lease.
func (e *laneErase) listUnfinished(ctx context.Context) (map[string]bitpage.Pages, error) {
	var everywhere, fromEvents []string
	if err := e.session.RunOne(ctx, e.call("list", nil, e.isTakenOver), &e.head, &everywhere, &fromEvents); err != nil {
		return nil, err
	}
	byEvent := map[string]bitpage.Pages{}
	for _, member := range append(everywhere, fromEvents...) {
		digits, event, _ := strings.Cut(member, ":")
		position, err := strconv.ParseUint(digits, 10, 32)
		if err != nil {
			continue
		}
		if byEvent[event] == nil {
			byEvent[event] = bitpage.Pages{}
		}
		byEvent[event].Add(bitpage.BitIn(e.lane, uint32(position)))
	}
	return byEvent, nil
}

// unfinishedMembers returns a page's users as the set of unfinished erases spells them.
func (e *laneErase) unfinishedMembers(page bitpage.Page) (members []string) {
	for offset := range roaring.Values(e.users[page]) {
		member := strconv.FormatUint(uint64(page.Base()+offset), 10)
		if e.event != "" {
			member += ":" + e.event
		}
		members = append(members, member)
	}
	return members
}

// addSheetPagesTo has the users' sheets searched even if the meta's list of them has lost a page.
func (e *laneErase) addSheetPagesTo(inventory *store.Inventory) {
	for page := range e.users {
		inventory.AddSheetPage(page)
	}
}

// removeUsers takes the users out of everything that the lane has stored. A bad key does not stop it.
func (e *laneErase) removeUsers(ctx context.Context, inventory *store.Inventory) (worst error) {
	// After the fold the users are in pages and sheets alone, and in no unfolded record.
	if e.head > 0 {
		// A damaged sheet is for the sweep to report, if it can hold the users.
		if err := e.compactor.Fold(ctx, e.lane.Set()); redisrun.StopsWork(err) {
			return err
		}
	}
	for page := range e.users {
		err := e.sweepPage(ctx, inventory, page)
		// After a bad key, the erase of a name stays unfinished until the key is repaired, since the name's later marks
		// go to a new ordinal. Any other erase has to end, or it would take the user's later marks too.
		if err == nil || (!redisrun.StopsWork(err) && !e.removesNames()) {
			err = redisrun.Worst(err, e.finishPage(ctx, page))
		}
		worst = redisrun.Worst(worst, err)
		if redisrun.StopsWork(worst) {
			break
		}
	}
	return worst
}

func (e *laneErase) sweepPage(ctx context.Context, inventory *store.Inventory, page bitpage.Page) error {
	s := &sweep{
		store:       e.store,
		session:     e.session,
		inventory:   inventory,
		page:        page,
		event:       e.event,
		users:       e.users[page],
		found:       roaring.New(),
		clearBridge: e.clearBridge,
		damage:      inventory.Damage,
	}
	if e.isTakenOver {
		// The caller who began an erase may still end it first. The user's marks from then on are new ones, and must stay.
		s.stillErasing = e.unfinishedMembers(page)
	}
	err := s.run(ctx)
	for offset := range roaring.Values(s.found) {
		if id, isOwn := e.idAt[bitpage.Bit{Page: page, Offset: offset}]; isOwn {
			e.known[id] = true
		}
	}
	return err
}

// finishPage ends the erases of a page's users, whom no key holds any more.
func (e *laneErase) finishPage(ctx context.Context, page bitpage.Page) error {
	keys := []string{e.store.Keys.Journal(e.lane), e.store.Keys.Names(e.lane)}
	load := func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Commands: 8} }
	var calls []redisrun.Call
	for offsets := range redisrun.Split(e.users[page].ToArray(), load) {
		call := e.call("finish", keys, e.head)
		for _, offset := range offsets {
			call.Args = append(call.Args, page.Base()+offset)
		}
		calls = append(calls, call)
	}
	_, err := e.session.Run(ctx, calls...)
	return err
}

// confirm waits until a replica has the erase, if there is one.
func (e *laneErase) confirm(ctx context.Context, redisTime time.Time) error {
	// A flush that had landed before the erase began may have mirrored the users to the bridge since.
	if err := e.clearBridgeAround(ctx, e.store.Now(), redisTime); err != nil {
		return err
	}
	return e.session.Confirm(ctx)
}

// usesBridge reports whether the erase concerns a bridge, which has the default event alone.
func (e *laneErase) usesBridge() bool {
	return e.bridge != nil && (e.event == "" || e.event == ident.DefaultEvent)
}

// clearBridgeAround takes the users out of the bridge's keys that may exist by any of the clocks.
func (e *laneErase) clearBridgeAround(ctx context.Context, clocks ...time.Time) error {
	if !e.usesBridge() {
		return nil
	}
	var minutes []int64
	for _, now := range clocks {
		// One more minute at each end covers a key that is about to expire, and a writer whose clock is ahead.
		minutes = append(minutes, e.bridge.MinutesAt(now.Add(-time.Minute))...)
		minutes = append(minutes, e.bridge.MinutesAt(now.Add(time.Minute))...)
	}
	return e.clearBridge(ctx, minutes)
}

func (e *laneErase) clearBridge(ctx context.Context, minutes []int64) error {
	if !e.usesBridge() {
		return nil
	}
	slices.Sort(minutes)
	return e.bridge.Clear(ctx, e.ids, slices.Compact(minutes))
}
