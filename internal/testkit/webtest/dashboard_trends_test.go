package webtest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestTrendsSplitAPatternByEvent(t *testing.T) {
	s := siteWithOldDays(t)
	s.markDates("plan:pro", map[string]string{"2024-01-01": "1,2,3", "2024-01-02": "1,2", "2024-01-03": "1,4"})
	s.markDates("plan:<b>", map[string]string{"2024-01-02": "1,5"})
	s.markDates("plan:old", map[string]string{"2023-06-01": "6"})
	s.markDates("constructor", map[string]string{"2024-01-02": "7"})
	const dates = "&from=2024-01-01&to=2024-01-03"
	page := openTab(t, s.url+"#view=trends&event=plan:*"+dates)

	// The steps of plan:pro add up to 7, but it has 4 users.
	page.awaitText(".ranking tr", "Event Distinct users Best day Jan 3 plan:pro 4 3 2 plan:<b> 2 2 0 plan:old 0 0 0")
	page.awaitText("#breakdown :is(h2, .legend)", "By event users by day, for the largest 2 of 3 plan:pro plan:<b>")
	page.click("#breakdown summary")
	page.awaitCells("#breakdown figure td", 3, 0, 2, 2, 2, 0)
	page.expectList(".ranking td:nth-of-type(1) button", 1, 2, 3, 4)
	page.expectList(".ranking td:nth-of-type(2) button", 1, 2, 3)
	page.expectList(".ranking td:nth-of-type(3) button", 1, 4)
	page.expectList("#breakdown figure tr:nth-child(2) td:last-child button", 1, 5)
	page.clickPlot("#breakdown", 0.02, 0.1)
	page.awaitCells("#people .id", 1, 2, 3)
	page.closeList(3)

	page.showTrends("event=*" + dates)
	page.awaitText(".ranking tbody tr:nth-child(3)", "constructor 1 1 0")
	page.click(".ranking a")
	page.awaitText("#breakdown, #actives .readout", "Jan 3, 2024: DAU 2 · WAU 4 · MAU 4")
	page.expectNow(`document.querySelector("#event").value`, "plan:pro")

	page.showTrends("event=plan:*&step=week" + dates)
	page.awaitText(".ranking tbody tr:first-child, #breakdown .note", "plan:pro 4 4 4 .* of Jan 1 – Jan 7, 2024. .*")
	page.do(chromedp.EmulateViewport(360, 740))
	page.await("document.documentElement.scrollWidth", "360")
	page.expectQuietConsole()
	page.expectReadable()
}

func TestTrendsTabulateThousandsOfEventsAndSayWhenThereAreTooMany(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{
		Redis:      sidecar.RedisConfig{URL: redistest.Real(t).URL()},
		Aggregator: []aggregator.Option{aggregator.WithZone(zoneAtNoon(t))},
	})
	marks := []string{`{"event":"course:2999","ids":[2,3]}`}
	for i := range 3000 {
		marks = append(marks, fmt.Sprintf(`{"event":"course:%04d","ids":[1]}`, i))
	}
	s.mark("[" + strings.Join(marks, ",") + "]")
	s.markDaysAgo("course:0007", map[int]string{360: "4"})
	page := openTab(t, s.url+"#view=trends&event=course:*&range=365&step=day")
	page.awaitText("#breakdown .message", "This pattern has too many events .* Choose a longer step, fewer dates or a narrower pattern.")
	page.awaitText("#outage, #actives .readout", `.*: DAU 3 · WAU 3 · MAU 3 \(partial\)`)

	page.click("[name=step][value=month]")
	page.awaitText("#breakdown .place, .ranking tbody tr:nth-child(-n+2)", "1–10 of 3,000 course:2999 3 3 3 course:0007 2 1 1")
	page.awaitText("#breakdown .legend", "course:2999 course:0007 course:0000 course:0001 course:0002")

	// After the field and the two buttons, the table is one stop.
	const focused = "document.activeElement.innerText"
	page.do(chromedp.Focus(chromedp.CSS("#breakdown .next")), chromedp.KeyEvent(kb.Enter+kb.Tab+kb.ArrowDown))
	page.await(focused, "course:0010")
	page.do(chromedp.KeyEvent(kb.PageDown))
	page.await(focused, "course:0020")
	page.do(chromedp.KeyEvent(kb.End))
	page.awaitText("#breakdown .place", "2,991–3,000 of 3,000")
	page.do(chromedp.KeyEvent(kb.Home + kb.ArrowRight + kb.Enter))
	page.awaitCells("#people .id", 1, 4)
	page.closeList(2)

	page.typeInto("#breakdown input", "E:1234")
	page.awaitText("#breakdown .place, .ranking tbody", "1–1 of 1 course:1234 1 1 1")
	page.typeInto("#breakdown input", "lesson")
	page.awaitText("#breakdown .place, .ranking tbody", "No event matches.")
}

func TestTrendsAndTheirListsFollowTheFilters(t *testing.T) {
	s := siteWithOldDays(t)
	s.markDates("app:web", map[string]string{"2024-01-01": "1,2,3,4", "2024-01-02": "1,3,4,5", "2024-01-03": "1,2,3,4"})
	s.markDates("paid", map[string]string{"2023-01-01": "1,2,3,5"})
	s.markDates("staff", map[string]string{"2025-01-01": "3"})
	// That leaves 1 and 2, then 1 and 5, then 1 and 2.
	page := openTab(t, s.url+"#view=trends&event=app:*&range=data&only=paid&except=staff")
	for _, card := range []struct {
		name, table string
		lastList    []any
	}{
		{"#actives", "2 2 2 2 3 3 2 3 3", []any{1, 2, 5}},
		{"#stickiness", "100% 67% 67%", nil},
		{"#breakdown figure", "2 2 2", []any{1, 2}},
		{"#lifecycle", "0 0 2 0 1 0 1 1 1 1 0 1", []any{5}},
		{"#frequency", "1 1 1", []any{1}},
	} {
		page.click(card.name + " summary")
		page.awaitText(card.name+" td", card.table)
		if card.lastList != nil {
			page.expectList(card.name+" tr:last-child td:last-child button", card.lastList...)
		}
	}
	page.awaitText(".ranking tbody", "app:web 3 2 2")
	page.expectList(".ranking button", 1, 2, 5)
	page.awaitCohorts("Jan 1 2 100% 50% 100%", "Jan 2 2 100% 50%", "Jan 3 2 100%", "Mean 100% 50% 100%")
	page.expectList(".heatmap .rate:nth-of-type(3) button", 1)

	page.showTrends("event=app:*&range=data&only=staff&except=paid")
	const nobody = "Nobody during Jan 1 – Jan 3, 2024."
	page.awaitText("#trends-view .message", "There is no share without users. "+nobody+" "+nobody+" No cohort has any users.")
	page.awaitText(":is(#actives, #lifecycle) td", "0( 0){20}")
	page.expectQuietConsole()
}

func TestMarksForADateAheadLeaveTheRangeAlone(t *testing.T) {
	s := siteAtNoon(t)
	date := func(days int) string { return time.Now().In(zoneOf(s)).AddDate(0, 0, days).Format(time.DateOnly) }
	s.mark(fmt.Sprintf(`[{"event":"day:a","ids":[1,2],"on":%q}, {"event":"day:a","ids":[1],"on":%q},
		{"event":"day:a","ids":[3],"on":%q}, {"event":"day:b","ids":[4],"on":%[3]q}]`, date(-1), date(0), date(1)))
	page := openTab(t, s.url+"#view=trends&event=day:*&range=data")
	page.awaitText(".heatmap td, .heatmap tfoot th", `2 100% 50%\* 1 100%\* Mean 100%`)
	page.expectNow(`[document.querySelector("#from").value, document.querySelector("#to").value]`, date(-1)+","+date(0))
	page.awaitText(".ranking tbody, #elsewhere", "day:a 2 2 1 day:b 0 0 0")

	// A running week has all its dates, in a figure as in its list.
	page.click("[name=step][value=week]")
	points := get[aggregator.Breakdown](s, "v1/series?event=day:*&by=event&step=week&period=today").Points
	page.awaitText("#breakdown small", "users by week.*")
	page.awaitCells(".ranking tbody tr:first-child td:last-child", points[0].Counts["day:a"])
	page.click(".ranking td:last-child button")
	page.closeList(points[0].Counts["day:a"])

	page.showTrends("event=day:b&range=data")
	page.awaitText("#actives .message, #elsewhere", "The first marks are for .*, which has not begun yet.")
	page.expectQuietConsole()
}

func TestAxisLabelsAreApartAndCarryTheYear(t *testing.T) {
	s := siteWithOldDays(t)
	s.markDates("plan:pro", map[string]string{"2010-03-05": "1", "2023-12-20": "1", "2024-01-10": "1"})
	page := openTab(t, s.url+"#view=health")
	// Each canvas notes the labels of its last drawing. Those under a plot are the centred ones.
	page.run(`{ const { clearRect, fillText } = CanvasRenderingContext2D.prototype;
		CanvasRenderingContext2D.prototype.clearRect = function (...area) { this.canvas.labels = []; clearRect.apply(this, area) };
		CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
			const half = this.measureText(text).width / 2;
			if (this.textAlign === "center") this.canvas.labels.push({ text, left: x - half, right: x + half });
			fillText.call(this, text, x, y) } }`)
	const faults = `["actives", "stickiness", "breakdown", "lifecycle", "frequency"].flatMap((card) => {
		const canvas = document.querySelector("#" + card + "[data-state=ready] canvas");
		if (!canvas?.labels || canvas.clientWidth !== canvas.closest(".plot").clientWidth) return card + " is not drawn";
		const { labels, width } = canvas;
		const isGood = ({ text, left, right }, i) =>
			left >= (i ? labels[i - 1].right + 8 : 0) && right <= width && (card === "frequency" || /20\d\d/.test(text));
		return labels.length >= 2 && labels.every(isGood) ? [] : card + JSON.stringify(labels) })`
	for _, choices := range []string{"range=data&step=month", "range=data&step=week", "from=2023-12-01&to=2024-01-10&step=day"} {
		page.showTrends("event=plan:*&" + choices)
		_, step, _ := strings.Cut(choices, "step=")
		page.awaitText("#breakdown small", "users by "+step)
		for _, width := range []int64{360, 1280} {
			page.do(chromedp.EmulateViewport(width, 740))
			page.await(faults, "")
		}
	}
	page.expectQuietConsole()
}
