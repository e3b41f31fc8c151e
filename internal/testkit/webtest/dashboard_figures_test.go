package webtest

import (
	"encoding/csv"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/cli"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// onEachMount opens the page of one namespace in each way that it is served. The site reaches it through the API.
func onEachMount(t *testing.T, redis *redistest.Server, test func(t *testing.T, page *tab, s site)) {
	opts := []aggregator.Option{aggregator.WithZone(zoneAtNoon(t)), aggregator.WithKeep(aggregator.Keep{Days: 10_000 * 24 * time.Hour})}
	s, _ := sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redis.URL()}, Aggregator: opts})
	for name, url := range map[string]func(*testing.T) string{
		"in an app, with a password in the address": func(t *testing.T) string {
			return strings.Replace(startApp(t, appSetup{redis: redis.Client(), middleware: []gin.HandlerFunc{basicAuth}}).site.url, "://", "://admin:pw@", 1)
		},
		"behind nginx": func(t *testing.T) string {
			return remote(startNginx(t, fmt.Sprintf("location /stats/ { proxy_pass %s; }", s.url))) + "stats/"
		},
	} {
		t.Run(name, func(t *testing.T) {
			page := openTab(t, url(t))
			test(t, page, site{t: t, url: s.url})
			page.expectQuietConsole()
		})
	}
}

func TestDashboardAgreesWithTheAPIOverLiveMarks(t *testing.T) {
	onEachMount(t, redistest.Real(t), func(t *testing.T, page *tab, s site) {
		s.markDaysAgo("active", map[int]string{20: "1,2,3", 3: "2,4", 1: "5"})
		page.awaitText("#mau .figure, #days .readout, #feed .message", "[5-9] Peak .* Nobody has come or left.*")
		// From here on, any moment at which two cards disagree is noted.
		page.run(`window.contradictions = [];
			new MutationObserver(() => {
				const figures = [...document.querySelectorAll("#now-view [data-state=ready] .figure")].map((figure) => Number(figure.textContent));
				const bar = /last (\d+)/.exec(document.querySelector("#days[data-state=ready] .readout")?.textContent)?.[1];
				if (figures.length === 4 && (figures.some((figure, i) => figure < figures[i - 1]) || figures[1] != bar)) contradictions.push([figures, bar]);
			}).observe(document.body, {subtree: true, childList: true, characterData: true})`)
		var arrived []string
		for i := range 3 {
			arrived = append(arrived, fmt.Sprint(len(t.Name()), "-", i))
			s.mark(fmt.Sprintf(`[{"ids":[%q]},{"ids":[%[1]q],"event":"review"}]`, arrived[i]))
			page.awaitText("#feed li:first-child", `\d\d:\d\d:\d\d joined `+arrived[i])
		}
		// An erase between two questions of a round can leave the earlier count the higher until the next.
		page.awaitCells("#online .figure", get[aggregator.Count](s, "v1/active/count").Users)
		page.expectNow("JSON.stringify(contradictions)", `\[\]`)
		s.forget(arrived[0])
		page.awaitText("#feed li:first-child", ".* left "+arrived[0])

		today, online := time.Now().In(zoneOf(s)), get[aggregator.Listing](s, "v1/active")
		since := func(days int) int {
			return get[aggregator.Count](s, "v1/active/count?from="+today.AddDate(0, 0, 1-days).Format(time.DateOnly)).Users
		}
		page.awaitCells("#now-view .figure", online.Count, since(1), since(7), since(30))
		page.awaitCells("#who .id", anys(online.IDs)...)
		page.awaitCells("#busiest li", "active", online.Count, "review", get[aggregator.Count](s, "v1/active/count?event=review").Users)
		page.click("#days summary")
		page.awaitCells("#days td", counts(get[aggregator.Series](s, "v1/series"))...)
		page.click("#minutes summary")
		page.await(`[...document.querySelectorAll("#minutes td")].reduce((sum, cell) => sum + Number(cell.innerText), 0)`, fmt.Sprint(online.Count))

		page.click("#to-health")
		usage := get[api.ServerStatus](s, "v1/status")
		page.awaitText("#namespace dl", fmt.Sprintf("Names %d .* Events 1 .* Days kept %s .*", online.Count, usage.Keep.Days))
	})
}

func zoneOf(s site) *time.Location {
	zone, err := time.LoadLocation(get[api.ServerStatus](s, "v1/status").Zone)
	testkit.Must(s.t, err)
	return zone
}

func anys[T any](values []T) (cells []any) {
	for _, value := range values {
		cells = append(cells, value)
	}
	return cells
}

// counts returns those of some series, point by point.
func counts(series ...aggregator.Series) (cells []any) {
	for i := range series[0].Points {
		for _, line := range series {
			cells = append(cells, line.Points[i].Users)
		}
	}
	return cells
}

func (s site) command(args ...string) string {
	s.t.Helper()
	var stdout, stderr strings.Builder
	if cli.Run(s.t.Context(), append(args, "--server", s.url), &stdout, &stderr) != 0 {
		s.t.Fatal(stderr.String())
	}
	return stdout.String()
}

func TestDashboardAgreesWithTheAPIOverARealLog(t *testing.T) {
	path := redistest.SharedData(t, "movietweetings.csv")
	onEachMount(t, redistest.Real(t), func(t *testing.T, page *tab, s site) {
		if len(get[api.Events](s, "v1/events").Events) == 1 {
			s.command("import", path, "--id-column", "user_id", "--time-column", "timestamp", "--event", "rated")
		}
		days := get[api.Events](s, "v1/events?days=true").Days["rated"]
		last, err := time.Parse(time.DateOnly, days.Last)
		testkit.Must(t, err)
		to := last.AddDate(0, 0, 1).Format(time.DateOnly)
		window := "?event=rated&from=" + days.First + "&to=" + to

		page.awaitText("#elsewhere", "rated has marks during (Feb 28|Mar 1) – "+last.Format("Jan 2, 2006")+". Show those dates")
		page.click("#elsewhere a")
		page.click("#actives summary")
		daily, monthly := get[aggregator.Series](s, "v1/series"+window), get[aggregator.Series](s, "v1/series"+window+"&rolling=30")
		page.awaitCells("#actives td", counts(daily, get[aggregator.Series](s, "v1/series"+window+"&rolling=7"), monthly)...)
		page.awaitText("#elsewhere, #warnings", "")
		page.click("#stickiness summary")
		page.awaitCells("#stickiness tr:nth-child(100) td", fmt.Sprintf("%.0f%%", 100*float64(daily.Points[99].Users)/float64(monthly.Points[99].Users)))
		page.click("#actives tr:nth-child(100) td:last-child button")
		page.closeList(monthly.Points[99].Users)

		const wholeWeeks = "2013-09-02" // in any zone
		checkLifecycleAndFrequency(page, s, "?event=rated&step=week&from="+days.First+"&to="+wholeWeeks)
		checkRetention(page, s, days.First, wholeWeeks)
		checkUser(t, page, s, path)
	})
}

func checkLifecycleAndFrequency(page *tab, s site, query string) {
	var cells []any
	for _, p := range get[aggregator.Lifecycle](s, "v1/lifecycle"+query).Points {
		cells = append(cells, p.Returning, p.Resurrected, p.New, p.Dormant)
	}
	page.click("#lifecycle summary")
	page.awaitCells("#lifecycle td", cells...)
	for _, cell := range []int{2, 4, 7, 36, 37, 38, 39} { // in the first two weeks, which begin with the log, and in the tenth
		page.click(fmt.Sprintf("#lifecycle tr:nth-child(%d) td:nth-of-type(%d) button", cell/4+1, cell%4+1))
		page.closeList(cells[cell].(int))
	}

	users := get[aggregator.Frequency](s, "v1/frequency"+query).Users
	page.click("#frequency summary")
	page.awaitCells("#frequency td", anys(users)...)
	page.clickPlot("#frequency", 2.5/float64(len(users)), 0.98)
	page.closeList(users[2])
}

func checkRetention(page *tab, s site, from, to string) {
	// The mean leaves out the week that the log ends in, whether or not the dates do.
	const mean = "The mean is over Feb 25 – Sep 1, 2013. It weighs cohorts by size.*"
	page.awaitText("#retention .mean", mean)
	page.run(fmt.Sprintf(`location.hash += "&from=%s&to=2013-09-01"`, from))
	for _, c := range []struct{ click, cohort, returns string }{
		{"[name=step][value=week]", "active", "on"}, {"[name=cohort][value=new]", "new", "on"}, {"[name=returns][value=on_or_after]", "new", "on_or_after"},
	} {
		page.click(c.click)
		table := s.command("retention", "--event", "rated", "--from", from, "--to", to, "--step", "week", "--cohort", c.cohort, "--returns", c.returns)
		_, shares, _ := strings.Cut(table, "\nmean")
		page.awaitCells(".heatmap tfoot td", anys(strings.Fields(shares))...)
		page.awaitText("#retention .mean", mean)

		var cells []string
		cohorts := get[aggregator.Retention](s, fmt.Sprintf("v1/retention?event=rated&from=%s&to=%s&step=week&cohort=%s&returns=%s", from, to, c.cohort, c.returns)).Cohorts
		for _, cohort := range cohorts {
			for _, returned := range cohort.Returned {
				if returned > 0 {
					cells = append(cells, fmt.Sprint(returned, "of", cohort.Size))
				}
			}
		}
		page.await(`[...document.querySelectorAll(".heatmap .rate button")].map((cell) => cell.ariaLabel.replace(/.*:|users?|[, ]/g, "")).join(" ")`, strings.Join(cells, " "))
		page.click(".heatmap tbody tr:nth-child(3) td:nth-of-type(6) button")
		page.closeList(cohorts[2].Returned[4])
	}
}

// checkUser looks up the user with the most rows.
func checkUser(t *testing.T, page *tab, s site, path string) {
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	records, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	testkit.Must(t, err)
	rows, id := map[string]int{}, ""
	for _, record := range records {
		rows[record[0]]++
		if rows[record[0]] > rows[id] {
			id = record[0]
		}
	}
	activity := get[aggregator.Activity](s, "v1/activity?event=rated&id="+id)
	var dates []string
	for _, start := range activity.Active {
		dates = append(dates, start.Format(time.DateOnly))
	}
	last, err := time.Parse(time.DateOnly, dates[len(dates)-1])
	testkit.Must(t, err)
	page.click("#to-user")
	page.submit("#user", id)
	page.awaitCells("#user-facts .figure", last.Format("Jan 2, 2006"), "0 days", strconv.Itoa(activity.LongestStreak)+" days", strconv.Itoa(len(dates))+" days")
	page.await(`[...document.querySelectorAll("#calendar .active")].map((day) => day.dateTime).join(" ")`, strings.Join(dates, " "))
	page.click("#calendar .choice a:first-child")
	page.await(`[document.querySelectorAll("#calendar .month").length, document.querySelector("#calendar[data-state=ready] .active")]`, "12,")
}

func TestAStreakFromTheOldestKeptDayIsALowerBound(t *testing.T) {
	keep := aggregator.Keep{Hours: 24 * time.Hour, Days: 3 * 24 * time.Hour}
	s := siteAtNoon(t, aggregator.WithKeep(keep))
	s.markDaysAgo("active", map[int]string{3: "1,2", 2: "1,2", 1: "1,3", 0: "1,2,3"})
	page := openTab(t, s.url+"#view=user")
	for id, streaks := range map[string]string{"1": "At least 4 days At least 4 days", "2": "1 day At least 2 days", "3": "2 days 2 days"} {
		page.submit("#user", id)
		page.awaitText(":is(#streak, #longest) .figure", streaks)
	}
	page.expectQuietConsole()
}
