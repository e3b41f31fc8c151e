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

// NeverWritten reports whether the survey shows no marks, and no lane has ever had any.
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

// Adopting returns the record of a namespace that was never written to, once it has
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
	next.Calendar.Former, next.Calendar.WholeSince = calendar.Keep{}, [len(calendar.Tiers)]int64{}
	if s.Wanted.Zone == nil && !calendar.SameZone(zone, found.Policy.Calendar.Zone) {
		next.Calendar.Zone = zone
	}
	return next
}

// ResetCalendar records what Adopting has returned. It fails with ErrRetentionChanged
// if the namespace has been written to or revised since the survey.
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
	if after.Policy.Calendar.Keep != next.Calendar.Keep || !calendar.SameZone(after.Policy.Calendar.Zone, next.Calendar.Zone) {
		return ErrKeepPolicyChanged
	}
	return nil
}

func (s *Store) resetCall(meta *Meta, next KeepPolicy) redisrun.Call {
	keys := []string{s.Keys.Meta(), s.Keys.Events(), s.Keys.Registry(ident.DefaultEvent)}
	return resetCalendarScript.Call(keys, next.AppendFields([]any{meta.Epoch, meta.keepRevision, zoneField, next.Calendar.Zone.String()})...)
}

// settleZone changes the zone of a namespace without marks where this process may do that,
// and returns what is recorded afterwards. It brings the survey's meta up to date.
func (s *Store) settleZone(ctx context.Context, known *namespace, found *Metadata, recorded KeepPolicy) (KeepPolicy, error) {
	for range redisrun.MaxConflicts {
		found.Policy = recorded
		next, changes, err := s.zoneChange(ctx, known, *found)
		if err != nil || !changes {
			return recorded, err
		}
		meta, err := s.runForMeta(ctx, s.resetCall(&found.Meta, next))
		if redisrun.CauseOf(err) == redisrun.Denied { // the conflict says more to a user who may only read
			return recorded, nil
		} else if err != nil {
			return recorded, err
		}
		found.Meta = meta
		found.RegistryEra = found.Meta.registryEra
		recorded, err = s.policyOf(&found.Meta)
		if err != nil || recorded.KeepRevision == found.Policy.KeepRevision { // the namespace has marks after all
			return recorded, err
		}
	}
	return recorded, nil
}

// zoneChange returns the record with which this process would replace the survey's. A process asks for its
// own zone only as it starts, so two that disagree cannot change it back and forth.
func (s *Store) zoneChange(ctx context.Context, known *namespace, found Metadata) (next KeepPolicy, changes bool, err error) {
	if known != nil {
		isUndone := known.Epoch == found.Meta.Epoch && known.policy.KeepRevision > found.Policy.KeepRevision // by a failover
		return known.policy, isUndone && !calendar.SameZone(known.policy.Calendar.Zone, found.Policy.Calendar.Zone), nil
	}
	if s.Wanted.Zone == nil || calendar.SameZone(s.Wanted.Zone, found.Policy.Calendar.Zone) {
		return next, false, nil
	}
	next = found.Policy
	next.Calendar.Zone, next.KeepRevision, next.Calendar.WholeSince = s.Wanted.Zone, found.nextRevision(), [len(calendar.Tiers)]int64{}
	if _, conflict := s.checkAgreement(s.Wanted, next); conflict != nil {
		return next, false, nil //nolint:nilerr // a process that is refused anyway changes nothing, and adopt says why
	}
	changes, err = s.NeverWritten(ctx, found)
	return next, changes, err
}
