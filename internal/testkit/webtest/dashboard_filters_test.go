package webtest

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func awaitDownload(t *testing.T, folder, want string) {
	t.Helper()
	redistest.Eventually(t, pagePatience, func() error {
		got, err := os.ReadFile(filepath.Join(folder, "users.csv"))
		if err == nil && string(got) != "\ufeffid\n"+want {
			return fmt.Errorf("the download is %q, want %q", got, want)
		}
		return err
	})
}

func TestFiltersReachEveryViewItsListsAndTheirDownloads(t *testing.T) {
	s := siteAtNoon(t)
	s.markDaysAgo("active", map[int]string{0: "1,2,3,4,5", 1: "1,2,3,6", 2: "1,3,6,7"})
	s.markDaysAgo("plan:pro", map[int]string{9: "1,2,3,6"})
	s.markDaysAgo("staff", map[int]string{9: "3,4"})

	page := openTab(t, s.url)
	page.awaitCells("#now-view :is(#online, #dau, #wau, #mau) .figure", 5, 5, 7, 7)
	page.submit("#only", "plan:*")
	page.awaitCells("#now-view :is(#online, #dau, #wau, #mau) .figure", 3, 3, 4, 4)
	page.submit("#except", "sta")
	page.awaitCells("#now-view :is(#online, #dau, #wau, #mau) .figure", 2, 2, 3, 3)
	page.awaitText("#who .id, #busiest li", "1 2 active 2")

	// Of the two who come, only one passes.
	page.awaitText("#feed .message", "Nobody.*")
	s.mark(`{"ids":[6,7]}`)
	page.awaitText("#feed .id", "6")

	page.do(chromedp.Reload())
	page.awaitText(".chips button", `plan:\* staff`)
	page.click("#wau .figure")
	page.awaitText("#people :is(h2, .conditions, .id)", `3 users In active during .* In plan:\* at any time that is kept Not in staff at any time that is kept 1 2 6`)
	folder := t.TempDir()
	page.saveDownloadsIn(folder)
	page.click("#download")
	awaitDownload(t, folder, "1\n2\n6\n")
	page.closeList(3)

	page.click("#to-trends")
	table := get[aggregator.Retention](s, "v1/retention?last=2d&only=plan:*&except=staff")
	if len(table.Cohorts) != 3 || table.Cohorts[0].Size != 2 {
		t.Fatalf("the API has %+v", table.Cohorts)
	}
	page.awaitCells("#retention tbody td:first-of-type", table.Cohorts[0].Size, table.Cohorts[1].Size, table.Cohorts[2].Size)

	page.click("#to-user")
	for id, verdict := range map[string]string{
		"1": "They pass the filters.",
		"3": "The filters leave them out, since they are in staff.",
		"5": "The filters leave them out, since they are not in plan:*.",
	} {
		page.submit("#user", id)
		page.awaitText("#lookup output", id+" was last seen .* "+regexp.QuoteMeta(verdict))
	}

	page.click("#only-filter .chips button")
	page.click("#to-now")
	page.awaitCells("#now-view :is(#online, #dau, #wau, #mau) .figure", 5, 5, 5, 5)
	page.expectQuietConsole()
}

func TestAListOutlastsItsOldestDaysAFailedDownloadAndBack(t *testing.T) {
	s := siteAtNoon(t, aggregator.WithKeep(aggregator.Keep{Minutes: time.Hour, Hours: 24 * time.Hour, Days: 3 * 24 * time.Hour}))
	s.markDaysAgo("active", map[int]string{0: "1,2,3", 3: "1"})
	date := func(daysAgo int) string {
		return time.Now().In(zoneAtNoon(t)).AddDate(0, 0, -daysAgo).Format(time.DateOnly)
	}
	term := func(from, to int) string {
		return fmt.Sprintf(`{"event":"active","from":%q,"to":%q}`, date(from), date(to))
	}
	link := func(all, none string) string {
		return "users=" + url.QueryEscape(`{"all":[`+all+`],"none":[`+none+`]}`)
	}

	// This link to today's new users was made when one more day was kept.
	page := openTab(t, s.url+"#"+link(term(0, -1), term(4, 0)))
	page.awaitText("#people :is(h2, .problem, .id)", "2 users 2 3")

	folder := t.TempDir()
	page.saveDownloadsIn(folder)
	page.run(`{ const real = fetch; window.fetch = async (url, options) => {
		if (!String(url).includes("v1/segment")) return real(url, options);
		window.fetch = real;
		throw new Error() } }`)
	page.click("#download")
	page.awaitText("#people .problem", "The server cannot be reached.")
	page.click("#download")
	awaitDownload(t, folder, "2\n3\n")
	page.awaitText("#people .problem", "")

	// Nothing is left of a cohort that has expired, and an empty list would be wrong.
	page.run(fmt.Sprintf("location.hash = %q", link(term(5, 4), "")))
	page.awaitText("#people .problem", ".*before the oldest kept day.*")

	page.run(`location.hash = "view=health"`)
	page.click("#to-now")
	page.click("#dau .figure")
	page.closeList(3)
	page.run("history.back(); history.back()")
	page.awaitText("#process h2", "This process.*")
	page.run("history.forward()")
	page.awaitCells("#dau .figure", 3)
	page.run("history.forward()")
	page.await(`navigation.canGoForward + " " + document.querySelector("#people").open`, "false false")
}

func TestAUsersEventsAreListedAndTheLatestIsNamed(t *testing.T) {
	s := siteAtNoon(t)
	s.markDaysAgo("active", map[int]string{40: "7"})
	s.markDaysAgo("course:1", map[int]string{20: "7,8"})
	s.markDaysAgo("course:2", map[int]string{0: "7"})
	day := func(ago int) string { return time.Now().In(zoneAtNoon(t)).AddDate(0, 0, -ago).Format("Jan 2, 2006") }

	page := openTab(t, s.url+"#view=user&user=7")
	page.awaitText("#lookup output", "7 was last seen in active on "+day(40)+". As of ..:.., their latest event is course:2, on "+day(0)+" at ..:... Not connected.*")
	page.awaitText("#user-events li", "course:2 "+day(0)+" at ..:.. course:1 "+day(20)+" active "+day(40))

	// The chosen event stays current, and the others wait for a look-up.
	s.markDaysAgo("course:3", map[int]string{10: "7"})
	s.markDaysAgo("active", map[int]string{30: "7"})
	page.awaitText("#user-events li:nth-child(n+2)", "course:1 "+day(20)+" active "+day(30))
	page.click("#lookup button")
	page.awaitText("#user-events li a", "course:2 course:3 course:1 active")

	// Choosing an event leaves alone an ID that is being typed.
	page.typeInto("#user", "8")
	page.submit("#event", "course:*")
	page.awaitText("#lookup output", "7 was last seen in course:2 on "+day(0)+" at ..:... Not connected.*")
	page.do(chromedp.Focus(chromedp.CSS("#user")), chromedp.KeyEvent(kb.Enter))
	page.awaitText("#user-events li", "course:1 "+day(20))

	s.forget("8")
	page.awaitText("#user-events", "Events None in what is kept.")
	page.expectQuietConsole()
}

func TestAStreakGoesByTheChosenZone(t *testing.T) {
	s := siteAtNoon(t)
	zone, err := time.LoadLocation("Pacific/Kiritimati")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Now().In(zone)
	for ago := range 4 {
		s.mark(fmt.Sprintf(`{"ids":[7],"on":%q}`, now.AddDate(0, 0, -ago).Format(time.DateOnly)))
	}
	page := openTab(t, s.url+"#view=user&user=7")
	page.awaitText("#streak .figure", ". days")
	page.run(`{ const zones = document.querySelector("#zone"); zones.value = "Pacific/Kiritimati"; zones.dispatchEvent(new Event("change")) }`)
	page.await("location.hash", ".*zone=Pacific%2FKiritimati")
	page.awaitText("#streak .figure", "4 days")
	page.await(`[...document.querySelectorAll("#calendar .active")].at(-1).dateTime`, now.Format(time.DateOnly))
}
