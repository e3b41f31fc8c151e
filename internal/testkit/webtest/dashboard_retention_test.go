package webtest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
)

// siteWithOldDays runs a sidecar in UTC that keeps decades.
func siteWithOldDays(t *testing.T) site {
	t.Helper()
	keep := aggregator.WithKeep(aggregator.Keep{Days: 10_000 * 24 * time.Hour})
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: []aggregator.Option{keep}})
	return s
}

// markDates takes the IDs of each date as the inside of a JSON array.
func (s site) markDates(event string, dates map[string]string) {
	s.t.Helper()
	var marks []string
	for date, ids := range dates {
		marks = append(marks, fmt.Sprintf(`{"ids":[%s],"event":%q,"at":"%sT12:00:00Z"}`, ids, event, date))
	}
	s.mark("[" + strings.Join(marks, ",") + "]")
}

func (p *tab) showTrends(choices string) {
	p.t.Helper()
	p.run(fmt.Sprintf("location.hash = %q", "view=trends&"+choices))
}

// awaitCohorts waits for the rows of the retention table, the mean among them.
func (p *tab) awaitCohorts(rows ...string) {
	p.t.Helper()
	p.awaitText(".heatmap :is(tbody, tfoot) tr", regexp.QuoteMeta(strings.Join(rows, " ")))
}

// expectList clicks a figure and checks the users that it lists.
func (p *tab) expectList(figure string, ids ...any) {
	p.t.Helper()
	p.click(figure)
	p.awaitCells("#people .id", ids...)
	p.closeList(len(ids))
}

func TestRetentionLeavesStepsOutsideTheMarksOutOfTheMean(t *testing.T) {
	s := siteWithOldDays(t)
	// 1 January 2024 is a Monday.
	s.markDates("visit", map[string]string{
		"2024-01-01": "1,2,3,4", "2024-01-02": "1,2", "2024-01-03": "1,2,3,4", "2024-01-04": "1,5",
	})
	s.markDates("late", map[string]string{"2024-01-03": "1,2,3", "2024-01-04": "1"})
	s.markDates("early", map[string]string{"2024-01-01": "1,2", "2024-01-02": "1"})
	s.markDates("signup", map[string]string{"2024-01-01": "1,2,3,5"})
	s.markDates("weekly", map[string]string{"2024-01-07": "1,2", "2024-01-08": "1,2,3,4", "2024-01-21": "1,5", "2024-01-23": "1"})
	s.markDates("midweek", map[string]string{"2024-01-10": "1", "2024-01-16": "1,2,3", "2024-01-22": "4"})
	s.markDates("monthly", map[string]string{"2023-12-31": "1", "2024-01-05": "1,2,3", "2024-02-29": "1,2"})
	page := openTab(t, s.url+"#view=health")

	// The return event began late. Day 0 is 3+1 of 4+2, day 1 is 2+1 of 2+4, and day 2 is 3+1 of 4+2.
	page.showTrends("event=visit&return_event=late&range=data")
	page.awaitCohorts("Jan 1 4 n/a n/a 75% 25%", "Jan 2 2 n/a 100% 50%", "Jan 3 4 75% 25%", "Jan 4 2 50%",
		"Mean 66.7% 50% 66.7% 25%")
	page.awaitText("#retention .mean", "The mean is over Jan 3 – Jan 4, 2024. .* marks only from Jan 3, 2024 to Jan 4, 2024, .*")
	page.expectList(".heatmap tbody tr:first-child .rate button", 1, 2, 3)

	// On or after a day that is before the marks, a share is only a lower bound.
	page.showTrends("event=visit&return_event=late&range=data&returns=on_or_after")
	page.awaitCohorts("Jan 1 4 75%* 75%* 75% 25%", "Jan 2 2 100%* 100% 50%", "Jan 3 4 75% 25%", "Jan 4 2 50%",
		"Mean 66.7% 50% 66.7% 25%")
	page.expectList(".heatmap tbody tr:nth-child(2) .rate button", 1, 2)

	// The return event ended. Day 0 is 2+1 of 4+2.
	page.showTrends("event=visit&return_event=early&range=data")
	page.awaitCohorts("Jan 1 4 50% 25% n/a n/a", "Jan 2 2 50% n/a n/a", "Jan 3 4 n/a n/a", "Jan 4 2 n/a", "Mean 50% 25%")

	// The whole log ended. Day 1 is 2+2+1 of 4+2+4, and day 2 is 4+1 of 4+2.
	page.showTrends("event=visit&from=2024-01-01&to=2024-01-05")
	page.awaitCohorts("Jan 1 4 100% 50% 100% 25% n/a", "Jan 2 2 100% 100% 50% n/a", "Jan 3 4 100% 25% n/a", "Jan 4 2 100% n/a",
		"Mean 100% 50% 83.3% 25%")
	// The same holds in a range that goes on until today.
	page.showTrends("event=visit&from=2024-01-01&step=day")
	page.awaitText(".heatmap thead th:last-child, .heatmap tfoot", "99 Mean 100% 50% 83.3% 25%")

	// A sign-up event that ended is followed to the end of the range, or of all data.
	page.showTrends("event=signup&return_event=visit&from=2024-01-01&to=2024-01-03")
	page.awaitCohorts("Jan 1 4 75% 50% 75%", "Mean 75% 50% 75%")
	page.showTrends("event=signup&return_event=visit&range=data")
	page.awaitCohorts("Jan 1 4 75% 50% 75% 50%", "Mean 75% 50% 75% 50%")
	page.expectList(".heatmap .rate:last-child button", 1, 5)
	page.showTrends("event=signup&return_event=late&range=data")
	page.awaitCohorts("Jan 1 4 n/a n/a 75% 25%", "Mean – – 75% 25%")
	page.awaitText("#retention .readout", `Peak 75% \(Day 2\) · last 25%`)

	// The marks begin on a Sunday and end on a Tuesday. Week 1 is 2+1 of 2+4.
	page.showTrends("event=weekly&range=data&step=week")
	page.awaitCohorts("Jan 1* 2 100%* 100%* 50%* 50%*", "Jan 8 4 100% 25% 25%*", "Jan 15 2 100% 50%*", "Jan 22 1 100%*",
		"Mean 100% 50% 50%")
	// These returns fill only the week of 15 January.
	page.showTrends("event=weekly&return_event=midweek&range=data&step=week")
	page.awaitCohorts("Jan 1* 2 n/a 50%* 100%* 0%*", "Jan 8 4 25%* 75% 25%*", "Jan 15 2 50% 0%*", "Jan 22 1 0%*",
		"Mean 50% 75% 100%")
	page.expectList(".heatmap tbody tr:nth-child(2) .rate:last-child button", 4)

	// These marks fill February. Month 1 is 1+2 of 1+3.
	page.showTrends("event=monthly&from=2023-12-01&to=2024-03-31&step=month")
	page.awaitCohorts("Dec 2023* 1 100%* 100%* 100%* n/a", "Jan 2024 3 100% 67% n/a", "Feb 2024 2 100% n/a",
		"Mean 100% 75% 100%")

	page.showTrends("event=visit&return_event=never&range=data")
	page.awaitText("#retention .message", "The return event has no marks.")
	page.expectQuietConsole()
}
