package webtest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/sidecar"
)

// site is a server that a browser can reach.
type site struct {
	t          *testing.T
	url, token string
}

// sidecarSite runs a sidecar until stop is called or the test ends.
func sidecarSite(t *testing.T, cfg sidecar.Config) (s site, stop func()) {
	t.Helper()
	redistest.Slow(t)
	core, logs := observer.New(zap.InfoLevel)
	cfg.Listen, cfg.ShutdownTimeout, cfg.Log = "127.0.0.1:0", 4*time.Second, zap.New(core)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := sidecar.Run(ctx, cfg); err != nil {
			t.Errorf("sidecar: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)

	s = site{t: t, token: cfg.Token}
	redistest.Eventually(t, 2*pagePatience, func() error {
		listening := logs.FilterMessage("listening").All()
		if len(listening) == 0 {
			return fmt.Errorf("not listening yet: %v", logs.All())
		}
		s.url = listening[0].ContextMap()["dashboard"].(string)
		return nil
	})
	return s, stop
}

func (s site) mark(body string) {
	s.t.Helper()
	s.post("v1/marks?sync=true", body)
}

func (s site) forget(id string) {
	s.t.Helper()
	s.send(http.MethodDelete, "v1/users/"+id, "", http.StatusNoContent)
}

func (s site) post(path, body string) {
	s.t.Helper()
	s.send(http.MethodPost, path, body, http.StatusOK)
}

func (s site) send(method, path, body string, status int) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != status {
		s.t.Fatalf("%s %s %.100s: %s", method, path, body, response.Status)
	}
}

// zoneAtNoon returns a zone in which no day ends during a test.
func zoneAtNoon(t *testing.T) *time.Location {
	t.Helper()
	zone, err := time.LoadLocation(fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12))
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestDashboardShowsMarksAsText(t *testing.T) {
	zone, err := time.LoadLocation("Asia/Kathmandu")
	if err != nil {
		t.Fatal(err)
	}
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: []aggregator.Option{aggregator.WithZone(zone)}})
	page := openTab(t, s.url)
	page.awaitText("#online .figure", "0")
	page.awaitText("#minutes .message", "Nobody in the last 2 hours.*")
	page.awaitText("#retention .message", "No cohort has any users yet.")
	page.awaitText("#simulated, #token-prompt, #outage", "")

	const markup = "<img src=x onerror=alert(1)>"
	at := time.Now().In(zone)
	s.mark(fmt.Sprintf(`{"ids":[1,2,%q],"at":%q}`, markup, at.Format(time.RFC3339)))
	page.awaitText("#online .figure, #mau .figure, .heatmap tfoot", "3 3 Mean 100%.*")
	page.awaitText("#minutes .readout", `Peak 3 \(`+at.Format("15:04")+`\).*`)
	page.click("#minutes summary")
	page.awaitText("#minutes tbody", ".*"+at.Format("15:04")+" 3.*")
	page.awaitText("#health dl", "Redis Reachable .* Pending marks 0 .* Last flush (Just now|.* ago) .* Refused marks 0 .*")

	page.submit("#user", markup)
	page.awaitText("#lookup .verdict", regexp.QuoteMeta(markup+" was last seen on "+at.Format("Jan 2, 2006 at 15:04.")))
	page.await(`document.querySelectorAll("main img").length`, "0")
	page.submit("#user", "__proto__")
	page.awaitText("#lookup .verdict", "__proto__ has not been seen since .*")

	page.await(`document.querySelector("#theme").ariaPressed`, "false")
	page.click("#theme")
	page.do(chromedp.Reload())
	page.await(`getComputedStyle(document.body).colorScheme`, "dark")
	page.expectQuietConsole()
}

func TestDashboardShowsHistory(t *testing.T) {
	zone := zoneAtNoon(t)
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: []aggregator.Option{aggregator.WithZone(zone)}})
	for daysAgo, ids := range map[int]string{30: "9", 29: "8", 7: "7", 4: "1,2", 3: "1,3", 0: "4"} {
		s.mark(fmt.Sprintf(`{"ids":[%s],"at":%q}`, ids, time.Now().AddDate(0, 0, -daysAgo).Format(time.RFC3339)))
	}
	page := openTab(t, s.url)
	page.awaitText(":is(#dau, #wau, #mau) .figure", "1 4 6")
	page.awaitText("#days .readout", `Peak 2 .* last 1 \(partial\)`)
	// The last five cohorts, two of them empty.
	page.awaitText(".heatmap tbody tr:nth-last-child(-n+5) td",
		`2 100% 50% 0% 0% 0%\* 2 100% 0% 0% 0%\* 0 – – – 0 – – 1 100%\*`)
	// One of five users came back the next day, and no cohort with users has finished day 7.
	page.awaitText(".heatmap tfoot", "Mean 100% 20%( 0%){5}")

	page.click(`[name=cohort][value=new]`)
	page.awaitText(".heatmap tbody tr:nth-last-child(4) .size", "1")
	page.expectQuietConsole()
}

func TestDashboardPicksAmongThousandsOfEvents(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redistest.Real(t).URL()}})
	marks := []string{`{"event":"course:1234","ids":[2,3]}`}
	for i := range 2000 {
		marks = append(marks, fmt.Sprintf(`{"event":"course:%d","ids":[1]}`, i))
	}
	s.mark("[" + strings.Join(marks, ",") + "]")

	page := openTab(t, s.url)
	page.awaitText("#online .figure", "0")
	page.typeInto("#event", "course")
	page.awaitText("#picker p", "50 of 2,000 events.*")
	page.do(chromedp.KeyEvent(":1234"))
	page.awaitText("#event-options", "course:1234")
	page.do(chromedp.KeyEvent(kb.ArrowDown + kb.Enter))
	page.awaitText("#online .figure", "3")

	page.submit("#event", "misspelt")
	page.awaitText("#warnings", ".*misspelt.*")
	page.run("history.back()")
	page.awaitText("#warnings, #online .figure", "3")
	page.expectQuietConsole()
}

func TestDashboardAsksForTheToken(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Token: "s3cret", MarkToken: "marks-only", ReadToken: "reads-only"})
	s.mark(`{"ids":[1,2]}`)
	page := openTab(t, s.url)
	for _, wrong := range []string{"wrong", "marks-only"} {
		page.do(chromedp.Reload())
		page.awaitText("#token-prompt h2, #token-prompt .problem, #board", "This server needs a token")
		page.submit("#token", wrong)
		page.awaitText("#token-prompt .problem, #board", "The server did not accept that token. A mark token cannot read.")
	}
	page.submit("#token", "s3cret")
	page.awaitText("#token-prompt, #online .figure", "2")
	page.await(`JSON.stringify([location, localStorage, document.cookie, performance.getEntries()]).includes("s3cret")`, "false")

	page.do(chromedp.Reload())
	page.awaitText("#token-prompt, #online .figure", "2")
	page.click("#forget-token")
	page.awaitText("#token-prompt h2, #board", "This server needs a token")
	page.await("sessionStorage.length", "0")

	page.submit("#token", "reads-only")
	page.awaitText("#token-prompt, #online .figure", "2")
	page.expectQuietConsole()
}

func TestDashboardUnderABasePathWithLittleKept(t *testing.T) {
	agg, _ := aggregatortest.New(t, aggregator.WithZone(zoneAtNoon(t)),
		aggregator.WithKeep(aggregator.Keep{Minutes: 3 * time.Minute, Hours: time.Hour, Days: 72 * time.Hour}))
	engine := gin.New()
	engine.RedirectTrailingSlash = false
	httpapi.Register(engine.Group("/admin/activity"), agg)
	server := httptest.NewServer(http.StripPrefix("/proxy", engine))
	t.Cleanup(server.Close)
	base := server.URL + "/proxy/admin/activity"
	site{t: t, url: base + "/"}.mark(`{"ids":[1,2]}`)

	page := openTab(t, base)
	page.awaitText(".figure", "2 2")
	page.awaitText("#wau .message", "Needs 7 days; the namespace keeps 3 days.")
	page.awaitText(".half h2 small", "last 4 minutes 4 days kept")
	page.awaitText(".heatmap tfoot", "Mean 100%")
	page.click("[name=step][value=month]")
	page.awaitText(".heatmap thead, .heatmap tfoot", "Cohort Users Month 0( 1)? Mean 100%")
	page.expectQuietConsole()
}

func TestDashboardShowsNoFigureThatIsNotCurrent(t *testing.T) {
	redis := redistest.Real(t, "--appendonly", "yes")
	s, stop := sidecarSite(t, sidecar.Config{
		Redis:      sidecar.RedisConfig{URL: redis.URL()},
		Aggregator: []aggregator.Option{aggregator.WithZone(zoneAtNoon(t))},
	})
	s.mark(`{"ids":[1,2]}`)
	const figures, allShown = ".figure, .readout, .heatmap tfoot", "2 2 2 2 Peak 2 .* Peak 2 .* Mean 100% Peak 100% .*"
	page := openTab(t, s.url)
	page.awaitText(figures, allShown)

	redis.Stop()
	page.awaitText("#outage", "Nothing can be counted.*")
	page.expectNow(`document.querySelectorAll("[data-state=ready]:not(#health)").length`, "0")
	page.await(`document.querySelectorAll("[data-state=error]").length`, "7")
	page.awaitText(figures, "")
	redis.Start()
	page.awaitText("#outage, "+figures, allShown)

	setHidden := func(hidden bool) {
		page.run(fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %t, configurable: true});
			document.dispatchEvent(new Event("visibilitychange"))`, hidden))
	}
	setHidden(true)
	page.awaitText(figures, "")
	setHidden(false)
	page.awaitText(figures, allShown)

	stop()
	page.awaitText("#outage, #health dl, "+figures, "The server cannot be reached. Trying again.")
}

func TestDashboardOffersAnUpgradeUntilItIsDone(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Aggregator: []aggregator.Option{func(c *config.Config) { c.NewFormat = 1 }}})
	s.mark(`{"ids":[1,2]}`)
	page := openTab(t, s.url)
	page.awaitText("#health #upgrade", "An upgrade is available.* rollcall upgrade.")
	s.post("v1/upgrade", "")
	page.awaitText("#online .figure, #upgrade, #outage", "2")
	page.expectQuietConsole()
}

func TestDashboardLabelsTheDemo(t *testing.T) {
	// Few days, since the history is slow to simulate under the race detector.
	s, _ := sidecarSite(t, sidecar.Config{Demo: true, Aggregator: []aggregator.Option{
		aggregator.WithKeep(aggregator.Keep{Minutes: 30 * time.Minute, Hours: time.Hour, Days: 48 * time.Hour}),
	}})
	page := openTab(t, s.url)
	page.do(chromedp.EmulateViewport(360, 740))
	page.awaitText("#simulated", "Simulated data")
	page.awaitText("#online .figure", "[1-9][0-9]+")
	page.await(`document.querySelectorAll("[data-state=ready] canvas").length`, "3")
	page.await("document.documentElement.scrollWidth <= innerWidth", "true")
	page.expectQuietConsole()
}
