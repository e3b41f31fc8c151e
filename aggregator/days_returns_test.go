package aggregator_test

import (
	"strings"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

func TestCohortsBeforeTheReturnEventAreWarnedOf(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-13T12:00:00Z", "UTC", "2026-03-09T10:00:00Z", "1", "2026-03-12T10:00:00Z", "1")
	testkit.Must(t, agg.In("buy").MarkAt(1, at(t, "2026-03-11T10:00:00Z")))
	beforeAndAfterFlush(t, agg, func() {
		for _, c := range []struct {
			from  string
			step  aggregator.Step
			warns bool
		}{
			{"2026-03-09", aggregator.Day, true},
			{"2026-03-11", aggregator.Day, false},
			{"2026-03-02", aggregator.Week, false}, // both events begin in the second week
		} {
			options := aggregator.RetentionOptions{Step: c.step, ReturnEvent: "buy"}
			warnings := testkit.Get(agg.Retention(ctx, dates(t, c.from, "2026-03-13"), options))(t).Warnings
			warns := len(warnings) == 1 && strings.HasPrefix(warnings[0].Message, `"buy" has marks only from 2026-03-11`)
			if warns != c.warns || len(warnings) > 1 {
				t.Errorf("by %s from %s: warnings %v", c.step, c.from, warnings)
			}
		}
	})
}
