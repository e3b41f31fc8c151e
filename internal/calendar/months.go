package calendar

import (
	"fmt"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

// People write 12m for twelve months. The checks here refuse that where so few minutes make no sense.

// mayMeanMonths reports whether d is less than a day, and is written in minutes.
func mayMeanMonths(d time.Duration) bool {
	return d > 0 && d < day && d%time.Minute == 0 && d%time.Hour != 0
}

// mayMeanYears reports whether d is 60m or 120m, which cannot be told from 1h and 2h once they are parsed.
func mayMeanYears(d time.Duration) bool { return d == time.Hour || d == 2*time.Hour }

// asMonths returns the number of minutes in d, and a duration in days that covers as many months.
func asMonths(d time.Duration) (months int, days string) {
	months = int(d / time.Minute)
	return months, fmt.Sprintf("%dd", (months*365+11)/12)
}

// CheckStep refuses a window of the last few minutes for steps of a day or more.
func (c Calendar) CheckStep(w Window, step Step, now time.Time) error {
	isMistaken := mayMeanMonths(w.last) || (step.months > 0 && mayMeanYears(w.last))
	if step.Tier != Day || !isMistaken {
		return nil
	}
	months, days := asMonths(w.last)
	today := now.In(c.Zone)
	first := time.Date(today.Year(), today.Month()-time.Month(months-1), 1, 0, 0, 0, 0, time.UTC)
	return fault.New(fault.ErrBadWindow,
		"last is %[1]dm, and m is minutes, which is less than one step of a %[2]s: "+
			"for %[1]d months write last=%[3]s, or from=%[4]s for calendar months; "+
			"for minutes, use step=minute in a series or an export",
		months, step, days, first.Format(time.DateOnly))
}

// CheckUnits refuses to keep days or hours for a few minutes. It is for a retention
// that a person has typed: one that is recorded has to open whatever it is.
func (k Keep) CheckUnits() error {
	tier := Day
	switch {
	case mayMeanMonths(k[Day]), mayMeanYears(k[Day]):
	case mayMeanMonths(k[Hour]) && k[Hour] < time.Hour:
		tier = Hour
	default:
		return nil
	}
	months, days := asMonths(k[tier])
	return fault.New(fault.ErrBadRequest,
		"%[1]s is %[2]dm, and m is minutes, which is less than one %[3]s: for %[2]d months write %[4]s",
		tier.Flag(), months, tier, days)
}
