package store

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

func keepField(tier calendar.Tier) string { return "keep_" + tier.String() + "s" }

func (s *Store) newMeta(wanted calendar.Calendar, format Format) []any {
	fields := []any{"format", format.String(), "epoch", NewToken(), "created", s.Now().Unix(), "zone", cmp.Or(wanted.Zone, time.UTC).String()}
	keep := wanted.Keep
	for _, tier := range calendar.Tiers {
		if keep[tier] == 0 {
			// A default gives way to the tiers that were set around it.
			keep[tier] = calendar.DefaultKeep[tier]
			for _, other := range calendar.Tiers {
				if set := wanted.Keep[other]; set != 0 && (other < tier) == (set > keep[tier]) {
					keep[tier] = set
				}
			}
		}
		fields = append(fields, keepField(tier), calendar.FormatDuration(keep[tier]))
	}
	return fields
}

func (s *Store) parseMeta(meta map[string]string) (recorded calendar.Calendar, err error) {
	if meta["format"] != Format1.String() && meta["format"] != Format2.String() {
		return recorded, fault.New(fault.ErrConflict, "prefix %q holds storage format %.20q, but this version knows formats \"1\" and \"2\": upgrade rollcall, or use another --prefix",
			s.Prefix, meta["format"])
	}
	if recorded.Zone, err = time.LoadLocation(meta["zone"]); err != nil {
		return recorded, fault.New(fault.ErrConflict, "prefix %q uses zone %q, which this machine does not know: install tzdata, or import time/tzdata", s.Prefix, meta["zone"])
	}
	for _, tier := range calendar.Tiers {
		if recorded.Keep[tier], err = calendar.ParseDuration(meta[keepField(tier)]); err != nil || recorded.Keep[tier] <= 0 {
			return recorded, s.BadKey(s.Keys.Meta(), fmt.Errorf("%s is %.40q", keepField(tier), meta[keepField(tier)]))
		}
	}
	if err := recorded.Keep.Check(); err != nil {
		return recorded, s.BadKey(s.Keys.Meta(), fmt.Errorf("%s", err.Error()))
	}
	return recorded, nil
}

func (s *Store) checkAgreement(wanted, recorded calendar.Calendar) error {
	var conflicts []string
	if wanted.Zone != nil && wanted.Zone.String() != recorded.Zone.String() {
		conflicts = append(conflicts, fmt.Sprintf("--zone is %s but %s is recorded", wanted.Zone, recorded.Zone))
	}
	for _, tier := range calendar.Tiers {
		if keep := wanted.Keep[tier]; keep != 0 && keep != recorded.Keep[tier] {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s but %s is recorded",
				tier.Flag(), calendar.FormatDuration(keep), calendar.FormatDuration(recorded.Keep[tier])))
		}
	}
	if len(conflicts) == 0 {
		return nil
	}
	return fault.New(fault.ErrConflict, "prefix %q: %s: leave the setting unset to adopt the recorded one, or use another --prefix",
		s.Prefix, strings.Join(conflicts, "; "))
}
