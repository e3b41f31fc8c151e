package cli

import (
	"net/http"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/api"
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

func TestATokenThatMayOnlyMarkCanImportADayThatHasNotBegun(t *testing.T) {
	refuseWhen(t, func(r *http.Request) api.Code {
		if r.URL.Path == "/v1/status" {
			return api.Forbidden
		}
		return ""
	})
	// A date that has begun in UTC+14 by an hour ago has yet to begin in UTC-12.
	date := time.Now().UTC().Add(13 * time.Hour).Format(time.DateOnly)
	expectOutput(t, "imported 1 row\n", importOf(t, "export.csv", "id,time\n7,"+date+"T00:00:00-12:00\n")...)
	expectOutput(t, "7\n", "list", "--period", date)
	expectFailure(t, "in the future", importOf(t, "log.csv", "id,time\n9,"+date+"T01:00:00-12:00\n")...)
}

func TestATimeJustAfterTheComingMidnightIsNoDate(t *testing.T) {
	startServerAt(t, "2026-12-02T23:57:00Z", true)
	expectOutput(t, "imported 1 row\n", importOf(t, "log.csv", "id,time\n9,2026-12-03T00:00:30Z\n")...)
	expectOutput(t, "9\n", "list", "--last", "5m")
}

func TestARequestThatIsCutKeepsItsDate(t *testing.T) {
	date := time.Now().Format(time.DateOnly)
	first, rest, _ := cutMarks([]marksRequest{{IDs: []string{"7", "8"}, On: date}}, 1)
	if first[0].On != date || rest[0].On != date {
		t.Errorf("the parts are %v and %v", first, rest)
	}
}
