package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const tinyCompare = "compare --scale 0.002 --rounds 1"

func TestEveryRowIsMeasuredAndWrittenIntoTheManual(t *testing.T) {
	t.Parallel()
	manual := filepath.Join(t.TempDir(), "performance.md")
	testkit.Must(t, os.WriteFile(manual, []byte("before\n"+beginMarker+"stale\n"+endMarker+"after\n"), 0o600))
	server := redistest.Real(t)
	done := bench(t, tinyCompare, nil, "--redis", server.URL(), "--write", manual)
	done.mustExit(t, 0, "Measured with")

	written := string(testkit.Get(os.ReadFile(manual))(t))
	if want := "before\n" + beginMarker + "\n" + done.stdout + "\n" + endMarker + "after\n"; written != want {
		t.Errorf("the manual is\n%s\nwant\n%s", written, want)
	}
	for _, row := range comparisons(&testbed{}, 0.002) {
		_, section, _ := strings.Cut(written, "### "+row.workload.name+"\n")
		_, line, _ := strings.Cut(section, "| "+row.question+" | ")
		if line == "" || line[0] < '1' || line[0] > '9' {
			t.Errorf("%q has no figure", row.title())
		}
	}
	if left := server.Client().Keys(t.Context(), "*").Val(); len(left) > 0 {
		t.Errorf("the run left %q", left)
	}
}

func TestTheManualHasAPlaceForTheFigures(t *testing.T) {
	_, _, err := aroundFigures("../docs/performance.md")
	testkit.Must(t, err)
}

func TestAUserWhoWasNeverMarkedFailsTheComparison(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	inRollcall := func(at time.Time) func(*redis.Client, string) error {
		return func(rdb *redis.Client, prefix string) error { return plantInRollcall(ctx, rdb, prefix, at) }
	}
	for _, c := range []struct {
		rows, saying string
		plant        func(rdb *redis.Client, prefix string) error
	}{
		{"StatsD", "rollcall: wrong answer", inRollcall(time.Now())},
		{"UUIDs:.list.*5.min", "rollcall: wrong answer", inRollcall(historyEnd)},
		{"integer.*lifecycle.*flush", "rollcall: wrong answer", inRollcall(historyEnd)},
		{"Sparse.*count.of.120.*cold", "ZCOUNT: wrong answer", func(rdb *redis.Client, prefix string) error {
			return rdb.ZAdd(ctx, prefix+":sorted sets:active", redis.Z{Score: float64(historyEnd.Unix()), Member: intruder}).Err()
		}},
	} {
		t.Run(c.rows, func(t *testing.T) { wantFailureAfter(t, tinyCompare+" --rows "+c.rows, c.saying, c.plant) })
	}
}

func TestAnAnswerMayLagOnlyByItsMaximumAge(t *testing.T) {
	t.Parallel()
	h := &history{historyPlan: historyPlan{copies: 1, profiles: 3}, model: make(model, 3), clock: runningClock{time.Now()}}
	h.clock.start = h.clock.start.Add(-10 * time.Second)
	second := func(n int) time.Time { return historyEnd.Add(time.Duration(n) * time.Second) }
	for profile, at := range []time.Time{second(1), second(5), second(9)} {
		h.model.add([]uint32{uint32(profile)}, at)
		h.flushes = append(h.flushes, flushTimes{at, at.Add(time.Millisecond)})
	}
	for _, c := range []struct {
		question question
		got      answer
		isRight  bool
	}{
		{count(lastMinutes(5)), numbers(0), false},
		{count(lastMinutes(5)), numbers(1), true},
		{count(lastMinutes(5)), numbers(2), true},
		{count(lastMinutes(5)), numbers(3), false},
		{list(lastMinutes(5)), answer{ids: []string{"0"}}, true},
		{list(lastMinutes(5)), answer{ids: []string{"1"}}, false},
		{list(lastMinutes(5)), answer{ids: []string{"0", "0"}}, false},
		{list(lastMinutes(5)), answer{ids: []string{"0", "2"}}, false},
		{firstPage(1, lastMinutes(5)), answer{ids: []string{"1"}}, true},
		{firstPage(1, lastMinutes(5)), answer{ids: []string{"0", "1"}}, false},
	} {
		a := &asking{history: h, question: c.question, calls: []call{{}}}
		if err := a.check([]answer{c.got}, second(4), second(6)); (err == nil) != c.isRight {
			t.Errorf("%s, answered with %v: the check gives %v", c.question.text, c.got, err)
		}
	}
}

func TestAPeerCountsInItsBestFormAndRatiosAreTakenWithinRounds(t *testing.T) {
	row := comparison{peers: []contender{{name: "BITOP"}, {name: "ZCOUNT"}, {name: "BITOP"}}}
	ours := []float64{1, 4, 8}
	peers := [][]float64{{5, 20, 40}, {1, 1, 4}, {2, 8, 16}}
	want := []peerResult{{"BITOP", 8, 2}, {"ZCOUNT", 1, 0.5}}
	if got := summarize(row, ours, peers).peers; !slices.Equal(got, want) {
		t.Errorf("times: %v, want %v", got, want)
	}
	row.higherIsBetter = true
	want = []peerResult{{"BITOP", 20, 0.2}, {"ZCOUNT", 1, 2}}
	if got := summarize(row, ours, peers).peers; !slices.Equal(got, want) {
		t.Errorf("rates: %v, want %v", got, want)
	}
}

// The table's users are seldom active on more than half of the days, which leaves the high digits of a sum unused.
func TestBitopsCountEveryNumberOfDays(t *testing.T) {
	t.Parallel()
	const days = 30
	ctx := t.Context()
	rdb := redistest.Real(t).Client()
	// There are n users who are active on n days, each beginning on another day.
	pipe := rdb.Pipeline()
	var keys []string
	var want []int
	for n := 1; n <= days; n++ {
		keys = append(keys, fmt.Sprint("day", n-1))
		want = append(want, n)
		for first := range n {
			for day := range n {
				pipe.SetBit(ctx, fmt.Sprint("day", (7*first+day)%days), int64(n*days+first), 1)
			}
		}
	}
	testkit.Get(pipe.Exec(ctx))(t)

	for _, newOperators := range []bool{false, hasNewOperators(ctx, rdb, "absent")} {
		check := func(build func(*bitops), want ...int) {
			t.Helper()
			b := &bitops{newOperators: newOperators}
			build(b)
			testkit.Must(t, checkAnswer(testkit.Get(b.run(ctx, rdb))(t), numbers(want...), numbers(want...)))
		}
		check(func(b *bitops) { b.frequency(keys) }, want...)
		enough := 0
		for fewest := days; fewest >= 1; fewest-- {
			enough += fewest
			check(func(b *bitops) { b.atLeast(keys, fewest) }, enough)
		}
	}
}
