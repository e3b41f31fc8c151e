package httpapi_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/api"
)

func scrapeEverything(t *testing.T) string {
	s := newService(t)
	s.take("curves", "")
	return s.getWithStatsD("/metrics", api.StatsDCounts{Refused: map[string]uint64{"sampled": 0}, Dropped: new(uint64)})
}

func TestTheDocsNameEveryMetricAndNoOther(t *testing.T) {
	page, err := os.ReadFile("../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]bool{}
	for _, match := range regexp.MustCompile(`rollcall_([a-z_]+?)(_sum|_count|_bucket)?\b`).FindAllStringSubmatch(string(page), -1) {
		documented[match[1]] = true
	}
	exported := map[string]bool{}
	for _, match := range regexp.MustCompile(`# TYPE rollcall_(\w+)`).FindAllStringSubmatch(scrapeEverything(t), -1) {
		name := match[1]
		exported[name] = true
		if !documented[name] {
			t.Errorf("%s is not documented", name)
		}
	}
	for name := range documented {
		if !exported[name] {
			t.Errorf("%s is documented but does not exist", name)
		}
	}
}

func TestEachLossOfStatsDMarksHasAnAlertRule(t *testing.T) {
	page, err := os.ReadFile("../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	// Without a label, a rule covers every cause.
	for _, metric := range []string{"rollcall_statsd_refused_total", "rollcall_statsd_dropped_datagrams_total"} {
		if !strings.Contains(string(page), "expr: increase("+metric+"[") {
			t.Errorf("no rule watches all of %s", metric)
		}
	}
}

func TestEachAlertRuleNamesSeriesThatExist(t *testing.T) {
	page, err := os.ReadFile("../docs/monitoring.md")
	if err != nil {
		t.Fatal(err)
	}
	scraped := scrapeEverything(t)

	rules := regexp.MustCompile(`- alert: (\w+)\n +expr: (.+)`).FindAllStringSubmatch(string(page), -1)
	if all := strings.Count(string(page), "alert:"); len(rules) != all || all == 0 {
		t.Fatalf("%d of %d rules have an expression", len(rules), all)
	}
	selector := regexp.MustCompile(`(\w+_\w+)\b(\(|\{(\w+)=~?"(.*?)"\})?`)
	for _, rule := range rules {
		var series []string
		for _, match := range selector.FindAllStringSubmatch(rule[2], -1) {
			switch name, label, values := match[1], match[3], match[4]; {
			case match[2] == "(": // a function
			case label == "":
				series = append(series, name+"[ {]")
			default:
				for value := range strings.SplitSeq(values, "|") {
					series = append(series, fmt.Sprintf(`%s\{%s=%q`, name, label, value))
				}
			}
		}
		if len(series) == 0 {
			t.Errorf("%s names no metric", rule[1])
		}
		for _, start := range series {
			if !regexp.MustCompile("(?m)^" + start).MatchString(scraped) {
				t.Errorf("%s needs the series %s, which a scrape lacks", rule[1], start)
			}
		}
	}
}
