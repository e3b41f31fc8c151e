package store

import (
	"context"
	_ "embed"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// A namespace that was never written to has no keys that depend on its zone or
// its retention, so both can be replaced in one step.

var (
	//go:embed lua/reset_calendar.lua
	resetCalendarLua string

	resetCalendarScript = NewScript(EraseVersionLua, resetCalendarLua)
)

// NeverWritten reports whether the metadata shows no marks, and no lane has ever had any.
func (s *Store) NeverWritten(ctx context.Context, found Metadata) (bool, error) {
	if found.Meta.UsedLanes() != 0 || found.NamedEvents != 0 {
		return false, nil
	}
	states, err := s.LaneStates(ctx)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(states[:], func(state LaneState) bool { return state.Epoch != "" }), nil
}

// Adopting returns the policy of a namespace that was never written to, once it has
// taken on a zone and a retention. What this process's options have set stays as it is.
func (s *Store) Adopting(found Metadata, zone *time.Location, keep calendar.Keep) KeepPolicy {
	var set calendar.Keep
	for _, tier := range calendar.Tiers {
		if s.Wanted.Keep[tier] != 0 {
			set[tier] = found.Policy.Goal()[tier]
		}
	}
	next := s.Published(found, completeKeep(set, keep))
	// There is nothing to discard, and nothing has expired.
	next.Calendar.Former = calendar.Keep{}
	clear(next.Calendar.WholeSince[:])
	if s.Wanted.Zone == nil && !calendar.SameZone(zone, found.Policy.Calendar.Zone) {
		next.Calendar.Zone = zone
	}
	return next
}

// ResetCalendar records what Adopting has returned. It fails with ErrKeepPolicyChanged
// if the namespace has been written to or revised since found was read.
func (s *Store) ResetCalendar(ctx context.Context, found Metadata, next KeepPolicy) error {
	if next.Calendar == found.Policy.Calendar {
		return nil
	}
	next.KeepRevision = found.nextRevision()
	if err := s.Redis.RunOne(ctx, s.resetCall(&found.Meta, next)); err != nil {
		return err
	}
	// The outcome counts, and not whether this call brought it about: a script may run twice.
	after, err := s.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	got, want := after.Policy.Calendar, next.Calendar
	if got.Keep != want.Keep || !calendar.SameZone(got.Zone, want.Zone) {
		return ErrKeepPolicyChanged
	}
	return nil
}

func (s *Store) resetCall(meta *Meta, next KeepPolicy) redisrun.Call {
	keys := []string{s.Keys.Meta(), s.Keys.Events(), s.Keys.Registry(ident.DefaultEvent)}
	args := []any{meta.Epoch, meta.keepRevision, zoneField, next.Calendar.Zone.String()}
	return resetCalendarScript.Call(keys, next.AppendFields(args)...)
}

// settleZone changes the zone of a namespace without marks where this process may do that,
// and returns what is recorded afterwards. It brings found.Meta up to date.
func (s *Store) settleZone(ctx context.Context, known *knownMeta, found *Metadata, recorded KeepPolicy) (KeepPolicy, error) {
	for range redisrun.MaxConflicts {
		found.Policy = recorded
		next, changes, err := s.zoneChange(ctx, known, *found)
		if err != nil || !changes {
			return recorded, err
		}
		err = s.runForMetadata(ctx, s.resetCall(&found.Meta, next), found)
		if redisrun.CauseOf(err) == redisrun.Denied { // the conflict says more to a user who may only read
			return recorded, nil
		}
		if err != nil {
			return recorded, err
		}
		recorded, err = s.policyOf(&found.Meta)
		if err != nil || recorded.KeepRevision == found.Policy.KeepRevision { // the namespace has marks after all
			return recorded, err
		}
	}
	return recorded, nil
}

// zoneChange returns the policy with which this process would replace found's, and whether it may.
// A process asks for its own zone only as it starts, so two that disagree cannot change it back and forth.
func (s *Store) zoneChange(ctx context.Context, known *knownMeta, found Metadata) (KeepPolicy, bool, error) {
	zone := found.Policy.Calendar.Zone
	if known != nil {
		isUndoneByFailover := known.epoch == found.Meta.Epoch && known.policy.KeepRevision > found.Policy.KeepRevision
		return known.policy, isUndoneByFailover && !calendar.SameZone(known.policy.Calendar.Zone, zone), nil
	}
	if s.Wanted.Zone == nil || calendar.SameZone(s.Wanted.Zone, zone) {
		return KeepPolicy{}, false, nil
	}
	next := found.Policy
	next.Calendar.Zone = s.Wanted.Zone
	next.KeepRevision = found.nextRevision()
	clear(next.Calendar.WholeSince[:])
	if _, conflict := s.checkAgreement(s.Wanted, next); conflict != nil {
		return next, false, nil //nolint:nilerr // a process that is refused anyway changes nothing, and adopt says why
	}
	isUnused, err := s.NeverWritten(ctx, found)
	return next, isUnused, err
}
