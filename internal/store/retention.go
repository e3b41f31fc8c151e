package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var reviseScript = redisrun.NewScript(Lua(luaFiles, "revise"))

// ErrKeepPolicyChanged means that work went by an earlier revision. Survey, and try again.
var ErrKeepPolicyChanged = redisrun.Advise(redisrun.Stale, "the retention was changed meanwhile: try again", errors.New("a later revision"))

// KeepPolicy is the record of how long a namespace keeps its buckets. Once it has
// been changed the lanes hold copies, and the latest revision anywhere is the one that counts.
type KeepPolicy struct {
	calendar.Calendar
	// KeepRevision grows with each step of a change. It is 0 before the first.
	KeepRevision int64
	// ErasesSince is the time by Redis's clock before which erases may have left the log under a shorter retention, or 0.
	ErasesSince int64
	// earlier is the values that each tier has had, with which a process may still start.
	earlier [len(calendar.Tiers)][]time.Duration
}

// Goal is the retention once any change has ended.
func (r KeepPolicy) Goal() calendar.Keep { return cmp.Or(r.Next, r.Keep) }

// JournalTTL outlasts every day that a record or an index can be about.
func (r KeepPolicy) JournalTTL() int64 { return journalTTL(r.Widest().Keep) }

func journalTTL(keep calendar.Keep) int64 {
	return int64((keep[calendar.Day] + 48*time.Hour).Seconds())
}

// Published returns the record in which queries go by the goal. Any TTLs that it raises must have been raised by now.
func (s *Store) Published(found Metadata, goal calendar.Keep) KeepPolicy {
	r, now := found.KeepPolicy, s.Now()
	if lead := found.RedisTime.Sub(now); lead > 0 && lead < calendar.ClockLead { // a slow clock would take expired buckets for whole
		now = found.RedisTime
	}
	for _, tier := range calendar.Tiers {
		if goal[tier] > found.Keep[tier] {
			r.WholeSince[tier] = found.OldestWhole(tier, now).Start
		} else if goal[tier] < found.Keep[tier] {
			r.Former = found.Keep
		}
		if goal[tier] != found.Keep[tier] && !slices.Contains(r.earlier[tier], found.Keep[tier]) {
			r.earlier[tier] = append(slices.Clip(r.earlier[tier]), found.Keep[tier])
		}
	}
	trimmedTo := found.RedisTime.Unix() - journalTTL(found.Keep)
	if goal[calendar.Day] > found.Keep[calendar.Day] && trimmedTo > found.Recorded("created") {
		r.ErasesSince = max(r.ErasesSince, trimmedTo)
	}
	r.Keep, r.Next = goal, calendar.Keep{}
	return r
}

// Revise records the revision that follows the survey's, or fails with ErrRetentionChanged.
func (s *Store) Revise(ctx context.Context, found Metadata, next KeepPolicy) error {
	next.KeepRevision = found.nextRevision()
	var revised bool
	if err := s.Redis.RunOne(ctx, s.reviseCall(found.Epoch, found.KeepRevision, next), &revised); err != nil || revised {
		return err
	}
	return ErrKeepPolicyChanged
}

// nextRevision goes by the clock, so that a revision which a failover has taken back is not used again.
func (s Metadata) nextRevision() int64 { return max(s.KeepRevision+1, s.RedisTime.UnixMilli()) }

// reviseCall replaces the meta's record if its revision is at most the given one.
func (s *Store) reviseCall(epoch string, revision int64, r KeepPolicy) redisrun.Call {
	return reviseScript.Call([]string{s.Keys.Meta()}, r.AppendFields([]any{epoch, revision})...)
}

// NoteWholeSince records that each tier lacks users before an instant, as after
// merging in a namespace that kept less. It does nothing for time that is not kept.
func (s *Store) NoteWholeSince(ctx context.Context, since [len(calendar.Tiers)]int64) (err error) {
	for range redisrun.MaxConflicts {
		var found Metadata
		if found, err = s.ReadMetadata(ctx, false); err != nil {
			return err
		}
		next := found.KeepPolicy
		for _, tier := range calendar.Tiers {
			if since[tier] > found.Widest().OldestWhole(tier, s.Now()).Start {
				next.WholeSince[tier] = since[tier]
			}
		}
		if next.WholeSince == found.WholeSince {
			return nil
		}
		if err = s.Revise(ctx, found, next); err != nil && !errors.Is(err, ErrKeepPolicyChanged) {
			return err
		}
	}
	return ErrKeepPolicyChanged
}

// CheckKeepPolicy fails with ErrRetentionChanged if a lane has a later revision than the
// survey. It puts the meta right, in case a failover has taken that revision back.
func (s *Store) CheckKeepPolicy(ctx context.Context, found *Metadata, lane bitpage.Lane, revision int64) error {
	if revision <= found.KeepRevision {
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
	if err := s.Redis.RunOne(ctx, s.reviseCall(found.Epoch, later.KeepRevision-1, later)); err != nil {
		return err
	}
	_, err = s.ReadMetadata(ctx, false) // so that the next attempt plans by it
	return cmp.Or(err, ErrKeepPolicyChanged)
}

// CheckLanesKeepPolicy is CheckRetention for every lane.
func (s *Store) CheckLanesKeepPolicy(ctx context.Context, found *Metadata) error {
	states, err := s.LaneStates(ctx)
	for lane := bitpage.Lane(0); err == nil && lane < bitpage.Lanes; lane++ {
		revision, _ := strconv.ParseInt(states[lane][RevisionField], 10, 64)
		err = s.CheckKeepPolicy(ctx, found, lane, revision)
	}
	return err
}

// Follow brings a survey's retention up to the latest that this process has seen. It does no I/O.
func (s *Store) Follow(found *Metadata) {
	if known := s.known.Load(); known != nil && known.Epoch == found.Epoch && known.KeepRevision > found.KeepRevision {
		found.KeepPolicy = known.KeepPolicy
	}
}

// RevisionField holds KeepRevision in the meta and in a lane's state.
const RevisionField = "keep_revision"

const (
	nextField        = "keep_next"
	formerField      = "keep_former"
	erasesSinceField = "erases_since"
)

func keepField(tier calendar.Tier) string    { return "keep_" + tier.String() + "s" }
func earlierField(tier calendar.Tier) string { return "earlier_" + tier.String() + "s" }
func wholeField(tier calendar.Tier) string   { return "whole_" + tier.String() + "s" }

// AppendFields appends the record as the fields and values of a hash.
func (r KeepPolicy) AppendFields(args []any) []any {
	args = append(args, RevisionField, r.KeepRevision, erasesSinceField, r.ErasesSince,
		nextField, formatDurations(r.Next[:]), formerField, formatDurations(r.Former[:]))
	for _, tier := range calendar.Tiers {
		args = append(args, keepField(tier), calendar.FormatDuration(r.Keep[tier]),
			earlierField(tier), formatDurations(r.earlier[tier]), wholeField(tier), r.WholeSince[tier])
	}
	return args
}

func formatDurations(durations []time.Duration) string {
	var texts []string
	for _, d := range durations {
		if d != 0 {
			texts = append(texts, calendar.FormatDuration(d))
		}
	}
	return strings.Join(texts, " ")
}

// parseRetention leaves the zone unset.
func parseRetention(hash map[string]string) (r KeepPolicy, err error) {
	check := func(field string, valid bool) {
		if !valid && err == nil {
			err = fmt.Errorf("%s is %.40q", field, hash[field])
		}
	}
	number := func(field string) int64 {
		value, parseErr := strconv.ParseInt(cmp.Or(hash[field], "0"), 10, 64)
		check(field, parseErr == nil)
		return value
	}
	durations := func(field string) (all []time.Duration) {
		for text := range strings.FieldsSeq(hash[field]) {
			d, parseErr := calendar.ParseDuration(text)
			check(field, parseErr == nil && d > 0)
			all = append(all, d)
		}
		return all
	}
	keep := func(field string) (keep calendar.Keep) {
		all := durations(field)
		check(field, len(all) == 0 || (len(all) == len(keep) && calendar.Keep(all).Check() == nil))
		copy(keep[:], all)
		return keep
	}
	r.KeepRevision, r.ErasesSince, r.Next, r.Former = number(RevisionField), number(erasesSinceField), keep(nextField), keep(formerField)
	for _, tier := range calendar.Tiers {
		kept := durations(keepField(tier))
		check(keepField(tier), len(kept) == 1)
		copy(r.Keep[tier:], kept)
		r.earlier[tier], r.WholeSince[tier] = durations(earlierField(tier)), number(wholeField(tier))
	}
	if keepErr := r.Keep.Check(); err == nil && keepErr != nil {
		err = errors.New(keepErr.Error()) // the fault is the key's, not the caller's
	}
	return r, err
}
