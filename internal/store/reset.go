package store

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// A namespace that was never written to has no keys that depend on its zone or
// its retention, so both can be replaced in one step.

var resetCalendarScript = redisrun.NewScript(Lua(luaFiles, "erase_stamp", "reset_calendar"))

// NeverWritten reports whether the survey shows no marks, and no lane has ever had any.
func (s *Store) NeverWritten(ctx context.Context, found Metadata) (bool, error) {
	if found.UsedLanes() != 0 || found.NamedEvents != 0 {
		return false, nil
	}
	states, err := s.LaneStates(ctx)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(states[:], func(state map[string]string) bool { return state["epoch"] != "" }), nil
}

// Adopting returns the record of a namespace that was never written to, once it has
// taken on a zone and a retention. What this process's options have set stays as it is.
func (s *Store) Adopting(found Metadata, zone *time.Location, keep calendar.Keep) KeepPolicy {
	var set calendar.Keep
	for _, tier := range calendar.Tiers {
		if s.Wanted.Keep[tier] != 0 {
			set[tier] = found.Goal()[tier]
		}
	}
	next := s.Published(found, completeKeep(set, keep))
	// There is nothing to discard, and nothing has expired.
	next.Former, next.WholeSince = calendar.Keep{}, [len(calendar.Tiers)]int64{}
	if s.Wanted.Zone == nil && !calendar.SameZone(zone, found.Zone) {
		next.Zone = zone
	}
	return next
}

// ResetCalendar records what Adopting has returned. It fails with ErrRetentionChanged
// if the namespace has been written to or revised since the survey.
func (s *Store) ResetCalendar(ctx context.Context, found Metadata, next KeepPolicy) error {
	if next.Calendar == found.Calendar {
		return nil
	}
	next.KeepRevision = found.nextRevision()
	if err := s.Redis.RunOne(ctx, s.resetCall(found.Meta, next)); err != nil {
		return err
	}
	// The outcome counts, and not whether this call brought it about: a script may run twice.
	after, err := s.ReadMetadata(ctx, false)
	if err != nil {
		return err
	}
	if after.Keep != next.Keep || !calendar.SameZone(after.Zone, next.Zone) {
		return ErrKeepPolicyChanged
	}
	return nil
}

func (s *Store) resetCall(meta map[string]string, next KeepPolicy) redisrun.Call {
	keys := []string{s.Keys.Meta(), s.Keys.Events(), s.Keys.Registry(ident.DefaultEvent)}
	revision := Metadata{Meta: meta}.Recorded(RevisionField)
	return resetCalendarScript.Call(keys, next.AppendFields([]any{meta["epoch"], revision, "zone", next.Zone.String()})...)
}

// settleZone changes the zone of a namespace without marks where this process may do that,
// and returns what is recorded afterwards. It brings the survey's meta up to date.
func (s *Store) settleZone(ctx context.Context, known *namespace, found *Metadata, recorded KeepPolicy) (KeepPolicy, error) {
	for range redisrun.MaxConflicts {
		found.KeepPolicy = recorded
		next, changes, err := s.zoneChange(ctx, known, *found)
		if err != nil || !changes {
			return recorded, err
		}
		err = s.Redis.RunOne(ctx, s.resetCall(found.Meta, next), &found.Meta)
		if redisrun.CauseOf(err) == redisrun.Denied { // the conflict says more to a user who may only read
			return recorded, nil
		} else if err != nil {
			return recorded, err
		}
		found.RegistryEra = registryEra(found.Meta)
		recorded, err = s.parseMeta(found.Meta)
		if err != nil || recorded.KeepRevision == found.KeepRevision { // the namespace has marks after all
			return recorded, err
		}
	}
	return recorded, nil
}

// zoneChange returns the record with which this process would replace the survey's. A process asks for its
// own zone only as it starts, so two that disagree cannot change it back and forth.
func (s *Store) zoneChange(ctx context.Context, known *namespace, found Metadata) (next KeepPolicy, changes bool, err error) {
	if known != nil {
		isUndone := known.Epoch == found.Meta["epoch"] && known.KeepRevision > found.KeepRevision // by a failover
		return known.KeepPolicy, isUndone && !calendar.SameZone(known.Zone, found.Zone), nil
	}
	if s.Wanted.Zone == nil || calendar.SameZone(s.Wanted.Zone, found.Zone) {
		return next, false, nil
	}
	next = found.KeepPolicy
	next.Zone, next.KeepRevision, next.WholeSince = s.Wanted.Zone, found.nextRevision(), [len(calendar.Tiers)]int64{}
	if _, conflict := s.checkAgreement(s.Wanted, next); conflict != nil {
		return next, false, nil //nolint:nilerr // a process that is refused anyway changes nothing, and adopt says why
	}
	changes, err = s.NeverWritten(ctx, found)
	return next, changes, err
}
