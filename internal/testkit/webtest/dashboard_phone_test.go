package webtest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// expectReadable has axe-core check the page against WCAG 2.2 at level AA, which covers contrast, in both themes.
func (p *tab) expectReadable() {
	p.t.Helper()
	axe, err := os.ReadFile(filepath.Join(redistest.Root(p.t), "node_modules", "axe-core", "axe.min.js"))
	if err != nil {
		p.t.Skip("needs Node and `npm ci`")
	}
	p.run("if (!window.axe) {" + string(axe) + "}")
	// The check itself can keep the page busy until a round is overdue, and figures are then dimmed on purpose.
	p.run(`{ const undimmed = new CSSStyleSheet(); undimmed.replaceSync(":is(.late, .stale) .content { opacity: 1 }");
		document.adoptedStyleSheets = [undimmed] }`)
	for range 2 {
		p.run(`document.querySelector("#theme").click();
			window.violations = undefined;
			void axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21aa", "wcag22aa"], preload: false }).then(({ violations }) => {
				window.violations = violations.flatMap(({ nodes }) => nodes.slice(0, 3).map((node) => node.target + ": " + node.failureSummary)) })`)
		p.await("window.violations !== undefined", "true")
		p.expectNow("window.violations", "")
	}
}

func TestEveryViewOfTheDemoIsFullAndFitsAPhone(t *testing.T) {
	// Few days, since the history is slow to simulate under the race detector.
	s, _ := sidecarSite(t, sidecar.Config{Demo: true, Aggregator: []aggregator.Option{
		aggregator.WithKeep(aggregator.Keep{Minutes: 30 * time.Minute, Hours: time.Hour, Days: 48 * time.Hour}),
	}})
	page := openTab(t, s.url)
	page.do(chromedp.EmulateViewport(360, 740))
	page.awaitText("#simulated", "Simulated data")
	page.awaitText("#online .figure", "[1-9][0-9]+")
	const fits = `document.documentElement.scrollWidth <= 360 && [...document.querySelectorAll(".figure")].every((figure) =>
		figure.getBoundingClientRect().width <= figure.parentElement.clientWidth)`
	const smallControls = `[...document.querySelectorAll("nav a, input, select, button:not(.plain), .choice > *")]
		.filter((control) => control.checkVisibility() && control.getBoundingClientRect().height < 43.5).map((control) => control.outerHTML)`
	for _, step := range []struct{ click, full string }{
		{"#to-now", "#online, #minutes, #days, #who, #busiest"}, {"#who .id", "#user-events, #seen, #streak, #calendar"},
		{"#to-trends", "#actives, #stickiness, #lifecycle, #frequency, #retention"}, {"#to-health", "#process, #namespace"},
	} {
		page.run(fmt.Sprintf("document.querySelector(%q).click()", step.click))
		page.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].every((card) => card.dataset.state === "ready")`, step.full), "true")
		page.await(fits, "true")
		page.expectNow(smallControls, "")
		page.expectReadable()
	}

	page.click("#to-user")
	page.await(`[...document.querySelectorAll(".month")].toSorted((a, b) => a.offsetTop - b.offsetTop || a.offsetLeft - b.offsetLeft)
		.findIndex((month) => month.checkVisibility() && month.querySelector(".active:not(:has(~ time:not(.unknown)))"))`, "0")

	page.run(`{ const real = Response.prototype.json;
		Response.prototype.json = async function () { return {...await real.call(this), count: 123456789} } }`)
	page.click("#to-now")
	page.awaitText("#online .figure", "123,456,789")
	page.expectNow(fits, "true")
	page.expectQuietConsole()
}
