package webtest

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rollcall/rollcall/aggregator"
)

func TestTheUserViewFollowsGroupsAndErasesWhileItsEventsAreKept(t *testing.T) {
	t.Parallel()
	s := siteAtNoon(t)
	s.markDaysAgo("course:1", map[int]string{3: "7"})
	// This user has no mark in the chosen event, which would have their events looked up again.
	page := openTab(t, s.url+"#view=user&user=7&except=staff")
	page.awaitText("#warnings, #lookup output", `.*"staff".* 7 has no record .* They pass the filters.`)

	// The page's clock stands still for the user's events, so that no wait here ends with their minute.
	page.run(`{ const real = fetch; let first; window.fetch = async (url, options) => {
		const response = await real(url, options);
		if (!String(url).includes("v1/status")) return response;
		const status = await response.json();
		return Response.json({...status, now: first ??= status.now}) } }`)
	s.markDaysAgo("staff", map[int]string{0: "7"})
	page.awaitText("#warnings, #lookup output", ".*7 has no record .* The filters leave them out, since they are in staff.")

	s.forget("7")
	page.awaitText("#user-events", "Events None in what is kept.")
	page.expectQuietConsole()
}

func TestAViewThatTheFiltersHaveEmptiedGivesNoOtherCause(t *testing.T) {
	s := siteAtNoon(t)
	s.markDaysAgo("active", map[int]string{0: "1", 1: "1"})
	s.markDaysAgo("old", map[int]string{50: "1"})
	page := openTab(t, s.url+"#event=old&only=nobody")
	page.awaitText("#elsewhere", "old has marks during .*")

	page.submit("#event", "active")
	page.awaitText("#minutes .message", "Nobody who passes the filters in the last 2 hours.")
	page.awaitText("#warnings", `.*"nobody".*`) // the last thing that a round draws
	page.expectNow(`document.querySelector("#elsewhere").hidden`, "true")
}

func TestADownloadOutlastsTheOldestDaysOfItsOpenList(t *testing.T) {
	const day = 24 * time.Hour
	s := siteAtNoon(t, aggregator.WithKeep(aggregator.Keep{Minutes: time.Hour, Hours: day, Days: 9 * day}))
	s.markDaysAgo("active", map[int]string{0: "1,2", 8: "3"})
	now := time.Now().In(zoneAtNoon(t))
	segment := fmt.Sprintf(`{"all":[{"event":"active","from":%q,"to":%q}],"none":[]}`,
		now.AddDate(0, 0, -8).Format(time.DateOnly), now.AddDate(0, 0, 1).Format(time.DateOnly))
	page := openTab(t, s.url+"#users="+url.QueryEscape(segment))
	page.awaitCells("#people .id", 1, 2, 3)

	s.send(http.MethodPatch, "v1/settings", `{"keep_days":"3d","discard":true}`, http.StatusOK)
	folder := t.TempDir()
	page.saveDownloadsIn(folder)
	page.click("#download")
	awaitDownload(t, folder, "1\n2\n")
}

func TestClosingAListLeavesThePageWhereItWas(t *testing.T) {
	s := siteAtNoon(t)
	s.mark(`{"ids":[1]}`)
	page := openTab(t, s.url)
	page.do(chromedp.EmulateViewport(360, 600))
	page.awaitCells("#mau .figure", 1)
	page.click("#who .rest")
	page.awaitCells("#people .id", 1)
	page.expectNow("scrollY > 300", "true")
	page.closeList(1)
	page.expectNow("scrollY > 300", "true")
}

func TestTrendsFindAnEventThatIsNewerThanThePage(t *testing.T) {
	s := siteWithOldDays(t)
	s.markDates("visit", map[string]string{"2013-01-01": "1", "2024-01-01": "1"})
	page := openTab(t, s.url+"#view=health")
	// With thousands of events their days are kept for minutes, and with this clock for good.
	page.run(`{ const now = performance.now(); performance.now = () => now }`)
	page.showTrends("event=visit&range=data")
	page.awaitText("#retention .message", "These dates have over 100 cohorts. Choose fewer dates.")

	s.markDates("launch", map[string]string{"2024-01-01": "1,2"})
	page.submit("#event", "launch")
	page.awaitCohorts("Jan 1 2 100%", "Mean 100%")
}
