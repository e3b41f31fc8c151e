package store

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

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
