package cli

import (
	"testing"
	"time"
)

func TestAnExportWithADayThatHasNotBegunCanBeImported(t *testing.T) {
	const exported = "id,time,event\n7,2026-12-02T00:00:00Z,studied\n8,2026-12-03T00:00:00Z,studied\nann,2026-12-03T00:00:00Z,studied\n"
	// In the day's last five minutes, a mark with the next midnight as its time would count as now.
	for _, now := range []string{"2026-12-02T18:00:00Z", "2026-12-02T23:57:00Z"} {
		startServerAt(t, now, true)
		expectOutput(t, "imported 3 rows\n", importOf(t, "export.csv", exported, "--event-column", "event")...)
		expectOutput(t, exported, "export")
		expectFailure(t, "in the future", importOf(t, "log.csv", "id,time\n9,2026-12-03T01:00:00Z\n")...)
		expectFailure(t, "in the future", importOf(t, "log.csv", "id,time\n9,2026-12-04\n")...)
	}
}

func TestARequestThatIsCutKeepsItsDate(t *testing.T) {
	date := time.Now().Format(time.DateOnly)
	first, rest, _ := cutMarks([]marksRequest{{IDs: []string{"7", "8"}, On: date}}, 1)
	if first[0].On != date || rest[0].On != date {
		t.Errorf("the parts are %v and %v", first, rest)
	}
}
