package webtest

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const (
	streamRoute = "v1/active/changes"
	// feedLines are the feed's visible lines without their times, the newest first.
	feedLines = "#feed :is(.joined, .left, .id, .message)"
)

func isFor(c *gin.Context, route string) bool { return strings.HasSuffix(c.Request.URL.Path, route) }

// awaitOnline waits for the figure of online users, which the API must have too.
func (p *tab) awaitOnline(s site, want int) {
	p.t.Helper()
	p.awaitCells("#outage, #online .figure", want)
	if got := get[aggregator.Count](s, "v1/active/count").Users; got != want {
		p.t.Errorf("the API has %d online, and the page %d", got, want)
	}
}

// awaitArrivals waits until the feed's lines tell of so many arrivals, named or not.
func (p *tab) awaitArrivals(want int) {
	p.t.Helper()
	p.await(`[...document.querySelectorAll("#feed[data-state=ready] .joined + .ids")].reduce((sum, ids) =>
		sum + ids.children.length + Number(/and ([\d,]+) more/.exec(ids.innerText)?.[1].replaceAll(",", "") ?? 0), 0)`, fmt.Sprint(want))
}

// openWindow opens a page that shares this one's connections.
func (p *tab) openWindow(url string) (window *tab, closeWindow context.CancelFunc) {
	p.t.Helper()
	chromium := testkit.Get(startChromium())(p.t)
	profile := chromedp.FromContext(p.ctx).BrowserContextID
	ctx, cancel := chromedp.NewContext(chromium, chromedp.WithExistingBrowserContext(profile), chromedp.WithNewWindow(true))
	p.t.Cleanup(cancel)
	testkit.Must(p.t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return &tab{t: p.t, ctx: ctx}, cancel
}

func TestTheFeedKeepsItsLinesAndCatchesUp(t *testing.T) {
	t.Parallel()
	var refused atomic.Value
	refused.Store("nothing")
	a := startApp(t, checkedBy(func(c *gin.Context) {
		if isFor(c, refused.Load().(string)) {
			c.AbortWithStatusJSON(http.StatusTooManyRequests, gin.H{"error": gin.H{"code": "busy", "message": "no room"}})
		}
	}))
	a.direct.mark(`{"ids":[1]}`)
	page := openTab(t, a.site.url)
	page.awaitText(feedLines, "Nobody has come.*")
	a.direct.mark(`{"ids":[2]}`)
	page.awaitText(feedLines, "joined 2")

	page.click("#to-health")
	page.awaitText("#process h2", "This process.*")
	a.direct.forget("1")
	page.click("#to-now")
	page.awaitText(feedLines, "left 1 joined 2")

	page.setHidden(true)
	a.direct.mark(`{"ids":[3]}`)
	refused.Store(streamRoute)
	page.setHidden(false)
	page.awaitText(feedLines, "no room")
	refused.Store("nothing")
	page.awaitText(feedLines, "joined 3 left 1 joined 2")

	// The snapshot after this outage comes in three parts.
	refused.Store("v1/status")
	page.awaitText(feedLines, "No answer")
	for id := range int64(25_000) {
		testkit.Must(t, a.agg.Mark(100+id))
	}
	testkit.Must(t, a.agg.Flush(t.Context()))
	refused.Store("nothing")
	page.awaitArrivals(25_002)
	page.awaitText("#feed .left + .ids .id", "1")
	page.awaitOnline(a.direct, 25_002)

	for _, address := range []string{"event=other", "", "except=staff"} {
		page.run(fmt.Sprintf("location.hash = %q", address))
		page.awaitText(feedLines, "Nobody has come.*")
		a.direct.mark(fmt.Sprintf(`[{"ids":["in %s"]},{"ids":["in %[1]s"],"event":"other"}]`, address+"."))
		page.awaitText(feedLines, "joined in "+address+".")
	}
}

func TestSevenWindowsOnPlainHTTPEachHaveAFeed(t *testing.T) {
	t.Parallel()
	var streams atomic.Int64
	a := startApp(t, checkedBy(func(c *gin.Context) {
		if isFor(c, streamRoute) {
			streams.Add(1)
			defer streams.Add(-1)
			c.Next()
		}
	}))
	first := openTab(t, remote(a.site.url))
	windows := []*tab{first}
	var closeOthers []context.CancelFunc
	for range 6 {
		window, closeWindow := first.openWindow(remote(a.site.url))
		windows, closeOthers = append(windows, window), append(closeOthers, closeWindow)
	}
	for _, window := range windows {
		window.awaitText(feedLines, "Nobody has come.*")
	}
	a.direct.mark(`{"ids":[1]}`)
	for _, window := range windows {
		window.awaitText(feedLines, "joined 1")
		window.awaitOnline(a.direct, 1)
	}
	first.awaitText("#feed h2 small", "every 3 s")

	// A window that is left alone holds the stream, without needing the focus.
	for _, closeWindow := range closeOthers {
		closeWindow()
	}
	first.awaitText("#feed h2 small", "")
	redistest.Eventually(t, pagePatience, func() error {
		if open := streams.Load(); open != 1 {
			return fmt.Errorf("%d streams are open", open)
		}
		return nil
	})
}
