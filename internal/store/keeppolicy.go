package store

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/revise.lua
	reviseLua string

	reviseScript = NewScript(reviseLua)
)

// ErrKeepPolicyChanged means that work went by an earlier revision. Survey, and try again.
var ErrKeepPolicyChanged = redisrun.Advise(redisrun.Stale, "the retention was changed meanwhile: try again", errors.New("a later revision"))

// IsKeepPolicyChange reports whether an error is [ErrKeepPolicyChanged].
func IsKeepPolicyChange(err error) bool { return errors.Is(err, ErrKeepPolicyChanged) }

// KeepPolicy is the record of how long a namespace keeps its buckets. Once it has
// been changed the lanes hold copies, and the latest revision anywhere is the one that counts.
type KeepPolicy struct {
	Calendar calendar.Calendar
	// KeepRevision grows with each step of a change. It is 0 before the first.
	KeepRevision int64
	// ErasesSince is the time by Redis's clock before which erases may have left the log under a shorter retention, or 0.
	ErasesSince int64
	// earlier is the values that each tier has had, with which a process may still start.
	earlier [len(calendar.Tiers)][]time.Duration
}

// Goal is the retention once any change has ended.
func (r KeepPolicy) Goal() calendar.Keep { return cmp.Or(r.Calendar.Next, r.Calendar.Keep) }

// JournalTTL outlasts every day that a record or an index can be about.
func (r KeepPolicy) JournalTTL() int64 { return journalTTL(r.Calendar.Widest().Keep) }

func journalTTL(keep calendar.Keep) int64 {
	return int64((keep[calendar.Day] + 48*time.Hour).Seconds())
}

// Published returns the record in which queries go by the goal. Any TTLs that it raises must have been raised by now.
func (s *Store) Published(found Metadata, goal calendar.Keep) KeepPolicy {
	r, now := found.Policy, s.Now()
	if lead := found.RedisTime.Sub(now); lead > 0 && lead < calendar.ClockLead { // a slow clock would take expired buckets for whole
		now = found.RedisTime
	}
	for _, tier := range calendar.Tiers {
		if goal[tier] > found.Policy.Calendar.Keep[tier] {
			r.Calendar.WholeSince[tier] = found.Policy.Calendar.OldestWhole(tier, now).Start
		} else if goal[tier] < found.Policy.Calendar.Keep[tier] {
			r.Calendar.Former = found.Policy.Calendar.Keep
		}
		if goal[tier] != found.Policy.Calendar.Keep[tier] && !slices.Contains(r.earlier[tier], found.Policy.Calendar.Keep[tier]) {
			r.earlier[tier] = append(slices.Clip(r.earlier[tier]), found.Policy.Calendar.Keep[tier])
		}
	}
	trimmedTo := found.RedisTime.Unix() - journalTTL(found.Policy.Calendar.Keep)
	if goal[calendar.Day] > found.Policy.Calendar.Keep[calendar.Day] && trimmedTo > found.Meta.Created {
		r.ErasesSince = max(r.ErasesSince, trimmedTo)
	}
	r.Calendar.Keep, r.Calendar.Next = goal, calendar.Keep{}
	return r
}

// Revise records the revision that follows the survey's, or fails with ErrRetentionChanged.
func (s *Store) Revise(ctx context.Context, found Metadata, next KeepPolicy) error {
	next.KeepRevision = found.nextRevision()
	var revised bool
	if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, found.Policy.KeepRevision, next), &revised); err != nil || revised {
		return err
	}
	return ErrKeepPolicyChanged
}

// nextRevision goes by the clock, so that a revision which a failover has taken back is not used again.
func (s Metadata) nextRevision() int64 { return max(s.Policy.KeepRevision+1, s.RedisTime.UnixMilli()) }

// reviseCall replaces the meta's record if its revision is at most the given one.
func (s *Store) reviseCall(epoch string, revision int64, r KeepPolicy) redisrun.Call {
	return reviseScript.Call([]string{s.Keys.Meta()}, r.AppendFields([]any{epoch, revision})...)
}

// NoteWholeSince records that each tier lacks users before an instant, as after
// merging in a namespace that kept less. It does nothing for time that is not kept.
func (s *Store) NoteWholeSince(ctx context.Context, since [len(calendar.Tiers)]int64) error {
	return redisrun.Retry{Attempts: redisrun.MaxConflicts, If: IsKeepPolicyChange}.Do(ctx, func() error {
		found, err := s.ReadMetadata(ctx)
		if err != nil {
			return err
		}
		next := found.Policy
		for _, tier := range calendar.Tiers {
			if since[tier] > found.Policy.Calendar.Widest().OldestWhole(tier, s.Now()).Start {
				next.Calendar.WholeSince[tier] = since[tier]
			}
		}
		if next.Calendar.WholeSince == found.Policy.Calendar.WholeSince {
			return nil
		}
		if err := s.Revise(ctx, found, next); err != nil {
			return err
		}
		return ErrKeepPolicyChanged // by this process, which reads the meta again to learn the new revision
	})
}

// CheckKeepPolicy fails with ErrRetentionChanged if a lane has a later revision than the
// survey. It puts the meta right, in case a failover has taken that revision back.
func (s *Store) CheckKeepPolicy(ctx context.Context, found *Metadata, lane bitpage.Lane, revision int64) error {
	if revision <= found.Policy.KeepRevision {
		return nil
	}
	var state map[string]string
	if err := s.Redis.RunOne(ctx, stateScript.Call([]string{s.Keys.State(lane)}), &state); err != nil {
		return err
	}
	later, err := parseRetention(state)
	if err != nil {
		return s.Redis.BadKey(s.Keys.State(lane), err)
	}
	if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, later.KeepRevision-1, later)); err != nil {
		return err
	}
	_, err = s.ReadMetadata(ctx) // so that the next attempt plans by it
	return cmp.Or(err, ErrKeepPolicyChanged)
}

// CheckLanesKeepPolicy is CheckRetention for every lane.
func (s *Store) CheckLanesKeepPolicy(ctx context.Context, found *Metadata) error {
	states, err := s.LaneStates(ctx)
	for lane := bitpage.Lane(0); err == nil && lane < bitpage.Lanes; lane++ {
		err = s.CheckKeepPolicy(ctx, found, lane, states[lane].keepRevision)
	}
	return err
}
