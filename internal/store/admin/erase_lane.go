package admin

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
)

// laneErase is one attempt to erase some users of one lane. Its methods run the steps of lua/erase.lua.
type laneErase struct {
	store     *store.Store
	compactor *compact.Compactor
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
	keys = append([]string{e.store.Keys.Erasing(e.lane), e.store.Keys.ErasingFrom(e.lane), e.store.Keys.Summaries(e.lane)}, keys...)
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
		// The caller who began an erase may still end it first. The user's later marks are new ones, and must stay.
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
