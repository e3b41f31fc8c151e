package webtest

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/chromedp"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestTheDashboardWorksBehindTheUsualMiddleware(t *testing.T) {
	t.Parallel()
	const rounds, arrivalsPerRound = 3, 10
	var ended atomic.Int64
	var a app
	// Half of the arrivals come while the page has no stream, and the others while it has one.
	arrive := func(first int64) {
		for id := range int64(arrivalsPerRound / 2) {
			if err := a.agg.Mark(first + id); err != nil {
				t.Error(err)
			}
		}
	}
	var isArriving atomic.Bool
	betweenStreams := func(c *gin.Context) {
		if !isFor(c, streamRoute) {
			return
		}
		c.Next()
		if !isArriving.Load() || ended.Load() == rounds {
			return
		}
		first := arrivalsPerRound * ended.Add(1)
		arrive(first)
		time.AfterFunc(time.Second, func() { arrive(first + arrivalsPerRound/2) })
	}
	a = startApp(t, appSetup{middleware: append(usualMiddleware(), betweenStreams), writeTimeout: 3 * time.Second})
	a.direct.markDaysAgo("active", map[int]string{0: "1", 2: "1,2"})
	page := openTab(t, remote(a.site.url))
	page.awaitText(feedLines, "Nobody has come.*")
	page.run(`{ const feed = document.querySelector("#feed"); window.states = new Set();
		new MutationObserver(() => states.add(feed.dataset.state)).observe(feed, {attributes: true}) }`)
	isArriving.Store(true)
	page.awaitArrivals(rounds * arrivalsPerRound)
	page.expectNow(`states.has("ready") && !states.has("loading")`, "true")
	page.awaitOnline(a.direct, 31)
	page.awaitCells("#mau .figure", get[aggregator.Count](a.direct, "v1/active/count?last=7d").Users)

	page.click("#online .figure")
	page.awaitText("#people h2", "31 users")
	folder := t.TempDir()
	page.saveDownloadsIn(folder)
	page.click("#download")
	awaitDownload(t, folder, strings.Join(get[aggregator.Listing](a.direct, "v1/active").IDs, "\n")+"\n")
	page.closeList(31)

	page.click("#to-trends")
	cohorts := get[aggregator.Retention](a.direct, "v1/retention?last=2d").Cohorts
	page.awaitCells("#retention tbody tr:first-child td:first-of-type", cohorts[0].Size)
	page.click("#to-user")
	page.submit("#user", "2")
	page.awaitText("#outage, #lookup output", "2 was last seen .*")
	page.click("#to-health")
	page.awaitText("#namespace dl", ".*Days kept "+get[api.ServerStatus](a.direct, "v1/status").Keep.Days+" .*")
}

// signInBox stands for the browser's: each request that is challenged waits in it until a password is entered.
type signInBox struct {
	page    *tab
	waiting chan fetch.RequestID
}

func watchSignInBox(page *tab) signInBox {
	box := signInBox{page: page, waiting: make(chan fetch.RequestID, 100)}
	paused, challenged := chromedp.Events(page.ctx, fetch.RequestPaused), chromedp.Events(page.ctx, fetch.AuthRequired)
	testkit.Get(chromedp.Call(page.ctx, fetch.Enable, fetch.EnableParams{HandleAuthRequests: new(true)}))(page.t)
	go func() {
		for request, err := range paused {
			if err == nil { // and the next call fails only for a request that is gone
				_, _ = chromedp.Call(page.ctx, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID})
			}
		}
	}()
	go func() {
		for request, err := range challenged {
			if err == nil {
				box.waiting <- request.RequestID
			}
		}
	}()
	return box
}

// answer fails for a request that the page has aborted, which would have closed the box.
func (b signInBox) answer(answer *fetch.AuthChallengeResponse) {
	b.page.t.Helper()
	if len(b.waiting) == 0 {
		b.page.t.Fatal("the browser has not asked for a password")
	}
	for len(b.waiting) > 0 {
		params := fetch.ContinueWithAuthParams{RequestID: <-b.waiting, AuthChallengeResponse: answer}
		testkit.Get(chromedp.Call(b.page.ctx, fetch.ContinueWithAuth, params))(b.page.t)
	}
}

func TestAChangedPasswordIsAskedForInABoxThatStaysOpen(t *testing.T) {
	t.Parallel()
	var check atomic.Pointer[gin.HandlerFunc]
	check.Store(&basicAuth)
	a := startApp(t, checkedBy(func(c *gin.Context) { (*check.Load())(c) }))
	a.direct.mark(`{"ids":[1]}`)
	page := openTab(t, strings.Replace(a.site.url, "://", "://admin:pw@", 1))
	page.awaitText(feedLines, "Nobody has come.*")
	page.awaitOnline(a.direct, 1)
	box := watchSignInBox(page)

	check.Store(new(gin.BasicAuth(gin.Accounts{"admin": "new"})))
	const asksToSignIn = ".*sign in again.*"
	page.awaitText("#outage", asksToSignIn)
	page.expectNow(isLive, "false")
	a.direct.mark(`{"ids":[2]}`)
	// The user looks for the password in another tab, for longer than the page waits for a status.
	page.setHidden(true)
	page.run("setTimeout(() => { window.waited = true }, 9000)")
	page.await("window.waited", "true")
	page.setHidden(false)
	page.awaitText("#outage", asksToSignIn)

	box.answer(&fetch.AuthChallengeResponse{
		Response: fetch.AuthChallengeResponseResponseProvideCredentials, Username: "admin", Password: "new",
	})
	page.awaitOnline(a.direct, 2)
	page.awaitText(feedLines, "joined 2")
	page.await(isLive, "true")

	// A box that is dismissed does not come straight back. The timer outlasts the pause between two statuses.
	check.Store(new(gin.BasicAuth(gin.Accounts{"admin": "newer"})))
	page.awaitText("#outage", asksToSignIn)
	redistest.Eventually(t, pagePatience, func() error {
		for len(box.waiting) > 0 {
			// The page may have given up a round's request by now.
			_, _ = chromedp.Call(page.ctx, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{
				RequestID:             <-box.waiting,
				AuthChallengeResponse: &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseCancelAuth},
			})
		}
		return page.check(`document.querySelector("#outage").innerText`, "Your sign-in has expired.*")
	})
	page.run(`{ const real = fetch; window.asked = 0; window.waited = false; window.fetch = (...args) => (asked++, real(...args));
		setTimeout(() => { window.waited = true }, 1500) }`)
	page.await("[window.waited, asked]", "true,0")
}

func TestTheDashboardGoesOnThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	group := redistest.Sentinel(t)
	a := startApp(t, appSetup{redis: group.Client()})
	a.direct.markDaysAgo("active", map[int]string{0: "1", 3: "1,9"})
	page := openTab(t, a.site.url)
	page.awaitText(feedLines, "Nobody has come.*")
	a.direct.mark(`{"ids":[2]}`)
	page.awaitText(feedLines, "joined 2")
	group.AwaitReplica()

	group.Primary.Kill()
	page.await(isLive, "false")
	testkit.Must(t, a.agg.Mark(3))
	group.Failover()
	page.awaitText(feedLines, "joined 3 joined 2")
	page.awaitOnline(a.direct, 3)
	page.awaitCells("#wau .figure", get[aggregator.Count](a.direct, "v1/active/count?last=5d").Users)
	page.awaitCells("#wau .figure", 4)
	page.await(isLive, "true")
}
