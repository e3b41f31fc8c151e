package arrival

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

const (
	// DefaultGap is that of a group whose first call states none.
	DefaultGap = 30 * time.Minute
	// DefaultLease is that of a group whose first call states none.
	DefaultLease = time.Minute

	minLease = 10 * time.Millisecond
	maxLease = 24 * time.Hour

	// lateness is how long after the end of its minute a mark may land and still be an arrival.
	lateness = 10 * time.Minute
)

// Settings are fixed when a group is created. A field that is zero is the group's, or the default for a new group.
type Settings struct {
	// Event is an event or a pattern.
	Event string
	// Gap is how long a user must have been away: a mark in minute m is an arrival if the minutes m-Gap to m-1 have none.
	Gap time.Duration
	// Lease is how long a consumer has to acknowledge an arrival before it is delivered again.
	Lease time.Duration
}

func (s Settings) withDefaults() Settings {
	return s.or(Settings{Event: ident.DefaultEvent, Gap: DefaultGap, Lease: DefaultLease})
}

// or fills in the fields that are not set.
func (s Settings) or(other Settings) Settings {
	return Settings{
		Event: cmp.Or(s.Event, other.Event),
		Gap:   cmp.Or(s.Gap, other.Gap),
		Lease: cmp.Or(s.Lease.Truncate(time.Millisecond), other.Lease),
	}
}

func (s Settings) describe() string {
	return fmt.Sprintf("event %q, gap %s and lease %s", s.Event, calendar.FormatDuration(s.Gap), calendar.FormatDuration(s.Lease))
}

func (s Settings) check() error {
	if s.Gap < 0 || s.Gap > calendar.MaxKeep || s.Gap%time.Minute != 0 {
		return fault.New(fault.ErrBadRequest, "the gap is %s: use whole minutes, from 1m to 10m less than --keep-minutes",
			calendar.FormatDuration(s.Gap))
	}
	if s.Lease != 0 && (s.Lease < minLease || s.Lease > maxLease) {
		return fault.New(fault.ErrBadRequest, "the lease is %s: use from %s to %s",
			calendar.FormatDuration(s.Lease), calendar.FormatDuration(minLease), calendar.FormatDuration(maxLease))
	}
	if s.Event == "" {
		return nil
	}
	return ident.CheckSelector(s.Event)
}

// checkAgainst refuses settings that differ from those of an existing group.
func (s Settings) checkAgainst(group string, recorded Settings) error {
	wanted := s.or(recorded)
	if wanted == recorded {
		return nil
	}
	return fault.New(fault.ErrBadRequest,
		"the settings conflict: arrival group %q has %s, but this call asks for %s: "+
			"leave them out, use another name, or delete the group",
		group, recorded.describe(), wanted.describe())
}

func checkName(group string) error {
	if ident.CheckEvent(group) != nil {
		return fault.New(fault.ErrBadRequest,
			"%.80q cannot name an arrival group: use 1 to 64 printable characters, "+
				"with no brace, comma or *, and no space at either end", group)
	}
	return nil
}

func gapFits(gap time.Duration, keep calendar.Keep) bool {
	return gap+lateness <= keep[calendar.Minute]
}

// checkGapFits is for a group that is about to be created.
func checkGapFits(gap time.Duration, keep calendar.Keep) error {
	if gapFits(gap, keep) {
		return nil
	}
	return fault.New(fault.ErrBadRequest,
		"a gap of %s needs %s of minutes, but --keep-minutes is %s: use a shorter gap, or keep more minutes",
		calendar.FormatDuration(gap), calendar.FormatDuration(gap+lateness), calendar.FormatDuration(keep[calendar.Minute]))
}

// tooShort is the error for a retention that the gap of an existing group does not fit.
func tooShort(kind error, group string, gap time.Duration, keep calendar.Keep) error {
	return fault.New(kind,
		"arrival group %q has a gap of %s, for which --keep-minutes %s is too short: keep at least %s, or delete the group",
		group, calendar.FormatDuration(gap), calendar.FormatDuration(keep[calendar.Minute]), calendar.FormatDuration(gap+lateness))
}

// CheckKeep refuses a retention that is too short for the gap of some group. A tier that is zero passes.
func (g *Groups) CheckKeep(ctx context.Context, keep calendar.Keep) error {
	if keep[calendar.Minute] <= 0 {
		return nil
	}
	groups, err := g.List(ctx)
	if redisrun.CauseOf(err) == redisrun.Denied {
		return nil // a user without streams can still change the retention, and the group's consumers are told
	}
	for _, group := range groups {
		if !gapFits(group.Gap, keep) {
			return tooShort(fault.ErrBadRequest, group.Name, group.Gap, keep)
		}
	}
	return err
}
