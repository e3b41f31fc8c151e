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

var (
	//go:embed lua/announce_erase.lua
	announceEraseLua string
	//go:embed lua/erase.lua
	eraseLua string

	eraseScript         = jobScript(store.OrdinalsLua, eraseLua)
	announceEraseScript = store.NewScript(announceLua, announceEraseLua)
)

// Bridge is the keys of another service, from which users are erased too.
type Bridge interface {
	MinutesAt(now time.Time) []int64
	Clear(ctx context.Context, ids []string, minutes []int64) error
}

// pass erases some users from one event, or from all, with one look at each place that may hold any of them.
type pass struct {
	*Keeper
	event  string // "" for all
	bridge Bridge // nil if there is none
	ids    [bitpage.Lanes][]string
	swept  func(bitpage.Lane)
	// known gathers the IDs that the sweep has found.
	known [bitpage.Lanes]map[string]bool
}

// run erases in each lane whatever happens in the others.
func (p *pass) run(ctx context.Context) (errs laneErrors) {
	var todo bitpage.LaneSet
	for lane, ids := range p.ids {
		if len(ids) > 0 {
			todo |= bitpage.Lane(lane).Set()
			p.known[lane] = map[string]bool{}
		}
	}
	for attempt := 0; attempt < attempts && todo != 0; attempt++ {
		outcome := p.attempt(ctx, todo, attempt > 0)
		for lane := range todo.All() {
			if errs[lane] = outcome[lane]; redisrun.CauseOf(errs[lane]) != redisrun.Stale {
				todo &^= lane.Set()
			}
		}
	}
	return errs
}

func (p *pass) attempt(ctx context.Context, lanes bitpage.LaneSet, isRepeat bool) (errs laneErrors) {
	found, err := p.ReadMetadata(ctx)
	if err != nil {
		errs.fail(lanes, err)
		return errs
	}
	p.ChooseTTLs(ctx, found)
	errs.each(errs.unharmed(lanes), func(lane bitpage.Lane) error {
		// The sweep passes over days that are overdue. A spoilt list does not keep the users in all other days.
		if err := p.deleteExpired(ctx, lane.Set()); redisrun.StopsWork(err) {
			return err
		}
		return nil
	})
	if isRepeat { // the last attempt may have found ordinals lost, which a look-up rebuilds
		p.LookUpEach(ctx, nil, [bitpage.Partitions]store.DictionaryVersions{})
	}
	p.waitForWriters(ctx, lanes)
	var erasers [bitpage.Lanes]*eraser
	errs.each(errs.unharmed(lanes), func(lane bitpage.Lane) error {
		erasers[lane] = &eraser{job: p.newJob(lane), event: p.event, ids: p.ids[lane], bridge: p.bridge, known: p.known[lane]}
		return erasers[lane].begin(ctx, &found)
	})
	// A lane whose erase was not logged must not go on, even if the cause is only a bad key.
	if lanes = errs.unharmed(lanes); lanes == 0 {
		return errs
	}

	// Read after the erases were logged, so it lists every event that may hold the users.
	places, err := p.Inventory(ctx, p.event)
	if errs.fail(lanes, err); err != nil {
		return errs
	}
	for lane := range lanes.All() {
		erasers[lane].addPagesTo(places)
	}
	errs.each(lanes, func(lane bitpage.Lane) error {
		defer p.swept(lane)
		return erasers[lane].sweep(ctx, places)
	})

	if slices.ContainsFunc(slices.Collect(lanes.All()), func(lane bitpage.Lane) bool { return !redisrun.StopsWork(errs[lane]) }) {
		errs.fail(lanes, p.announceErase(ctx))
	}
	errs.each(lanes, func(lane bitpage.Lane) error { return erasers[lane].end(ctx, found.RedisTime) })
	return errs
}

func (k *Keeper) announceErase(ctx context.Context) error {
	return k.Redis.RunOne(ctx, announceEraseScript.Call([]string{k.Keys.Meta()}, store.NewToken()))
}

// eraser is one attempt to erase some users of one lane.
type eraser struct {
	*job
	event  string          // "" for all
	ids    []string        // nil if the erases are those of others
	bridge Bridge          // nil if there is none, or the IDs are unknown
	known  map[string]bool // gathers those of ids that the sweep has found

	users bitpage.Pages
	idAt  map[bitpage.Bit]string
	head  int64 // of the journal: no later record has a mark that is to be erased
}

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

// begin logs the erases first, so that no writer can put the users back.
func (e *eraser) begin(ctx context.Context, found *store.Metadata) error {
	keys := []string{e.Keys.EraseLog(e.lane), e.Keys.Ordinals(e.lane)}
	var steps []redisrun.Call
	for some := range redisrun.Split(e.ids, eraseLoad(e.event)) {
		c := e.eraseStep("begin", keys, !e.lane.HoldsNames(), found.Policy.JournalTTL())
		c.Args = appendErases(c.Args, e.event, some)
		steps = append(steps, c)
	}
	results, err := e.session.Run(ctx, steps...)
	if err != nil {
		return err
	}
	e.users, e.idAt = bitpage.Pages{}, map[bitpage.Bit]string{}
	ids := e.ids
	for _, result := range results {
		var users []int64
		if err := result.Scan(&users); err != nil {
			return err
		}
		for i, user := range users {
			if user >= 0 {
				bit := bitpage.BitIn(e.lane, uint32(user))
				e.users.Add(bit)
				e.idAt[bit] = ids[i]
			}
		}
		ids = ids[len(users):]
	}
	// At once, before another process takes the bits in.
	if err := e.clearBridge(ctx, nil, e.Now(), found.RedisTime); err != nil {
		return err
	}
	all, err := e.list(ctx, false)
	if e.lane.HoldsNames() && e.event == "" { // after an earlier attempt, a name's ordinal is known only as one of them all
		e.users = all[""]
	}
	return err
}

// list returns the lane's unfinished erases by event, and notes the journal's head.
func (e *eraser) list(ctx context.Context, takeLease bool) (map[string]bitpage.Pages, error) {
	var everywhere, fromEvents []string
	err := e.session.RunOne(ctx, e.eraseStep("list", nil, takeLease), &e.head, &everywhere, &fromEvents)
	byEvent := map[string]bitpage.Pages{}
	for _, member := range append(everywhere, fromEvents...) {
		digits, event, _ := strings.Cut(member, ":")
		if user, err := strconv.ParseUint(digits, 10, 32); err == nil {
			if byEvent[event] == nil {
				byEvent[event] = bitpage.Pages{}
			}
			byEvent[event].Add(bitpage.BitIn(e.lane, uint32(user)))
		}
	}
	return byEvent, err
}

// addPagesTo has the users' sheets searched whatever the meta's list says.
func (e *eraser) addPagesTo(places *store.Inventory) {
	for page := range e.users {
		places.SheetPages[page] = true
	}
}

func (e *eraser) sweep(ctx context.Context, places *store.Inventory) (damage error) {
	// From here on the users are in pages alone, and in no unfolded record.
	if e.head > 0 {
		// A damaged sheet is for the sweep to report, if it can hold the users.
		if err := e.Fold(ctx, e.lane.Set()); redisrun.StopsWork(err) {
			return err
		}
	}
	for page, offsets := range e.users {
		s := &sweep{job: e.job, places: places, page: page, event: e.event, users: offsets, found: roaring.New(), damage: places.Damage}
		s.mirrored = func(ctx context.Context, minutes []int64) error { return e.clearBridge(ctx, minutes) }
		if e.ids == nil {
			s.unfinished = e.members(page)
		}
		err := s.run(ctx)
		for offset := range roaring.Values(s.found) {
			if id, isOwn := e.idAt[bitpage.Bit{Page: page, Offset: offset}]; isOwn {
				e.known[id] = true
			}
		}
		// Only a name's job can wait for a damaged key to be mended. Any other would take the user's later marks too.
		if waits := e.lane.HoldsNames() && e.event == ""; err == nil || (!waits && !redisrun.StopsWork(err)) {
			err = redisrun.Worst(err, e.finish(ctx, page))
		}
		if damage = redisrun.Worst(damage, err); redisrun.StopsWork(damage) {
			break
		}
	}
	return damage
}

func (e *eraser) finish(ctx context.Context, page bitpage.Page) error {
	var steps []redisrun.Call
	for offsets := range redisrun.Split(e.users[page].ToArray(), func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Commands: 8} }) {
		c := e.eraseStep("finish", []string{e.Keys.Journal(e.lane), e.Keys.Names(e.lane)}, e.head)
		for _, offset := range offsets {
			c.Args = append(c.Args, page.Base()+offset)
		}
		steps = append(steps, c)
	}
	_, err := e.session.Run(ctx, steps...)
	return err
}

func (e *eraser) end(ctx context.Context, redisTime time.Time) error {
	// Again, for a flush that was about to mirror the users.
	if err := e.clearBridge(ctx, nil, e.Now(), redisTime); err != nil {
		return err
	}
	return e.session.Confirm(ctx)
}

// members returns a page's users as the set of their erases has them.
func (e *eraser) members(page bitpage.Page) (members []string) {
	for _, offset := range e.users[page].ToArray() {
		member := strconv.FormatUint(uint64(page.Base()+offset), 10)
		if e.event != "" {
			member += ":" + e.event
		}
		members = append(members, member)
	}
	return members
}

// erasingKey is the set that has the unfinished erases from an event, or from all.
func (j *job) erasingKey(event string) string {
	if event == "" {
		return j.Keys.Erasing(j.lane)
	}
	return j.Keys.ErasingFrom(j.lane)
}

// eraseStep returns the call of one step of lua/erase.lua.
func (e *eraser) eraseStep(name string, keys []string, args ...any) redisrun.Call {
	keys = append([]string{e.Keys.Erasing(e.lane), e.Keys.ErasingFrom(e.lane)}, keys...)
	return e.step(eraseScript, name, keys, append([]any{e.event}, args...)...)
}

// clearBridge takes the users out of the given minutes, and of those whose keys may exist by any of the clocks.
func (e *eraser) clearBridge(ctx context.Context, minutes []int64, clocks ...time.Time) error {
	if e.bridge == nil || (e.event != "" && e.event != ident.DefaultEvent) {
		return nil
	}
	for _, now := range clocks {
		// One more at each end, for a key about to expire and a writer whose clock is ahead.
		minutes = slices.Concat(minutes, e.bridge.MinutesAt(now.Add(-time.Minute)), e.bridge.MinutesAt(now.Add(time.Minute)))
	}
	return e.bridge.Clear(ctx, e.ids, slices.Compact(slices.Sorted(slices.Values(minutes))))
}
