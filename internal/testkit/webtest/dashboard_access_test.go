package webtest

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var basicAuth = gin.BasicAuth(gin.Accounts{"admin": "pw"})

func letIn(*gin.Context) {}

// remote returns a loopback URL under a name that a browser does not know to be local.
func remote(url string) string { return strings.Replace(url, "127.0.0.1", remoteName, 1) }

func TestDashboardAsksForTheToken(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{Token: "s3cret", MarkToken: "marks-only", ReadToken: "reads-only"})
	s.mark(`{"ids":[1,2]}`)
	page := openTab(t, s.url)
	for _, wrong := range []string{"wrong", "marks-only", "s3crét"} {
		page.do(chromedp.Reload())
		page.awaitText("#token-prompt h2, #token-prompt .problem, #board", "This server needs a token")
		page.submit("#token", wrong)
		page.awaitText("#token-prompt .problem, #board", "The server did not accept that token.")
	}
	page.submit("#token", "Bearer s3cret")
	page.awaitText("#token-prompt, #online .figure", "2")
	page.await(`JSON.stringify([location, localStorage, document.cookie, performance.getEntries()]).includes("s3cret")`, "false")

	page.do(chromedp.Reload())
	page.awaitText("#token-prompt, #online .figure", "2")
	page.click("#forget-token")
	page.awaitText("#token-prompt h2, #board", "This server needs a token")
	page.await("sessionStorage.length", "0")

	// A request that the read token does not allow would be an error in the console.
	page.submit("#token", "reads-only")
	page.awaitText("#token-prompt, #online .figure, #feed .message", "2 Nobody has come.*")
	page.click("#to-trends")
	page.click(".heatmap .size button")
	page.click("#people .id")
	page.awaitText("#streak .figure", "1 day")
	page.click("#to-health")
	page.awaitText("#namespace dt", "Names Events .*")
	page.expectQuietConsole()
}

func TestAnExpiredSignInIsNotTakenForATokenPrompt(t *testing.T) {
	var refuse atomic.Pointer[gin.HandlerFunc]
	refuse.Store(new(gin.HandlerFunc(letIn)))
	page := openTab(t, startApp(t, checkedBy(func(c *gin.Context) { (*refuse.Load())(c) })).site.url)
	for _, refusal := range []gin.HandlerFunc{
		func(c *gin.Context) {
			c.Header("WWW-Authenticate", "Bearer")
			c.AbortWithStatusJSON(http.StatusUnauthorized, gin.H{"error": "expired"})
		},
		func(c *gin.Context) { c.AbortWithStatus(http.StatusForbidden) },
		func(c *gin.Context) {
			c.Redirect(http.StatusFound, "/sign-in")
			c.Abort()
		},
	} {
		page.awaitText("#outage, #online .figure", "0")
		refuse.Store(&refusal)
		page.awaitText("#token-prompt, #outage, .figure", "Your sign-in has expired. Reload the page to sign in again.")
		refuse.Store(new(gin.HandlerFunc(letIn)))
	}
}

func TestDashboardBehindNginxUnderAnyPrefix(t *testing.T) {
	redis := redistest.Real(t)
	s, _ := sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redis.URL()}})
	s.mark(`{"ids":[7]}`)
	app := strings.TrimSuffix(startApp(t, appSetup{redis: redis.Client(), group: "/admin/activity"}).site.url, "/admin/activity/")
	proxy := remote(startNginx(t, fmt.Sprintf(`
		location /slashed/ { proxy_pass %[1]s; }
		location /stripped { proxy_pass %[1]s; }
		location /renamed { proxy_pass %[2]s/admin/activity; }
		location /admin { proxy_pass %[2]s; }`, s.url, app)))
	page := openTab(t, "about:blank")
	for _, path := range []string{"slashed", "stripped", "renamed", "admin/activity"} {
		page.run(fmt.Sprintf("location.href = %q", proxy+path+"#view=user&user=7"))
		page.await(`location.pathname + " " + document.querySelector("#lookup[data-state=ready] output")?.innerText`, "/"+path+"/ 7 was last seen .*")
	}
}

func TestDashboardWithLittleKept(t *testing.T) {
	s := siteAtNoon(t, aggregator.WithKeep(aggregator.Keep{Minutes: 3 * time.Minute, Hours: time.Hour, Days: 72 * time.Hour}))
	s.markDaysAgo("active", map[int]string{3: "1", 0: "1,2"})
	page := openTab(t, s.url)
	page.awaitText(".figure", "2 2")
	page.awaitText("#wau .message", "Needs 7 days; the namespace keeps 3 days.")
	page.awaitText(".half h2 small", "last 4 minutes 4 days kept")
	page.click("#to-trends")
	page.click("#actives summary")
	page.click("#actives tr:last-child td:last-child button") // whose 30 days begin before what is kept
	page.closeList(2)
	page.expectQuietConsole()
}
