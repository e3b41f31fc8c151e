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

// ErrKeepPolicyChanged means that work went by an earlier revision. Read the metadata, and try again.
var ErrKeepPolicyChanged = redisrun.Advise(redisrun.Stale,
	"the retention was changed meanwhile: try again", errors.New("a later revision"))

// IsKeepPolicyChange reports whether an error is [ErrKeepPolicyChanged].
func IsKeepPolicyChange(err error) bool { return errors.Is(err, ErrKeepPolicyChanged) }

// KeepPolicy is the record of how long a namespace keeps its buckets. Once it has
// been changed the lanes hold copies, and the latest revision anywhere is the one that counts.
type KeepPolicy struct {
	Calendar calendar.Calendar
	// KeepRevision grows with each step of a change. It is 0 before the first.
	KeepRevision int64
	// ErasesSince is the time, by Redis's clock, before which erases may have
	// left the log under a shorter retention, or 0.
	ErasesSince int64
	// earlier is the values that each tier has had, with which a process may still start.
	earlier [len(calendar.Tiers)][]time.Duration
}

// Goal is the retention once any change has ended.
func (p KeepPolicy) Goal() calendar.Keep { return cmp.Or(p.Calendar.Next, p.Calendar.Keep) }

// JournalTTL is the TTL in seconds of a lane's journal, erase log and indexes.
// It outlasts every day that they can be about.
func (p KeepPolicy) JournalTTL() int64 { return journalTTL(p.Calendar.Widest().Keep) }

func journalTTL(keep calendar.Keep) int64 {
	return int64((keep[calendar.Day] + 48*time.Hour).Seconds())
}

// Published returns the policy under which queries go by the goal.
// If the goal is longer, the TTLs must have been raised already.
func (s *Store) Published(found Metadata, goal calendar.Keep) KeepPolicy {
	now := s.Now()
	if lead := found.RedisTime.Sub(now); lead > 0 && lead < calendar.ClockLead {
		now = found.RedisTime // a slow clock would take expired buckets for whole
	}
	before := found.Policy.Calendar
	next := found.Policy
	for _, tier := range calendar.Tiers {
		if goal[tier] > before.Keep[tier] {
			next.Calendar.WholeSince[tier] = before.OldestWhole(tier, now).Start
		} else if goal[tier] < before.Keep[tier] {
			next.Calendar.Former = before.Keep
		}
		if goal[tier] != before.Keep[tier] && !slices.Contains(next.earlier[tier], before.Keep[tier]) {
			next.earlier[tier] = append(slices.Clip(next.earlier[tier]), before.Keep[tier])
		}
	}
	trimmedTo := found.RedisTime.Unix() - journalTTL(before.Keep)
	if goal[calendar.Day] > before.Keep[calendar.Day] && trimmedTo > found.Meta.Created {
		next.ErasesSince = max(next.ErasesSince, trimmedTo)
	}
	next.Calendar.Keep = goal
	next.Calendar.Next = calendar.Keep{}
	return next
}

// Revise records the revision that follows the one in found, or fails with ErrKeepPolicyChanged.
func (s *Store) Revise(ctx context.Context, found Metadata, next KeepPolicy) error {
	next.KeepRevision = found.nextRevision()
	var revised bool
	if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, found.Policy.KeepRevision, next), &revised); err != nil {
		return err
	}
	if !revised {
		return ErrKeepPolicyChanged
	}
	return nil
}

// nextRevision goes by the clock, so that a revision which a failover has taken back is not used again.
func (m *Metadata) nextRevision() int64 {
	return max(m.Policy.KeepRevision+1, m.RedisTime.UnixMilli())
}

// reviseCall replaces the meta's policy if its revision is at most the given one.
func (s *Store) reviseCall(epoch string, revision int64, next KeepPolicy) redisrun.Call {
	return reviseScript.Call([]string{s.Keys.Meta()}, next.AppendFields([]any{epoch, revision})...)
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

// CheckKeepPolicy fails with ErrKeepPolicyChanged if a lane has a later revision than
// found. It then puts the meta right, in case a failover has taken that revision back.
func (s *Store) CheckKeepPolicy(ctx context.Context, found *Metadata, lane bitpage.Lane, revision int64) error {
	if revision <= found.Policy.KeepRevision {
		return nil
	}
	var state map[string]string
	if err := s.Redis.RunOne(ctx, stateScript.Call([]string{s.Keys.State(lane)}), &state); err != nil {
		return err
	}
	later, err := parseKeepPolicy(state)
	if err != nil {
		return s.Redis.BadKey(s.Keys.State(lane), err)
	}
	if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, later.KeepRevision-1, later)); err != nil {
		return err
	}
	_, err = s.ReadMetadata(ctx) // so that the next attempt plans by it
	return cmp.Or(err, ErrKeepPolicyChanged)
}

// CheckLanesKeepPolicy is CheckKeepPolicy for every lane.
func (s *Store) CheckLanesKeepPolicy(ctx context.Context, found *Metadata) error {
	states, err := s.LaneStates(ctx)
	if err != nil {
		return err
	}
	for lane := range bitpage.Lanes {
		if err := s.CheckKeepPolicy(ctx, found, lane, states[lane].keepRevision); err != nil {
			return err
		}
	}
	return nil
}
