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
func (s *Store) adopt(ctx context.Context, known *namespace, found Metadata) (Metadata, error) {
	wanted, knownEpoch := s.Wanted, ""
	if known != nil {
		wanted, knownEpoch = known.policy.Calendar, known.Epoch
	}
	isRevised := known != nil && found.Meta.Epoch == known.Epoch && found.Meta.keepRevision > known.policy.KeepRevision
	if known != nil && !isRevised {
		s.Setbacks.Add(1)
	}
	isNew := found.Meta.format == ""
	if isNew || (known != nil && !isRevised) {
		c := establishScript.Call([]string{s.Keys.Meta()}, append([]any{knownEpoch}, s.newMeta(wanted)...)...)
		if c.Args = append(c.Args, unusedListField, 1); known == nil { // or else pages may have outlived their registry
			c.Args = append(c.Args, unusedEventPrefix+ident.DefaultEvent, 1)
		}
		meta, err := s.runForMeta(ctx, c)
		if err != nil {
			return Metadata{}, err
		}
		found.Meta = meta
		found.RegistryEra = found.Meta.registryEra
	}
	recorded, err := s.policyOf(&found.Meta)
	if err != nil {
		return Metadata{}, err
	}
	recorded, err = s.settleZone(ctx, known, &found, recorded)
	if err != nil {
		return Metadata{}, err
	}
	if known != nil && known.policy.KeepRevision != recorded.KeepRevision {
		wanted.Keep = calendar.Keep{} // the later revision counts
	}
	if known != nil && known.policy.KeepRevision < recorded.KeepRevision {
		wanted.Zone = s.Wanted.Zone // only a process that has set a zone does not follow
	}
	if _, err := s.checkAgreement(wanted, recorded); err != nil {
		return Metadata{}, err
	}
	if known != nil && known.policy.KeepRevision > recorded.KeepRevision { // Redis has lost the change
		if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, known.policy.KeepRevision-1, known.policy)); err != nil {
			return Metadata{}, err
		}
		recorded = known.policy
	}
	found.Policy = recorded
	if s.known.CompareAndSwap(known, &namespace{recorded, found.Meta.Epoch}) {
		s.logZone(known, recorded, isNew)
		s.logRetention(known, recorded)
	}
	return found, nil
}

// namespace is the part of the meta that a process remembers between surveys.
type namespace struct {
	policy KeepPolicy
	Epoch  string
}

// matches reports whether a survey has read the meta as it is remembered. Nil matches none.
func (n *namespace) matches(found Metadata) bool {
	return n != nil && found.Meta.Epoch == n.Epoch && isKnownFormat(found.Meta.format) &&
		found.Meta.keepRevision == n.policy.KeepRevision && found.Meta.zone == n.policy.Calendar.Zone.String()
}

// Calendar returns the namespace's zone and retention as of the latest survey.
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

// Follow brings a survey's retention up to the latest that this process has seen. It does no I/O.
func (s *Store) Follow(found *Metadata) {
	if known := s.known.Load(); known != nil && known.Epoch == found.Meta.Epoch && known.policy.KeepRevision > found.Policy.KeepRevision {
		found.Policy = known.policy
	}
}

func (s *Store) newMeta(wanted calendar.Calendar) []any {
	fields := []any{formatField, currentFormat, epochField, NewToken(), createdField, s.Now().Unix(), zoneField, cmp.Or(wanted.Zone, time.UTC).String()}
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
			if set[other] != 0 && (other < tier) == (set[other] > keep[tier]) {
				keep[tier] = set[other]
			}
		}
	}
	return keep
}

func (s *Store) policyOf(meta *Meta) (recorded KeepPolicy, err error) {
	if !isKnownFormat(meta.format) {
		return recorded, fault.New(fault.ErrConflict, "prefix %q holds storage format %.20q, but this version knows formats \"1\" and \"2\": upgrade rollcall, or use another --prefix",
			s.Prefix, meta.format)
	}
	zone, err := time.LoadLocation(meta.zone)
	if err != nil {
		return recorded, fault.New(fault.ErrConflict, "prefix %q uses zone %q, which this machine does not know: install tzdata, or import time/tzdata", s.Prefix, meta.zone)
	}
	if recorded, err = parseRetention(meta.stored); err != nil {
		return recorded, s.Redis.BadKey(s.Keys.Meta(), err)
	}
	recorded.Calendar.Zone = zone
	return recorded, nil
}

// checkAgreement lets a retention pass that the namespace has had, or is about to have, and describes it in outdated.
func (s *Store) checkAgreement(wanted calendar.Calendar, recorded KeepPolicy) (outdated []string, err error) {
	var conflicts []string
	if wanted.Zone != nil && !calendar.SameZone(wanted.Zone, recorded.Calendar.Zone) {
		conflicts = append(conflicts, fmt.Sprintf("--zone is %s but %s is recorded", wanted.Zone, recorded.Calendar.Zone))
	}
	for _, tier := range calendar.Tiers {
		keep := wanted.Keep[tier]
		difference := fmt.Sprintf("%s is %s but %s is recorded", tier.Flag(), calendar.FormatDuration(keep), calendar.FormatDuration(recorded.Calendar.Keep[tier]))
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
	return nil, fault.New(fault.ErrConflict, "prefix %q: %s: leave the setting unset to adopt the recorded one, or use another --prefix",
		s.Prefix, strings.Join(conflicts, "; "))
}

// logZone says what zone a process now goes by, unless that is the default.
// It warns of a misleading name in a new namespace, whose zone can still change.
func (s *Store) logZone(known *namespace, recorded KeepPolicy, isNew bool) {
	log := s.Log.With(zap.Stringer("zone", recorded.Calendar.Zone), zap.String("utc_offset", calendar.Offset(s.Now().In(recorded.Calendar.Zone))))
	switch surprise := calendar.ZoneSurprise(recorded.Calendar.Zone); {
	case known == nil && isNew && surprise != "":
		log.Warn("check the zone before the first mark fixes it: " + surprise)
	case known == nil && recorded.Calendar.Zone != time.UTC:
		log.Info("days are counted in this zone")
	case known != nil && !calendar.SameZone(known.policy.Calendar.Zone, recorded.Calendar.Zone):
		log.Warn("the zone has been changed, and this process adopts the new one", zap.Stringer("was", known.policy.Calendar.Zone))
	}
}

// logRetention says what retention a process now goes by, unless that is no news.
func (s *Store) logRetention(known *namespace, recorded KeepPolicy) {
	if known != nil && known.policy.Calendar.Keep == recorded.Calendar.Keep {
		return
	}
	if outdated, _ := s.checkAgreement(s.Wanted, recorded); len(outdated) > 0 {
		s.Log.Warn(fault.WithOptions("the retention has been changed, and this process adopts the recorded one: " +
			strings.Join(outdated, "; ") + ": update the setting, or leave it unset"))
	} else if known != nil {
		s.Log.Info("the retention has been changed", zap.String("minutes_hours_days", formatDurations(recorded.Calendar.Keep[:])))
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
