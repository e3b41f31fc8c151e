package webtest

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

func TestDashboardShowsEventNamesAsText(t *testing.T) {
	const awkward = `a  b+c&view=user#50%"日本語`
	const injected = `document.querySelectorAll("[onerror]").length`
	s := siteAtNoon(t)
	s.markDaysAgo(markup, map[int]string{0: "1,2,3", 1: "1"})
	s.markDaysAgo(awkward, map[int]string{0: "4,5"})
	s.markDaysAgo("a b", map[int]string{0: "6,7"}) // no two choices in a row have one figure, or a wait could end at the old one
	page := openTab(t, s.url)
	awaitEvent := func(event string, online int) {
		t.Helper()
		page.await(fmt.Sprintf(`[document.querySelector("#event").value === %q, document.querySelector("#online .figure").innerText]`, event), fmt.Sprint("true,", online))
	}
	// Unlike awaitText, this tells two spaces from one.
	awaitShown := func(selector, text string) {
		t.Helper()
		page.await(fmt.Sprintf(`document.querySelector(%q)?.innerText === %q`, selector, text), "true")
	}

	awaitShown("#elsewhere code", "*") // the last thing to move the cards
	awaitShown("#busiest li:nth-child(2) a", awkward)
	page.click("#busiest li:nth-child(2) a")
	awaitEvent(awkward, 2)
	page.typeInto("#event", "a *")
	page.awaitText("#picker p", "This pattern stands for 2 events.")
	awaitShown("#event-options li:nth-child(2)", awkward)
	page.do(chromedp.KeyEvent(kb.Enter))
	awaitEvent("a *", 4)

	page.typeInto("#event", "<img")
	awaitShown("#event-options li", markup)
	page.click("#event-options li")
	awaitEvent(markup, 3)
	page.click("#online .figure")
	page.awaitCells("#people .id", 1, 2, 3)
	awaitShown("#people .conditions code", markup)
	page.expectNow(injected, "0")
	page.closeList(3)

	page.click("#to-trends")
	page.submit("#return-event", "a  b")
	page.await(fmt.Sprintf(`new URLSearchParams(location.hash.slice(1)).get("return_event") === %q`, awkward), "true")
	page.click("#to-user")
	page.submit("#user", "4")
	page.awaitText("#lookup output", "4 has no record in what is kept of "+regexp.QuoteMeta(markup)+", .*")
	page.expectNow(injected, "0")
	page.expectQuietConsole()
}
