package main

import (
	"io"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestLimitsReportsEveryPartOnItsOwnServer(t *testing.T) {
	t.Parallel()
	redistest.Real(t) // skips without a redis-server
	done := bench(t, tinyLimits, nil)
	saved := done.report(t, "limits")
	if len(saved.Tables) != 4 || len(saved.Targets) != 25 {
		t.Fatalf("want 4 tables and 25 targets:\n%s", done.stdout)
	}
	for _, target := range saved.Targets {
		// So little data may leave Redis's memory and its slow log as they were.
		mayBeZero := target.Unit == inSeconds || strings.Contains(target.What, "Redis grows") || target.Unit == inBytes && runtime.GOOS != "linux"
		if target.Measured == 0 && !mayBeZero {
			t.Errorf("%+v was not measured", target)
		}
	}
}

func TestLimitsLeavesAGivenServersSettingsAlone(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	if err := server.Client().Do(t.Context(), "ACL", "SETUSER", "guest", "on", ">pw", "~*", "+@all", "-config|set", "-slowlog").Err(); err != nil {
		t.Fatal(err)
	}
	done := bench(t, tinyLimits+" --parts erase", nil, "--redis", "redis://guest:pw@"+server.Addr)
	if saved := done.report(t, "limits"); len(saved.Targets) != 0 || len(saved.Tables[0].Rows) != 3 {
		t.Errorf("want the two steps of filling, the erase and no script times:\n%s", done.stdout)
	}
}

func TestWrongAnswerFailsEachPartOfLimits(t *testing.T) {
	t.Parallel()
	for _, part := range []limitsPart{queriesPart, crowdPart, linkPart, cpuPart, repeatPart, erasePart, syncPart, idlePart} {
		t.Run(string(part), func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			label, at := ":rollcall", timelineEnd
			if part == idlePart {
				label, at = ":idle", time.Now()
			}
			bench(t, tinyLimits+" --parts "+string(part), func(prefix string) {
				plant(t, server.Client(), prefix+label, at, aggregator.DefaultEvent, 900_000)
			}, "--redis", server.URL()).mustExit(t, exitFailure, "wrong answer")
		})
	}
}

func TestALaterSightingFailsTheDormantPart(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	dormant := (&archive{spread: 20000, days: make([]exactSet, 5)}).dormant() // as in tinyLimits
	bench(t, tinyLimits+" --parts dormant", func(prefix string) {
		plant(t, server.Client(), prefix+":rollcall", timelineEnd, aggregator.DefaultEvent, dormant)
	}, "--redis", server.URL()).mustExit(t, exitFailure, "wrong answer")
}

func TestCellsBetween(t *testing.T) {
	for _, c := range []struct {
		got   []int
		right bool
	}{{[]int{1, 5}, true}, {[]int{3, 5}, true}, {[]int{0, 5}, false}, {[]int{2, 6}, false}, {[]int{2}, false}, {[]int{2, 5, 0}, false}} {
		if err := checkCellsBetween(c.got, []int{1, 5}, []int{3, 5}); (err == nil) != c.right {
			t.Errorf("%v: %v", c.got, err)
		}
	}
}

func TestStrainOfOneScriptIsSeenBelowAnOldPeak(t *testing.T) {
	t.Parallel()
	redistest.Real(t)
	ctx := t.Context()
	r, err := openRig(ctx, "", t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.release() })
	// No sample can see this rise, since no other command runs during a script.
	spike := func(bytes int) error {
		return r.rdb.Eval(ctx, `redis.call('SETRANGE', KEYS[1], ARGV[1], 'x') redis.call('BITCOUNT', KEYS[1]) return redis.call('DEL', KEYS[1])`, []string{"spike"}, bytes).Err()
	}
	if err := spike(60e6); err != nil {
		t.Fatal(err)
	}
	var grown float64
	longest, err := r.longestScript(ctx, func() (err error) {
		grown, err = r.memoryGrowth(ctx, func() error { return spike(20e6) })
		return err
	})
	if err != nil || grown < 19e6 || grown > 45e6 || longest == 0 {
		t.Errorf("grew by %v with a script of %v s and error %v, want about 20 MB and a time", grown, longest, err)
	}
}

func TestExactRetention(t *testing.T) {
	days := make([]exactSet, 3)
	for i, users := range [][]uint32{{1, 2, 70}, {2, 3}, {3, 70, 200}} {
		days[i].addNumbers(users)
	}
	for kind, want := range map[cohortKind][][]int{activeCohorts: {{3, 1, 1}, {2, 1}, {3}}, newCohorts: {{3, 1, 1}, {1, 1}, {1}}} {
		if got := exactRetention(days, kind); !reflect.DeepEqual(got, want) {
			t.Errorf("%s cohorts = %v, want %v", kind, got, want)
		}
	}
}
