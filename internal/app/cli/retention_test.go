package cli

import "testing"

func TestMeanOfAWindowThatIsOverHasItsLastStep(t *testing.T) {
	startServerInMarch(t)
	markAtNoon(t, "2026-03-08", "active", "1")
	expectOutput(t, joinLines(
		"cohort      size  partial  +0",
		"2026-03-08  1              100%",
		"mean                       100%",
	), "retention", "--period", "2026-03-08")
}
