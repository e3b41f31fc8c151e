package webtest

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const figures = ".figure, .readout, .id, #busiest li, .heatmap"

func TestDashboardShowsNoFigureThatIsNotCurrent(t *testing.T) {
	redis := redistest.Real(t, "--appendonly", "yes")
	s, stop := sidecarSite(t, sidecar.Config{
		Redis:      sidecar.RedisConfig{URL: redis.URL()},
		Aggregator: []aggregator.Option{aggregator.WithZone(zoneAtNoon(t))},
	})
	s.mark(`{"ids":[1,2]}`)
	const allShown = "2 2 2 2 Peak 2 .* Peak 2 .* 1 2 active 2"
	page := openTab(t, s.url)
	page.awaitText(figures, allShown)

	redis.Stop()
	page.awaitText("#outage", "Nothing can be counted.*")
	page.expectNow(`document.querySelectorAll("#now-view [data-state=ready]").length`, "0")
	page.awaitText("#now-view .message", "(No answer ?){9}")
	page.awaitText(":is(#minutes, #busiest) h2", "Users by minute Busiest events")
	redis.Start()
	page.awaitText("#outage, "+figures, allShown)

	// Redis answers, but refuses the queries.
	testkit.Must(t, redis.Do("ACL", "SETUSER", "default", "-evalsha", "-eval").Err())
	page.awaitText(figures, "")
	page.awaitText("#outage", ".+")
	testkit.Must(t, redis.Do("ACL", "SETUSER", "default", "+@all").Err())
	page.awaitText("#outage, "+figures, allShown)

	stop()
	page.awaitText("#outage, "+figures, "The server cannot be reached. Trying again.")
}

func TestAServerOrARedisThatHangsShowsAtOnce(t *testing.T) {
	redis := redistest.Real(t)
	page := openTab(t, startApp(t, appSetup{redis: redis.Client()}).site.url+"#view=health")
	const health = "#outage, #process .good"
	page.awaitText(health, "Reachable")

	// The page's own timers run in order, however slow the machine is. It asks for the status each second.
	page.run(`{ const real = fetch, held = new Promise((resolve) => { window.release = resolve });
		window.fetch = async (...args) => {
			setTimeout(() => { window.sign ??= document.querySelector("#outage").innerText + document.querySelector("#process").dataset.state }, 2000);
			await held;
			return real(...args);
		} }`)
	page.await("window.sign", "The server is not answering.*error")
	page.run("release()")
	page.awaitText(health, "Reachable")

	redis.Freeze()
	page.awaitText(health, "(Redis is slow to answer|Nothing can be counted).*")
	page.awaitText("#process .good", "")
	redis.Thaw()
	page.awaitText(health, "Reachable")
}

func TestAHiddenTabAsksNothing(t *testing.T) {
	var running atomic.Int64
	page := openTab(t, startApp(t, checkedBy(func(c *gin.Context) {
		running.Add(1)
		defer running.Add(-1)
		c.Next()
	})).site.url)
	page.awaitText("#mau .figure, #feed .message", "0 Nobody has come.*")
	page.setHidden(true)
	const dimmed = `getComputedStyle(document.querySelector("#mau .content")).opacity < 1`
	page.expectNow(dimmed, "true")
	redistest.Eventually(t, pagePatience, func() error {
		if n := running.Load(); n > 0 {
			return fmt.Errorf("%d requests are still open", n)
		}
		return nil
	})
	// The timer outlasts every pause of the view and of the status.
	page.run(`{ const real = fetch; window.asked = 0; window.fetch = (...args) => (asked++, real(...args)); setTimeout(() => { window.waited = true }, 4000) }`)
	page.await("[window.waited, asked]", "true,0")
	page.setHidden(false)
	page.await(dimmed, "false")
	page.awaitText("#online .figure, #feed .message", "0 Nobody has come.*")
}
