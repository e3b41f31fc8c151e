package arrival

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// How an erase reaches a group
//
// A group's state says how far it has been cleared in each lane's erase log. Whoever finds more in a log takes those
// users out of the stream and the record, and then moves that mark. The eraser does so before it returns, and every
// consumer before it searches or delivers, which covers erasers that were cut short or know nothing of groups.
//
// Moving the mark changes the group's version, so a finder that has read the users earlier cannot announce them.
// A later one does not find them: queries hide the users who are being erased from all events, and other erases
// and drops are finished before the mark moves.

// NoteErasures has the next Tidy clear the groups. It does not block.
func (g *Groups) NoteErasures() { g.hasNewErases.Store(true) }

// RemoveErased returns nil once no group has an arrival whose mark has been erased or dropped.
func (g *Groups) RemoveErased(ctx context.Context) error {
	g.hasNewErases.Store(false)
	names, err := g.names(ctx)
	for _, name := range names {
		err = redisrun.Worst(err, g.removeErasedFrom(ctx, name))
	}
	if redisrun.CauseOf(err) == redisrun.Denied {
		// Such a user loses only arrivals, and can still erase.
		if !g.warnedDenied.Swap(true) {
			g.store.Log.Warn("this Redis user may not clear arrival groups of erased users, "+
				"which is left to other processes: grant the commands in docs/redis.acl", zap.Error(err))
		}
		return nil
	}
	if err != nil {
		g.NoteErasures()
	}
	return err
}

func (g *Groups) removeErasedFrom(ctx context.Context, group string) error {
	return afterConflict.Do(ctx, func() error {
		s, err := g.readState(ctx, group, "")
		if err != nil {
			return err
		}
		return g.removeErased(ctx, s)
	})
}

// removeErased clears a group of the erases that have been logged so far, and updates the state.
func (g *Groups) removeErased(ctx context.Context, s *state) error {
	r := removal{groups: g, state: s, users: map[digest]reach{}}
	versions, err := g.readErases(ctx, s.Erased, s.Erased.lanes(), r.note)
	if err != nil || versions == s.Erased {
		return err
	}
	if r.hasEvents {
		if err := g.finishErasing(ctx); err != nil {
			return err
		}
	}
	if r.lanes != 0 {
		if err := r.clearStream(ctx); err != nil {
			return err
		}
		if err := r.clearRecord(ctx); err != nil {
			return err
		}
	}
	s.Erased = versions
	return g.commit(ctx, g.changeCall(s, change{}))
}

// watchLanes has a group follow the erase logs of more lanes, from now on. That must come before it reads their users.
func (g *Groups) watchLanes(ctx context.Context, s *state, lanes bitpage.LaneSet) error {
	versions, err := g.readErases(ctx, s.Erased, lanes, func(store.EraseLogEntry) {})
	if err != nil {
		return err
	}
	if err := g.finishErasing(ctx); err != nil {
		return err
	}
	s.Erased = versions
	return g.commit(ctx, g.changeCall(s, change{}))
}

// finishErasing passes over a damaged key, which the eraser reports, and which must not stop the arrivals of others.
func (g *Groups) finishErasing(ctx context.Context) error {
	if err := g.config.FinishErasing(ctx); redisrun.StopsWork(err) {
		return err
	}
	return nil
}

// readErases passes what some lanes have logged since their known versions to note, and returns the new versions.
func (g *Groups) readErases(
	ctx context.Context, known eraseVersions, lanes bitpage.LaneSet, note func(store.EraseLogEntry),
) (eraseVersions, error) {
	run := func(unfinished []bitpage.Lane) []redisrun.Result {
		calls := make([]redisrun.Call, len(unfinished))
		for i, lane := range unfinished {
			calls[i] = erasesScript.Call([]string{g.store.Keys.State(lane), g.store.Keys.EraseLog(lane)}, known[lane])
		}
		return g.store.Redis.Run(ctx, calls...)
	}
	take := func(lane bitpage.Lane, entries []store.EraseLogEntry, rest redisrun.Result) error {
		for _, entry := range entries {
			note(entry)
		}
		return rest.Scan(&known[lane])
	}
	err := store.ReadEraseLogs(slices.Collect(lanes.All()), run, take)
	return known, err
}

// reach is how much of a user's marks in a group's event has been removed.
type reach uint8

const (
	untouched reach = iota
	// someEvents is some of the events of a pattern. An arrival stands if another of them has the user at its time.
	someEvents
	allEvents
)

// removal is some entries of the erase logs, as they concern one group.
type removal struct {
	groups *Groups
	state  *state

	// lanes is those that have any such entry.
	lanes   bitpage.LaneSet
	users   map[digest]reach
	dropped [bitpage.Lanes]reach
	// hasEvents is set if any entry is a drop, or an erase from one event.
	hasEvents bool
}

func (r *removal) note(entry store.EraseLogEntry) {
	logged, event, _ := strings.Cut(entry.Member, ":")
	extent := allEvents
	if event != "" {
		if !ident.Selects(r.state.Event, event) {
			return
		}
		r.hasEvents = true
		if event != r.state.Event {
			extent = someEvents
		}
	}
	r.lanes |= entry.Lane.Set()
	if user, isUser := parseDigest(logged); isUser {
		r.users[user] = max(r.users[user], extent)
	} else if event != "" {
		r.dropped[entry.Lane] = max(r.dropped[entry.Lane], extent)
	}
}

// reachOf calls user only if it has to, since a digest takes a while.
func (r *removal) reachOf(lane bitpage.Lane, user func() digest) reach {
	if r.lanes&lane.Set() == 0 || len(r.users) == 0 {
		return r.dropped[lane]
	}
	return max(r.dropped[lane], r.users[user()])
}

func (r *removal) clearStream(ctx context.Context) error {
	g := r.groups
	for start := "-"; ; {
		entries, err := g.readEntries(ctx, r.state.name, scanScript, start, batchUsers)
		if err != nil {
			return err
		}
		removed, err := r.erasedAmong(ctx, entries)
		if err != nil {
			return err
		}
		if len(removed) > 0 {
			if err := g.commit(ctx, g.changeCall(r.state, change{removed: removed})); err != nil {
				return err
			}
		}
		if len(entries) < batchUsers {
			return nil
		}
		start = "(" + entries[len(entries)-1].token
	}
}

// erasedAmong returns the tokens of the entries that have to go.
func (r *removal) erasedAmong(ctx context.Context, entries []entry) (tokens []string, err error) {
	var doubtful []entry
	var names []string
	for _, e := range entries {
		lane := bitpage.LaneOf(e.user)
		switch r.reachOf(lane, func() digest { return digestOf(e.user) }) {
		case allEvents:
			tokens = append(tokens, e.token)
		case someEvents:
			doubtful = append(doubtful, e)
			if lane.HoldsNames() {
				names = append(names, e.user)
			}
		case untouched:
		}
	}
	if len(doubtful) == 0 {
		return tokens, nil
	}

	dictionary, bits, err := r.groups.store.LookUp(ctx, names)
	if err != nil {
		return nil, err
	}
	placeOf := func(id string) (bit bitpage.Bit, exists bool) {
		if small, isSmall := ident.Small(id); isSmall {
			return bitpage.SmallBit(small), true
		}
		bit, exists = bits[id]
		return bit, exists
	}
	asked := usersByMinute{}
	for _, e := range doubtful {
		if bit, exists := placeOf(e.user); exists {
			asked.add(e.minute, bit)
		}
	}
	unmarked, err := r.unmarkedAmong(ctx, asked, dictionary)
	for _, e := range doubtful {
		if bit, exists := placeOf(e.user); !exists || unmarked.has(e.minute, bit) {
			tokens = append(tokens, e.token)
		}
	}
	return tokens, err
}

// clearRecord also lets an erased user arrive again.
func (r *removal) clearRecord(ctx context.Context) error {
	g := r.groups
	for first := int64(0); ; {
		batches, hasMore, err := g.readBatches(ctx, r.state.name, first)
		if err != nil {
			return err
		}
		rewritten, err := r.withoutErased(ctx, batches)
		if err != nil {
			return err
		}
		if len(rewritten) > 0 {
			r.state.Generation = store.NewToken()
			if err := g.commit(ctx, g.changeCall(r.state, change{rewritten: rewritten})); err != nil {
				return err
			}
		}
		if !hasMore {
			return nil
		}
		first = batches[len(batches)-1].number + 1
	}
}

// withoutErased returns those of the batches that have erased users, without them.
func (r *removal) withoutErased(ctx context.Context, batches []batch) (changed []batch, err error) {
	erased, doubtful := usersByMinute{}, usersByMinute{}
	for _, b := range batches {
		for _, user := range b.users {
			switch r.reachOf(user.bit.Page.Lane, user.loggedAs) {
			case allEvents:
				erased.add(b.minute, user.bit)
			case someEvents:
				doubtful.add(b.minute, user.bit)
			case untouched:
			}
		}
	}
	unmarked, err := r.unmarkedAmong(ctx, doubtful)
	if err != nil {
		return nil, err
	}
	for _, b := range batches {
		before := len(b.users)
		b.users = slices.DeleteFunc(b.users, func(user announcedUser) bool {
			return erased.has(b.minute, user.bit) || unmarked.has(b.minute, user.bit)
		})
		if len(b.users) < before {
			changed = append(changed, b)
		}
	}
	return changed, nil
}

// loggedAs returns the user's digest, which the record has only for names.
func (u announcedUser) loggedAs() digest {
	if u.bit.Page.Lane.HoldsNames() {
		return u.digest
	}
	return digestOf(strconv.FormatUint(uint64(u.position()), 10))
}

// unmarkedAmong returns those of some users who have no mark in their minute, or in its hour or day once it has expired.
func (r *removal) unmarkedAmong(ctx context.Context, asked usersByMinute, from ...store.Dictionary) (usersByMinute, error) {
	if len(asked) == 0 {
		return asked, nil
	}
	return query.Run(ctx, r.groups.engine, query.Filter{}, func(attempt *query.Attempt) (usersByMinute, error) {
		reading, err := attempt.ReadStored(ctx, r.state.Event, from...)
		if err != nil {
			return nil, err
		}
		stored := marks{reading: reading, calendar: attempt.Calendar, event: r.state.Event, now: attempt.Now}
		unmarked := usersByMinute{}
		for minute, users := range asked {
			unmarked[minute] = maps.Clone(users)
			bucket, isKept := stored.finestKept(minute)
			if !isKept {
				continue
			}
			if err := stored.subtractMarks(ctx, unmarked[minute], bucket.Span); err != nil {
				return nil, err
			}
		}
		return unmarked, nil
	})
}

type usersByMinute map[int64]bitpage.Pages

func (u usersByMinute) add(minute int64, bit bitpage.Bit) {
	if u[minute] == nil {
		u[minute] = bitpage.Pages{}
	}
	u[minute].Add(bit)
}

func (u usersByMinute) has(minute int64, bit bitpage.Bit) bool {
	offsets := u[minute][bit.Page]
	return offsets != nil && offsets.Contains(bit.Offset)
}
