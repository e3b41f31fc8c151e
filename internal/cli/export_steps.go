package cli

import (
	"math"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/importer"
)

// exportHeadStart leaves out of the default window what would expire before it is read.
const exportHeadStart = time.Minute

// exportStep is the kept part of a step, cut where a month begins: one row
// for a week that lies in two months would make one of those months wrong.
type exportStep []calendar.Span

// exportSteps widens a window to whole steps. The zero window is all that is kept at that step.
func exportSteps(namespace importer.Namespace, window calendar.Window, stepName string, now time.Time) ([]exportStep, error) {
	step, err := calendar.ParseStep(stepName, calendar.Minute)
	if err != nil {
		return nil, err
	}
	if window == (calendar.Window{}) {
		oldest := namespace.Oldest(step.Tier, now.Add(exportHeadStart))
		window = calendar.Between(namespace.Time(oldest.Start), time.Time{})
	}
	points, _, err := namespace.Steps(window, step, now, math.MaxInt)
	steps := make([]exportStep, len(points))
	for i, point := range points {
		steps[i] = cutAtMonths(point.Buckets)
	}
	return steps, err
}

// spanOf reaches from the start of the first step to the end of the last.
func spanOf(steps []exportStep) calendar.Span {
	last := steps[len(steps)-1]
	return calendar.Span{Start: steps[0][0].Start, End: last[len(last)-1].End}
}

func cutAtMonths(buckets []calendar.Bucket) exportStep {
	var spans exportStep
	for i, bucket := range buckets {
		if firstOfMonth := bucket.Date%100 == 1; i == 0 || firstOfMonth {
			spans = append(spans, bucket.Span)
		}
		spans[len(spans)-1].End = bucket.End
	}
	return spans
}
