package webtest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const markup = "<img src=x onerror=alert(1)>"

func TestDashboardShowsMarksAsText(t *testing.T) {
	zone, err := time.LoadLocation("Asia/Kathmandu")
	testkit.Must(t, err)
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: []aggregator.Option{aggregator.WithZone(zone)}})
	page := openTab(t, s.url)
	page.awaitText("#online .figure", "0")
	page.awaitText("#minutes .message", "Nobody in the last 2 hours.*")
	page.awaitText("#feed .message", "Nobody has come or left.*")
	page.awaitText("#simulated, #token-prompt, #outage, #elsewhere", "")
	const images = `document.querySelectorAll("main img").length`

	at := time.Now().In(zone)
	s.mark(fmt.Sprintf(`{"ids":[1,2,%q],"at":%q}`, markup, at.Format(time.RFC3339)))
	page.awaitText("#online .figure, #mau .figure", "3 3")
	page.awaitText("#minutes .readout", `Peak 3 \(`+at.Format("15:04")+`\).*`)
	page.awaitCells("#who .id", 1, 2, markup)
	page.awaitText("#feed li", ".*joined.*"+regexp.QuoteMeta(markup)+".*")
	page.click("#online .figure")
	page.awaitCells("#people .id", 1, 2, markup)
	page.expectNow(images, "0")

	page.click("#people li:last-child .id")
	page.awaitCells("#lookup output :first-child:has(code)", markup+" was last seen in active on "+at.Format("Jan 2, 2006 at 15:04."))
	page.expectNow(images, "0")
	page.submit("#user", "__proto__")
	page.awaitText("#lookup output, #user-facts", "__proto__ has no record in what is kept of active, since [^.]*. Not connected; no connections are open.")
	page.submit("#user", "2 ")
	page.awaitText("#lookup output", "2 has no record in what is kept.* a space at one end. Try 2. .*")
	page.click("#lookup .id")
	page.awaitText("#lookup output", "2 was last seen .*")
	page.expectQuietConsole()

	page.run(fmt.Sprintf(`location.hash = new URLSearchParams({event: %q, users: JSON.stringify({all: [{event: %[1]q, last: "5m"}], none: []})})`, markup+"{}"))
	page.awaitText("#outage, #people .conditions, #people .problem", strings.Repeat(".*"+regexp.QuoteMeta(markup), 3)+".*")
	page.expectNow(images, "0")
	page.run(`location.hash = "users=[1"`)
	page.awaitText("#people .problem", "This address names no list.*")
}

func TestDashboardShowsHistory(t *testing.T) {
	s := siteAtNoon(t)
	s.markDaysAgo("active", map[int]string{30: "9", 29: "8", 7: "7", 4: "1,2", 3: "1,3", 0: "4"})
	s.markDaysAgo("buy", map[int]string{2: "2"})
	page := openTab(t, s.url)
	page.awaitText(":is(#dau, #wau, #mau) .figure", "1 4 6")
	page.awaitText("#days .readout", `Peak 2 .* last 1 \(partial\)`)
	page.clickPlot("#days", 25.5/30, 0.8)
	page.awaitCells("#people .id", 1, 2)
	page.closeList(2)

	page.click("#to-trends")
	const lastRows = ".heatmap tbody tr:nth-last-child(-n+5) td"
	page.awaitText(lastRows, `2 100% 50% 0% 0% 0%\* 2 100% 0% 0% 0%\* 0 – – – 0 – – 1 100%\*`)
	// One of six users came back the next day.
	page.awaitText(".heatmap tfoot", "Mean 100% 16.7%( 0%)+")
	// Three days ago, user 1 returned, 3 was new and 2 stayed away. The axis runs from -2.2 to 2.2.
	for y, user := range map[float64]int{0.4: 1, 0.15: 3, 0.6: 2} {
		page.clickPlot("#lifecycle", 26.5/30, y)
		page.awaitCells("#people .id", user)
		page.closeList(1)
	}

	page.click("[name=cohort][value=new]")
	page.click("[name=returns][value=on_or_after]")
	page.submit("#return-event", "buy")
	page.click("#theme")
	const chosen = `2 50%\* 50%\* 50% n/a n/a 1 n/a 0% n/a n/a .*`
	page.awaitText(lastRows, chosen)
	page.click(".heatmap tbody tr:nth-last-child(5) .rate button")
	page.awaitCells("#people .id", 2)

	address, err := page.value("location.href")
	testkit.Must(t, err)
	page.expectQuietConsole()
	other := openTab(t, address)
	other.awaitText(lastRows, chosen)
	other.awaitCells("#people .id", 2)
	other.expectNow(`[getComputedStyle(document.body).colorScheme, document.querySelector("#return-event").value, document.querySelector("[name=cohort]:checked").value]`, "dark,buy,new")
}

func TestAWeekThatALogEndsInIsLeftOutAndItsListsFollowTheReturnEvent(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: []aggregator.Option{aggregator.WithKeep(aggregator.Keep{Days: 10_000 * 24 * time.Hour})}})
	// From a Monday to the Tuesday after next.
	s.mark(`[{"event":"visit","ids":[1,2],"at":"2024-01-01T12:00:00Z"}, {"event":"buy","ids":[1,2],"at":"2024-01-04T12:00:00Z"},
		{"event":"visit","ids":[1],"at":"2024-01-09T12:00:00Z"}, {"event":"buy","ids":[3],"at":"2024-01-16T12:00:00Z"}]`)
	page := openTab(t, s.url+"#view=trends&event=buy&range=data&step=week&return_event=visit")
	page.awaitText(".heatmap tfoot, #retention .mean", "Mean 100% The mean is over Jan 1 – Jan 7, 2024. .* from Jan 1, 2024 to Jan 9, 2024, so weeks .*")
	page.awaitText("#lifecycle .note", ".* The marks end on Jan 16, 2024, so weeks .*")
	page.awaitText("#actives .note", "The marks begin on Jan 4, 2024, so MAU covers fewer days until Feb 2, 2024.")
	page.click(".heatmap .rate button")
	page.closeList(2)

	// Only the day of this minute is still kept.
	page.run(`location.hash = new URLSearchParams({users: JSON.stringify({all: [{event: "buy", from: "2024-01-04T09:10:00Z", to: "2024-01-04T09:11:00Z"}], none: []})})`)
	page.awaitText("#people h2, #people .conditions", "2 users In buy from Jan 4, 2024, 00:00 to Jan 5, 2024, 00:00")
	page.expectQuietConsole()
}

func TestChartsFollowTheTheme(t *testing.T) {
	s := siteAtNoon(t)
	s.markDaysAgo("active", map[int]string{1: "1"})
	page := openTab(t, s.url)
	hasAccent := func(color string) string {
		return `(() => { const canvas = document.querySelector("#days canvas"), copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
			copy.drawImage(canvas, 0, 0);
			return copy.getImageData(0, 0, canvas.width, canvas.height).data.join().includes("` + color + `,255") })()`
	}
	const light, dark = "69,80,212", "139,149,255"
	page.await(hasAccent(light), "true")
	page.click("#theme")
	page.await("["+hasAccent(light)+","+hasAccent(dark)+"]", "false,true")
	page.do(chromedp.Navigate(s.url))
	page.await(hasAccent(dark), "true")
}

func TestAYoungAppHasNoEmptyCohortsAndNoMean(t *testing.T) {
	s := siteAtNoon(t)
	s.mark(`{"ids":[1,2]}`)
	page := openTab(t, s.url+"#view=trends&range=365&step=month")
	page.awaitText(".heatmap td, .heatmap tfoot, #retention .mean, #retention figure", `2 100%\* There is no mean until a month with users has ended.`)
	page.expectQuietConsole()
}

func TestDashboardPicksAmongThousandsOfEvents(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redistest.Real(t).URL()}})
	marks := []string{`{"event":"course:1234","ids":[2,3]}`, `{"event":"checkout_completed","ids":[4,5]}`, `{"event":"a-course:12","ids":[6]}`}
	for i := range 2000 {
		marks = append(marks, fmt.Sprintf(`{"event":"course:%d","ids":[1]}`, i))
	}
	s.mark("[" + strings.Join(marks, ",") + "]")

	page := openTab(t, s.url)
	const shown = `[document.querySelector("#event").value, document.querySelector("#online .figure").innerText]`
	page.awaitText("#busiest li:nth-child(-n+2), #busiest small", "2,002 with users since ..:.. course:1234 3 checkout_completed 2")
	page.typeInto("#event", "course")
	page.awaitText("#picker p", `50 of 2,001 events. Type course\* for 2,000 events together.`)
	page.do(chromedp.KeyEvent(":12"))
	page.awaitText("#event-options li:is(:first-child, [aria-selected])", "course:12")
	page.do(chromedp.KeyEvent("34" + kb.Enter))
	page.await(shown, "course:1234,3")

	// The list now loads only once the test lets it. The keys before then count, and replace the text.
	const holdEvents = `{ const real = fetch, held = new Promise((resolve) => { window.release = resolve });
		window.fetch = async (url, options) => { if (String(url).endsWith("v1/events")) await held; return real(url, options) } }`
	page.run(holdEvents)
	page.do(chromedp.KeyEvent("checkout" + kb.Enter + kb.Tab))
	page.awaitText("#picker p", "Loading…")
	page.run("release()")
	page.await(shown, "checkout_completed,2")

	page.do(chromedp.Focus(chromedp.CSS("#event")))
	page.click("#event")
	page.do(chromedp.KeyEvent("course:12*"))
	page.awaitText("#picker p", "This pattern stands for 111 events.")
	page.do(chromedp.KeyEvent(kb.Enter))
	page.await(shown, `course:12\*,3`)

	for _, nothing := range []string{"misspelt", "misspelt*"} {
		page.submit("#event", nothing)
		page.awaitText("#picker p", "No event matches.")
		page.expectNow("location.hash", `#event=course%3A12\*`)
	}
	page.do(chromedp.KeyEvent(kb.Escape))

	// What is typed after Enter, while the list loads, is another search.
	page.run(holdEvents)
	page.do(chromedp.KeyEvent("checkout" + kb.Enter + "course:1234" + kb.Enter))
	page.run("release()")
	page.await("location.hash", "#event=course%3A1234")

	page.run(`location.hash = "event=misspelt"`)
	page.awaitText("#warnings", ".*misspelt.*")
	page.run("history.back()")
	page.awaitText("#warnings, #online .figure", "3")
	page.click("#busiest li:nth-child(2) a")
	page.await(shown, "checkout_completed,2")
	page.expectQuietConsole()
}

func TestTheDownloadEqualsTheCommandLinesCSV(t *testing.T) {
	s := siteAtNoon(t)
	ids := []string{
		"7", "0", "007", "12345678901", "123456789012", "-5", "1e5", "1.5", "1,000", "1'000", "1’000.0", "=1+1", "+31 6", "@ann", "'ann", "#1", "＝1", "=\"7\"", " ann", "ann ", "ann\u00a0",
		"a,b", "a;b", `a"b`, "用户", markup, "TRUE", "mar1", "SEPT 2", "1-mar", "march", "2026-03-08", "2026-03-08T10:00", "10:30 pm", "$5", "(5)", "５", "10.0.0.1", "12e45678",
		"NA", "(not set)", "anonymousUser", "{00000000-0000-0000-0000-000000000000}", "null", "NaN", "Nan", "n/a", `\N`, "[object Object]", "(none)", "<na>", "na", "nil]", "[#n/a]", "\ufffd", "\ufeffa", "550e8400-e29b-41d4-a716-446655440000", "ann@example.com",
		"zoe\u0308", "an\u200bn", "an\u200dn", "ann\u00a0lee", "ann lee", "👩\u200d🔬", "👩\u200e",
	}
	for i := range 450 {
		ids = append(ids, fmt.Sprint(1000+i))
	}
	body, err := json.Marshal(map[string]any{"ids": ids})
	testkit.Must(t, err)
	s.post("v1/marks?sync=true&exact=true", string(body))
	rows := [][]string{{"id"}}
	for _, id := range get[aggregator.Listing](s, "v1/active").IDs {
		rows = append(rows, []string{csvtext.Escape(id)})
	}
	var want strings.Builder
	testkit.Must(t, csvtext.WriteCSV(&want, rows...))

	page, folder := openTab(t, s.url), t.TempDir()
	page.saveDownloadsIn(folder)
	page.click("#who .rest")
	for _, shown := range []int{200, 400} {
		page.await(`document.querySelectorAll("#people .id").length`, fmt.Sprint(shown))
		page.click("#more")
	}
	page.awaitText("#people h2, #more", fmt.Sprint(len(ids), " users"))
	page.click("#download")
	var saved []byte
	redistest.Eventually(t, pagePatience, func() (err error) {
		saved, err = os.ReadFile(filepath.Join(folder, "users.csv"))
		return err
	})
	lines := strings.Split(string(saved), "\n")
	for i, line := range strings.Split("\ufeff"+want.String(), "\n") {
		if i >= len(lines) || lines[i] != line {
			t.Fatalf("line %d of the download is not %q: %q", i+1, line, lines[min(i, len(lines)-1)])
		}
	}
	page.expectQuietConsole()
}

func TestTheKeyboardReachesAFiguresUsers(t *testing.T) {
	s := siteAtNoon(t)
	s.markDaysAgo("active", map[int]string{2: "1,2,3", 1: "1,4", 0: "1"})
	page := openTab(t, s.url)
	tabTo := func(selector string) {
		t.Helper()
		page.await(fmt.Sprintf("document.querySelector(%q)?.checkVisibility()", selector), "true")
		for range 60 {
			page.do(chromedp.KeyEvent(kb.Tab))
			if page.check(fmt.Sprintf("document.activeElement.matches(%q)", selector), "true") == nil {
				return
			}
		}
		t.Fatalf("the Tab key does not reach %s", selector)
	}
	tabTo("#to-trends")
	page.do(chromedp.KeyEvent(kb.Enter))
	tabTo("#lifecycle summary")
	page.do(chromedp.KeyEvent(kb.Enter))
	tabTo("#lifecycle tbody button") // the new users of the first day
	page.do(chromedp.KeyEvent(kb.ArrowDown + kb.ArrowRight + kb.Enter))
	page.awaitCells("#people .id", 2, 3)
	page.awaitText("#people .conditions", "In active during .* Not in active during .*")
	page.closeList(2)
	page.expectNow(`document.activeElement.matches("#lifecycle tr:nth-child(2) td:last-child button")`, "true")

	tabTo(".heatmap button")
	page.do(chromedp.KeyEvent(kb.ArrowRight + kb.ArrowRight + kb.Enter))
	tabTo("#people .id")
	page.do(chromedp.KeyEvent(kb.Enter))
	page.awaitText("#user-facts :is(#streak, #longest, #total) .figure", "3 days 3 days 3 days")
	page.expectNow(`document.querySelectorAll("main [title]").length`, "0")
	page.expectQuietConsole()
}

func TestHealthShowsStatsDCounts(t *testing.T) {
	var counts atomic.Pointer[api.StatsDCounts]
	counts.Store(&api.StatsDCounts{Datagrams: 2, Marks: 1500, Ignored: 1, Refused: map[string]uint64{"sampled": 0}})
	hosting := &api.Hosting{StatsD: func() api.StatsDCounts { return *counts.Load() }}
	agg, _ := aggregatortest.New(t)
	engine := gin.New()
	httpapi.Register(engine, agg)
	server := httptest.NewUnstartedServer(engine)
	server.Config.BaseContext = func(net.Listener) context.Context { return hosting.Context() }
	server.Start()
	t.Cleanup(server.Close)

	page := openTab(t, server.URL+"/#view=health")
	page.awaitText("#process dl", ".* StatsD marks 1,500 In 2 datagrams; 1 line ignored Refused StatsD lines 0 None Dropped datagrams Unknown .*")

	counts.Store(&api.StatsDCounts{Refused: map[string]uint64{"sampled": 4}, Dropped: new(uint64(3))})
	page.awaitText("#process dl", `.* Refused StatsD lines 4 4 sampled Dropped datagrams 3 .*`)
	page.awaitText("#process .warn", ".*4")
	page.awaitText("#process .bad", "3")
}
