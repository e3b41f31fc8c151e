package cli

import (
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestMinutesAreNotTakenForMonths(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "active")
	for _, command := range []string{"series", "series --rolling 3", "export", "activity ann", "retention", "lifecycle", "frequency"} {
		for window, want := range map[string]string{
			"--step month --last 12m": "m is minutes, which is less than one step of a month: for 12 months write last=365d, or from=",
			"--step month --last 60m": "for 60 months write last=1825d",
			"--step week --last 3m":   "for 3 months write last=92d",
			"--last 6m":               "m is minutes",
			"--step month --last 12M": "365d for a year",
			"--step month --last 1y":  "365d for a year",
			"--step week --last 6mo":  "30d for a month",
		} {
			expectFailure(t, want, strings.Fields(command+" "+window)...)
		}
	}
	for command, want := range map[string]string{
		"segment --all event=active,last=3m,min-days=5": "for 3 months write last=92d",
		"settings --keep-days 24m --discard":            "for 24 months write 730d",
		"settings --keep-hours 3m --discard":            "for 3 months write 92d",
		"settings --keep-days 2y":                       "365d for a year",
	} {
		expectFailure(t, want, strings.Fields(command)...)
	}
}

func TestMinutesThatMakeSenseAreAccepted(t *testing.T) {
	redistest.Slow(t)
	startOperatedServer(t, "active")
	for _, command := range []string{
		"series --step minute --last 12m", "series --step hour --last 90m", "series --step hour --last 12m", "series --last 2h",
		"series --last 2880m", "series --step month --last 365d", "export --step minute --last 12m", "count --last 12m",
		"settings --keep-minutes 30m --keep-hours 90m --discard",
	} {
		if _, stderr, code := run(t, strings.Fields(command)...); code != 0 {
			t.Errorf("%s exits %d: %s", command, code, stderr)
		}
	}
}
