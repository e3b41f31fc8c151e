package arrival

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// roundUsers is how many users one round announces at most, which bounds its time and memory.
const roundUsers = 2 * MaxLimit

// errDeleted says that a group has been deleted since the call began.
var errDeleted = errors.New("the group has been deleted")

// finder is what a process knows of one group. Its callers share it.
type finder struct {
	groups   *Groups
	name, id string

	// callers and usedAt are guarded by the mutex of the groups.
	callers int
	usedAt  time.Time

	// polling is held by the one waiting caller who polls. The others queue for it.
	polling *semaphore.Weighted
	wake    chan struct{}

	// rounds counts those that have begun.
	rounds atomic.Int64
	// working is held during a round, and guards the rest.
	working *semaphore.Weighted
	// lastSearch is the number of the last round that has searched without an error.
	lastSearch int64
	record     record
	// ruledOut spares a search the marks that an earlier one has dealt with. It holds for as long as
	// the record only grows, nobody is erased, and the dictionary keeps its versions.
	ruledOut   ruledOut
	erased     eraseVersions
	dictionary store.LatestVersions
}

// searchError is the failure of a search, after which what the stream holds may still be delivered.
type searchError struct{ error }

func (e searchError) Unwrap() error { return e.error }

// catchUp clears the group of erased users and announces new arrivals. Unless it must search, it leaves that to any
// other process that has the turn. Callers at the same time share a round.
func (f *finder) catchUp(ctx context.Context, mustSearch bool) error {
	begunBefore := f.rounds.Load()
	if err := f.groups.store.Redis.Acquire(ctx, f.working, 1); err != nil {
		return err
	}
	defer f.working.Release(1)
	if f.lastSearch > begunBefore {
		return nil
	}
	number := f.rounds.Add(1)
	for {
		var result outcome
		err := afterConflict.Do(ctx, func() (err error) {
			result, err = f.round(ctx, mustSearch)
			return err
		})
		switch {
		case err != nil:
			return err
		case result == searched:
			f.lastSearch = number
			return nil
		case result == leftToAnother:
			return nil
		}
		mustSearch = true
	}
}

// outcome is how a round has ended.
type outcome int

const (
	searched outcome = iota
	leftToAnother
	// unfinished is a round that has only prepared the group for the next.
	unfinished
)

func (f *finder) round(ctx context.Context, mustSearch bool) (outcome, error) {
	g := f.groups
	s, err := g.readState(ctx, f.name, g.process)
	if err != nil {
		return 0, err
	}
	if s.id != f.id {
		return 0, errDeleted
	}
	if err := g.holdAfterOutage(ctx, s); err != nil {
		return 0, err
	}
	g.noteSighting(s)
	if err := g.removeErased(ctx, s); err != nil {
		return 0, err
	}
	// Every process follows the record, so that it can take over at once.
	if err := f.followRecord(ctx, s); err != nil {
		return 0, err
	}
	if s.hasBegun() && !mustSearch && !s.hasTurn {
		return leftToAnother, nil
	}

	batchesBefore := s.Batches
	result, searchErr := f.searchAndAnnounce(ctx, s)
	if redisrun.IsConflict(searchErr) {
		return 0, searchErr
	}
	if s.Batches != batchesBefore {
		// A process that knows nothing of groups may have erased some of those users since they were read.
		if err := g.removeErasedFrom(ctx, f.name); err != nil {
			return 0, err
		}
	}
	if searchErr != nil {
		return 0, searchError{searchErr}
	}
	g.noteSighting(s)
	return result, nil
}

func (f *finder) searchAndAnnounce(ctx context.Context, s *state) (outcome, error) {
	g := f.groups
	if !s.hasBegun() {
		// This process's marks so far are from before the group. Any that Redis does not take now will be arrivals.
		_ = g.config.Flush(ctx)
	}
	room := min(roundUsers, g.config.MaxBacklog-s.backlog)
	if !s.hasBegun() {
		room = roundUsers
	}
	if room <= 0 {
		return searched, nil
	}
	if f.erased != s.Erased {
		f.erased = s.Erased
		f.ruledOut = nil
	}

	found, err := f.search(ctx, s, room)
	if redisrun.IsStale(err) {
		return unfinished, f.checkDictionary(ctx, s, err)
	}
	if err != nil {
		return 0, err
	}
	if newLanes := found.lanes &^ s.Erased.lanes(); newLanes != 0 {
		return unfinished, g.watchLanes(ctx, s, newLanes)
	}
	f.ruledOut = found.ruledOut
	f.dictionary = found.dictionary

	entries, err := f.announce(ctx, s, found)
	if found.isCutShort && entries == 0 && len(found.batches) > 0 {
		return unfinished, err
	}
	return searched, err
}

// search reads the marks, and changes nothing.
func (f *finder) search(ctx context.Context, s *state, room int) (*search, error) {
	g := f.groups
	slower, faster, err := g.clocks(s.redisTime)
	if err != nil {
		return nil, err
	}
	return query.Run(ctx, g.engine, query.Filter{}, func(attempt *query.Attempt) (*search, error) {
		reading, err := attempt.ReadStored(ctx, s.Event, s.Dictionary.Dictionary(), f.dictionary.Dictionary())
		if err != nil {
			return nil, err
		}
		if !gapFits(s.Gap, attempt.Calendar.Keep) {
			return nil, tooShort(fault.ErrConflict, s.name, s.Gap, attempt.Calendar.Keep)
		}
		found := &search{
			marks:       marks{reading: reading, calendar: attempt.Calendar, event: s.Event, now: faster},
			gap:         seconds(s.Gap),
			record:      &f.record,
			earlier:     f.ruledOut,
			room:        room,
			position:    s.Position,
			missedUntil: s.MissedUntil,
			dictionary:  reading.Versions(),
		}
		if s.IsRecreated {
			found.notBefore = s.Began
		}
		present := calendar.MinuteOf(slower)
		if slower.Unix() < s.HeldUntil {
			present = s.Position
		}
		return found, found.run(ctx, present)
	})
}

// clocks returns the slower and the faster of this process's clock and Redis's. The position goes by the slower,
// so that a consumer whose clock is fast does not move it past the minutes that others are still marking.
func (g *Groups) clocks(redisTime time.Time) (slower, faster time.Time, err error) {
	const mostSkew = 30 * time.Minute
	own := g.store.Now()
	if !g.config.IsMachineClock {
		return own, own, nil
	}
	skew := own.Sub(redisTime)
	if skew.Abs() > mostSkew {
		return own, own, fault.New(fault.ErrUnavailable,
			"this machine's clock and Redis's differ by %s, so arrivals wait: set both to the right time",
			calendar.FormatDuration(skew.Abs().Round(time.Minute)))
	}
	if skew > 0 {
		return redisTime, own, nil
	}
	return own, redisTime, nil
}

// checkDictionary follows a search that has failed as stale. If a failover has taken back ordinals that
// this process or the record relied on, it gives those up, and otherwise it returns the search's error.
func (f *finder) checkDictionary(ctx context.Context, s *state, searchErr error) error {
	hadOwn := f.dictionary != store.LatestVersions{}
	f.dictionary = store.LatestVersions{}
	f.ruledOut = nil

	_, _, err := f.groups.store.LookUp(ctx, nil, s.Dictionary.Dictionary())
	switch {
	case redisrun.IsStale(err) && s.Dictionary != store.LatestVersions{}:
		s.Losses++
		s.Dictionary = store.LatestVersions{}
		s.Generation = store.NewToken()
		return f.groups.commit(ctx, f.groups.changeCall(s, change{}))
	case err != nil:
		return err
	case hadOwn:
		return nil
	}
	return searchErr
}

// announce stores what a search has found, and returns how many entries that adds to the stream.
func (f *finder) announce(ctx context.Context, s *state, found *search) (entries int, err error) {
	g := f.groups
	isBaseline := !s.hasBegun()
	for partition, version := range found.dictionary {
		if version.Count > s.Dictionary[partition].Count {
			s.Dictionary[partition] = version
		}
	}

	var calls []redisrun.Call
	for _, b := range found.batches {
		s.Batches++
		b.number = s.Batches
		b.tag = newTag()
		b.losses = s.Losses
		// An entry's ID has the batch's tag, so no other entry ever has it: not after a failover, nor in a later group.
		call := g.commitCall(announceScript, s, b.number, b.encode(), fmt.Sprintf("%d-%d", b.number, b.tag), b.minute)
		// Those who arrived before the group was created are only recorded.
		if !isBaseline {
			call.Args = redisrun.AppendPointers(call.Args, b.ids)
			entries += len(b.ids)
		}
		calls = append(calls, call)
	}

	isPartOfBaseline := isBaseline && found.isCutShort
	if found.position != s.Position && !isPartOfBaseline {
		s.Position = found.position
		s.Began = cmp.Or(s.Began, s.Position)
		s.MissedUntil = found.missedUntil
		calls = append(calls, g.changeCall(s, change{trimThrough: f.record.unneeded(s.Position - seconds(lateness))}))
	}
	return entries, g.commit(ctx, calls...)
}

func seconds(d time.Duration) int64 { return int64(d / time.Second) }
