package store

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/establish.lua
	establishLua string

	establishScript = NewGrowingScript(establishLua)
)

// adopt agrees with Redis on a meta, or a revision of it, that this process has not seen before.
// It sets found.Policy, and brings found.Meta up to date. known is nil at the process's first read.
func (s *Store) adopt(ctx context.Context, known *knownMeta, found *Metadata) error {
	isNew := found.Meta.format == ""
	if known == nil && isNew {
		if err := s.refuseIfEvictingAnyKey(ctx); err != nil {
			return err
		}
	}
	// The only rightful change to a known meta is a later revision of its retention.
	isRolledBack := known != nil &&
		(found.Meta.Epoch != known.epoch || found.Meta.keepRevision <= known.policy.KeepRevision)
	if isRolledBack {
		s.rollbacks.Add(1)
	}
	if isNew || isRolledBack {
		if err := s.establish(ctx, known, found); err != nil {
			return err
		}
	}
	recorded, err := s.policyOf(&found.Meta)
	if err != nil {
		return err
	}
	recorded, err = s.settleZone(ctx, known, found, recorded)
	if err != nil {
		return err
	}
	if _, err := s.checkAgreement(s.required(known, recorded), recorded); err != nil {
		return err
	}
	if known != nil && known.policy.KeepRevision > recorded.KeepRevision { // Redis has lost a change of retention
		recorded = known.policy
		if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, recorded.KeepRevision-1, recorded)); err != nil {
			return err
		}
	}
	found.Policy = recorded
	if s.known.CompareAndSwap(known, &knownMeta{epoch: found.Meta.Epoch, policy: recorded}) {
		s.logZone(known, recorded, isNew)
		s.logRetention(known, recorded)
	}
	return nil
}

// establish writes a meta unless Redis has one, and records a loss if this process knew another.
func (s *Store) establish(ctx context.Context, known *knownMeta, found *Metadata) error {
	wanted := s.Wanted
	knownEpoch := ""
	if known != nil {
		wanted = known.policy.Calendar
		knownEpoch = known.epoch
	}
	call := establishScript.Call([]string{s.Keys.Meta()}, knownEpoch)
	call.Args = append(call.Args, s.newMeta(wanted)...)
	call.Args = append(call.Args, unusedListField, 1)
	if known == nil { // or else pages may have outlived their registry
		call.Args = append(call.Args, unusedEventPrefix+ident.DefaultEvent, 1)
	}
	return s.runForMetadata(ctx, call, found)
}

// required returns the zone and the retention with which the recorded ones must agree. What is unset may be anything.
func (s *Store) required(known *knownMeta, recorded KeepPolicy) calendar.Calendar {
	if known == nil {
		return s.Wanted
	}
	required := known.policy.Calendar
	if known.policy.KeepRevision != recorded.KeepRevision {
		required.Keep = calendar.Keep{} // the later revision counts
	}
	if known.policy.KeepRevision < recorded.KeepRevision {
		required.Zone = s.Wanted.Zone // a process follows a change of zone unless it has set one
	}
	return required
}

// knownMeta is the part of the meta that a process remembers between reads, and puts back if Redis loses it.
type knownMeta struct {
	epoch  string
	policy KeepPolicy
}

// matches reports whether the meta is as it is remembered. Nil matches none.
func (k *knownMeta) matches(meta *Meta) bool {
	return k != nil && meta.Epoch == k.epoch && isKnownFormat(meta.format) &&
		meta.keepRevision == k.policy.KeepRevision && meta.zone == k.policy.Calendar.Zone.String()
}

// Calendar returns the namespace's zone and retention as of the latest read of the meta.
// It asks Redis only until it has had one answer.
func (s *Store) Calendar(ctx context.Context) (calendar.Calendar, error) {
	if known := s.known.Load(); known != nil {
		return known.policy.Calendar, nil
	}
	found, err := s.ReadMetadata(ctx)
	return found.Policy.Calendar, err
}

// KnownCalendar is Calendar without I/O. Until Redis has answered, it has
// only what was set.
func (s *Store) KnownCalendar() calendar.Calendar {
	if known := s.known.Load(); known != nil {
		return known.policy.Calendar
	}
	return s.Wanted
}

// Follow brings found's retention up to the latest that this process has seen. It does no I/O.
func (s *Store) Follow(found *Metadata) {
	known := s.known.Load()
	if known != nil && known.epoch == found.Meta.Epoch && known.policy.KeepRevision > found.Policy.KeepRevision {
		found.Policy = known.policy
	}
}

// newMeta returns the fields and values of a new meta.
func (s *Store) newMeta(wanted calendar.Calendar) []any {
	fields := []any{
		formatField, currentFormat,
		epochField, NewToken(),
		createdField, s.Now().Unix(),
		zoneField, cmp.Or(wanted.Zone, time.UTC).String(),
	}
	keep := completeKeep(wanted.Keep, calendar.DefaultKeep)
	for _, tier := range calendar.Tiers {
		fields = append(fields, keepField(tier), calendar.FormatDuration(keep[tier]))
	}
	return fields
}

// completeKeep fills in the tiers that are not set. A default gives way to the tiers that were set around it.
func completeKeep(set, defaults calendar.Keep) calendar.Keep {
	keep := set
	for _, tier := range calendar.Tiers {
		if set[tier] != 0 {
			continue
		}
		keep[tier] = defaults[tier]
		for _, other := range calendar.Tiers {
			isFiner, isLonger := other < tier, set[other] > keep[tier]
			if set[other] != 0 && isFiner == isLonger {
				keep[tier] = set[other]
			}
		}
	}
	return keep
}

// policyOf returns the zone and the retention that a meta records, or says why this process cannot use that meta.
func (s *Store) policyOf(meta *Meta) (KeepPolicy, error) {
	if !isKnownFormat(meta.format) {
		return KeepPolicy{}, fault.New(fault.ErrConflict,
			`prefix %q holds storage format %.20q, but this version knows formats "1" and "2": `+
				"upgrade rollcall, or use another --prefix", s.Prefix, meta.format)
	}
	zone, err := time.LoadLocation(meta.zone)
	if err != nil {
		return KeepPolicy{}, fault.New(fault.ErrConflict,
			"prefix %q uses zone %q, which this machine does not know: install tzdata, or import time/tzdata",
			s.Prefix, meta.zone)
	}
	policy, err := parseKeepPolicy(meta.stored)
	if err != nil {
		return KeepPolicy{}, s.Redis.BadKey(s.Keys.Meta(), err)
	}
	policy.Calendar.Zone = zone
	return policy, nil
}

// checkAgreement fails if the wanted zone or retention contradicts the recorded one. A retention that the
// namespace is about to have passes. So does one that it has had, which is described in outdated.
func (s *Store) checkAgreement(wanted calendar.Calendar, recorded KeepPolicy) (outdated []string, err error) {
	var conflicts []string
	if wanted.Zone != nil && !calendar.SameZone(wanted.Zone, recorded.Calendar.Zone) {
		conflicts = append(conflicts, fmt.Sprintf("--zone is %s but %s is recorded", wanted.Zone, recorded.Calendar.Zone))
	}
	for _, tier := range calendar.Tiers {
		keep := wanted.Keep[tier]
		difference := fmt.Sprintf("%s is %s but %s is recorded",
			tier.Flag(), calendar.FormatDuration(keep), calendar.FormatDuration(recorded.Calendar.Keep[tier]))
		switch {
		case keep == 0, keep == recorded.Calendar.Keep[tier], keep == recorded.Calendar.Next[tier]:
		case slices.Contains(recorded.earlier[tier], keep):
			outdated = append(outdated, difference)
		default:
			conflicts = append(conflicts, difference)
		}
	}
	if len(conflicts) == 0 {
		return outdated, nil
	}
	return nil, fault.New(fault.ErrConflict,
		"prefix %q: %s: leave the setting unset to adopt the recorded one, or use another --prefix",
		s.Prefix, strings.Join(conflicts, "; "))
}

// logZone says what zone the process goes by, unless that is the default.
// It warns of a misleading name in a new namespace, whose zone can still change.
func (s *Store) logZone(known *knownMeta, recorded KeepPolicy, isNew bool) {
	zone := recorded.Calendar.Zone
	log := s.Log.With(zap.Stringer("zone", zone), zap.String("utc_offset", calendar.Offset(s.Now().In(zone))))
	surprise := calendar.ZoneSurprise(zone)
	switch {
	case known == nil && isNew && surprise != "":
		log.Warn("check the zone before the first mark fixes it: " + surprise)
	case known == nil && zone != time.UTC:
		log.Info("days are counted in this zone")
	case known != nil && !calendar.SameZone(known.policy.Calendar.Zone, zone):
		log.Warn("the zone has been changed, and this process adopts the new one",
			zap.Stringer("was", known.policy.Calendar.Zone))
	}
}

// logRetention says what retention the process goes by, if that has changed or differs from its options.
func (s *Store) logRetention(known *knownMeta, recorded KeepPolicy) {
	if known != nil && known.policy.Calendar.Keep == recorded.Calendar.Keep {
		return
	}
	if outdated, _ := s.checkAgreement(s.Wanted, recorded); len(outdated) > 0 {
		s.Log.Warn(fault.WithOptions("the retention has been changed, and this process adopts the recorded one: " +
			strings.Join(outdated, "; ") + ": update the setting, or leave it unset"))
	} else if known != nil {
		s.Log.Info("the retention has been changed",
			zap.String("minutes_hours_days", formatDurations(recorded.Calendar.Keep[:])))
	}
}

// migrate moves a namespace of format 1 to format 2. That takes one field, since the keys of format 1
// are valid in format 2. A user who may not write reads them by format 2 all the same, and tries only once.
func (s *Store) migrate(ctx context.Context, format string) error {
	if format != firstFormat || s.mayNotMigrate.Load() {
		return nil
	}
	err := s.Redis.RunOne(ctx, s.setMetaCall(formatField, firstFormat, currentFormat, 0))
	switch {
	case err == nil:
		s.Log.Info("migrated the namespace from storage format 1 to format 2")
	case redisrun.CauseOf(err) == redisrun.Denied:
		s.mayNotMigrate.Store(true)
		return nil
	}
	return err
}
