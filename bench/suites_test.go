package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestEachSuiteReportsItsTargets(t *testing.T) {
	t.Parallel()
	for commandLine, targets := range map[string]int{tinyHTTP: 5, tinyStatsD: 2, tinyCPU: 6, tinyCounts: 16, tinyScale: 13, tinyNames: 5, tinyHistory: 26, tinyEvents: 4, tinyFleet: 2, tinySizing: 4, tinyPresence: 17, tinyOperating: 7} {
		name := strings.Fields(commandLine)[0]
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "http" || name == "statsd" {
				needWrk(t)
			}
			done := bench(t, commandLine, nil, "--redis", redistest.Real(t).URL())
			saved := done.report(t, name)
			if len(saved.Targets) != targets {
				t.Errorf("%d targets, want %d", len(saved.Targets), targets)
			}
			for _, target := range saved.Targets {
				rightlyZero := target.Target == "at most 0" && target.Met
				if (target.Measured == 0 && !rightlyZero) || !strings.Contains(done.stdout, target.What) {
					t.Errorf("%+v was not measured or not printed:\n%s", target, done.stdout)
				}
			}
		})
	}
}

func TestDefaultRunSweepsOnItsOwnServer(t *testing.T) {
	t.Parallel()
	redistest.Real(t) // skips without a redis-server
	done := bench(t, strings.TrimPrefix(tinyMarks, "marks"), nil)

	var names []string
	for _, row := range done.report(t, "marks").Tables[0].Rows {
		names = append(names, row.Name)
		if row.Figures["marks/s"] <= 0 || (row.Figures["seen after, p50"] > 0) == (row.Name == "PFADD") {
			t.Errorf("%s: want a rate, and a freshness from all but PFADD, got %v", row.Name, row.Figures)
		}
	}
	if len(names) != 7 || names[0] != "rollcall, flush 10ms" || names[1] != "rollcall, flush 20ms" {
		t.Errorf("rows = %q, want the sweep in order and five peers", names)
	}
	var chart struct {
		Points []struct{} `xml:"circle"`
	}
	if err := xml.Unmarshal(done.file(t, "marks.svg"), &chart); err != nil || len(chart.Points) != 2 {
		t.Errorf("the chart has %d points and error %v, want 2 points", len(chart.Points), err)
	}
}

func TestReplayOfNamesLeavesOutTheBitmapPeers(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log.csv")
	if err := os.WriteFile(log, []byte("who,when\nada,1700000060\n7,1700000000\nada,1700000120\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	done := bench(t, tinyMarks+" --id-column who --time-column when --rate 1000", nil, "--replay", log, "--redis", redistest.Real(t).URL())
	done.mustExit(t, 0, "a log of 3 rows")
	if rows := done.report(t, "marks").Tables[0].Rows; len(rows) != 4 || !strings.Contains(done.stdout, "SETBIT peers are left out") {
		t.Errorf("want the sweep, ZADD, PFADD and a note:\n%s", done.stdout)
	}
}

func TestWrongAnswerFailsTheRun(t *testing.T) {
	t.Parallel()
	const intruder = 900_000 // outside every tiny spread
	inEvent := func(event string, at time.Time) func(*testing.T, *redis.Client, string) error {
		return func(t *testing.T, rdb *redis.Client, prefix string) error {
			plant(t, rdb, prefix+":rollcall", at, event, intruder)
			return nil
		}
	}
	inRollcall := func(at time.Time) func(*testing.T, *redis.Client, string) error {
		return inEvent(aggregator.DefaultEvent, at)
	}
	for name, c := range map[string]struct {
		commandLine string
		plant       func(t *testing.T, rdb *redis.Client, prefix string) error
	}{
		"marks":              {tinyMarks, inRollcall(time.Now())},
		"cpu":                {tinyCPU, inRollcall(time.Now())},
		"counts":             {tinyCounts, inRollcall(timelineEnd.Add(-time.Hour))},
		"names":              {tinyNames, inRollcall(lastMinutes(longWindow, timelineEnd)[0])},
		"history":            {tinyHistory, inRollcall(monthStart)},
		"http":               {tinyHTTP, inRollcall(time.Now())},
		"statsd":             {tinyStatsD, inRollcall(time.Now())},
		"scale":              {tinyScale, inRollcall(timelineEnd)},
		"fleet":              {tinyFleet, inRollcall(time.Now())},
		"sizing":             {tinySizing, inRollcall(timelineEnd)},
		"events, cpu":        {tinyEvents + " --parts cpu", inEvent(eventName(1), time.Now())},
		"events, memory":     {tinyEvents + " --parts memory", inEvent(eventName(1), lastMidnight)},
		"events, erase":      {tinyEvents + " --parts erase", inEvent(eventName(1), timelineEnd)},
		"events, full erase": {tinyEvents + " --parts full-erase", inEvent(eventName(0), timelineEnd.AddDate(0, 0, -1))},
		"presence, has":      {tinyPresence + " --parts has", inRollcall(time.Now())},
		"presence, crowd":    {tinyPresence + " --parts crowd", inRollcall(time.Now())},
		"presence, joined":   {tinyPresence + " --parts joined", inRollcall(time.Now())},
		"presence, streams":  {tinyPresence + " --parts streams", inRollcall(time.Now())},
		"operating, export":  {tinyOperating + " --parts export", inEvent(eventName(2), time.Now())},
		"operating, backup":  {tinyOperating + " --parts backup", inEvent(eventName(2), time.Now())},
		"operating, changes": {tinyOperating + " --parts changes", inEvent(eventName(2), time.Now())},
		"events, peer": {tinyEvents + " --parts cpu", func(t *testing.T, rdb *redis.Client, prefix string) error {
			return rdb.ZAdd(t.Context(), prefix+":zadd:"+eventName(1), redis.Z{Score: 1, Member: intruder}).Err()
		}},
		"bitmap peer": {tinyCPU, func(t *testing.T, rdb *redis.Client, prefix string) error {
			return setBits(t.Context(), rdb, minuteKey(prefix+":setbit-calls", time.Now()), intruder)
		}},
		"sorted set peer": {tinyMarks, func(t *testing.T, rdb *redis.Client, prefix string) error {
			return rdb.ZAdd(t.Context(), prefix+":zadd:last-seen", redis.Z{Score: 1, Member: intruder}).Err()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if name == "http" || name == "statsd" {
				needWrk(t)
			}
			server := redistest.Real(t)
			rdb := server.Client()
			done := bench(t, c.commandLine, func(prefix string) {
				if err := c.plant(t, rdb, prefix); err != nil {
					t.Error(err)
				}
			}, "--redis", server.URL())
			done.mustExit(t, exitFailure, fmt.Sprintf("wrong answer: user %d was never marked", intruder))
			if left, err := rdb.Keys(t.Context(), "*").Result(); err != nil || len(left) > 0 {
				t.Errorf("the failed run left %q, error %v", left, err)
			}
		})
	}
}

func TestWrongSortedSetFailsTheCounts(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	bench(t, tinyCounts, func(prefix string) {
		if err := lastSeenSet(prefix+":last-seen").add(t.Context(), server.Client(), timelineEnd, []uint32{900_000}); err != nil {
			t.Error(err)
		}
	}, "--redis", server.URL()).mustExit(t, exitFailure, "ZCOUNT: wrong answer")
}

func TestWrongCountOfAnEventFailsPresence(t *testing.T) {
	t.Parallel()
	for part, at := range map[string]time.Time{"counts": timelineEnd, "watchers": time.Now()} {
		server := redistest.Real(t)
		bench(t, tinyPresence+" --parts "+part, func(prefix string) {
			plant(t, server.Client(), prefix+":rollcall", at, eventName(1), 900_000)
		}, "--redis", server.URL()).mustExit(t, exitFailure, "wrong answer: counted")
	}
}

func TestGivenServerKeepsItsOtherKeysAndItsPassword(t *testing.T) {
	t.Parallel()
	const password = "s3cret-pw"
	ctx, server := t.Context(), redistest.Real(t)
	rdb := server.Client()
	if err := rdb.Do(ctx, "ACL", "SETUSER", "operator", "on", ">"+password, "~*", "+@all", "-flushall", "-flushdb", "-config|set").Err(); err != nil {
		t.Fatal(err)
	}
	others := map[string]string{"rollcall:{meta}:theirs": "1", "rollcall-bench-OTHER:rollcall:x": "2"}
	done := bench(t, tinyMarks, func(prefix string) {
		others[prefix+"-neighbour"] = "3"
		if err := rdb.MSet(ctx, others).Err(); err != nil {
			t.Error(err)
		}
	}, "--redis", "redis://operator:"+password+"@"+server.Addr)
	done.mustExit(t, 0, "other clients")

	left := map[string]string{}
	for _, key := range rdb.Keys(ctx, "*").Val() {
		left[key] = rdb.Get(ctx, key).Val()
	}
	if !maps.Equal(left, others) {
		t.Errorf("keys after the run = %v, want %v", left, others)
	}

	printed := done.stdout + done.stderr + string(done.file(t, "marks.json"))
	for _, args := range [][]string{
		{"--redis", "redis://nobody:" + password + "@" + server.Addr},
		{"--redis", "redis://:" + password + "%zz@" + server.Addr},
		{"redis://:" + password + "@" + server.Addr},
	} {
		refused := bench(t, tinyMarks, nil, args...)
		if refused.code == 0 {
			t.Errorf("%q was accepted", args)
		}
		printed += refused.stderr
	}
	if strings.Contains(printed, password) {
		t.Errorf("the password is in the output:\n%s", printed)
	}
}

func TestSkippedTimeExpiresMinutesAndHoursButNotDays(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	r, err := openRig(ctx, redistest.Real(t).URL(), t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.release() })
	err = r.onTimeline(ctx, lastMidnight, func(line *timeline) error {
		if _, err := (SmallEvents{Count: 2, Users: 24, Spread: 20000}).closedDayMemory(ctx, line, 0, new(report)); err != nil {
			return err
		}
		finer, finerErr := r.keys(ctx, line.namespace+":*:[mh]2026*")
		days, err := r.keys(ctx, line.namespace+":*:d2026*")
		if len(finer) > 0 || len(days) == 0 {
			t.Errorf("minutes and hours %q, days %q: want days alone", finer, days)
		}
		return errors.Join(finerErr, err)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestBadFlagsNameTheValue(t *testing.T) {
	for commandLine, want := range map[string]string{
		"--processes 0":          "--processes is 0",
		"--users 11 --spread 10": "--users needs 11 distinct IDs, but --spread is 10",
		"--spread 4000000000":    "--spread is 4000000000",
		"--skew=-1":              "--skew is -1",
		"--rate=-5":              "--rate is -5",
		"--flush 1s,0s":          "--flush is 0s",
		"--replay log.csv":       "needs --id-column and --time-column",
		"http --duration 1500ms": "whole seconds",
		"limits --days 401":      "--days is 401",
		"history --days 57":      "use 58 to 400",
		"limits --parts speed":   `"speed"`,
		"events --events 10001":  "--events is 10001",
		"presence --events 5":    "--listeners is 1000 but --events is 5",
		"presence --duration 5m": "use at most 3m0s",
		"operating --users 50":   "--erased is 1000 but --users is 50",
		"all --cpu-users 0":      "cpu: --users is 0",
	} {
		bench(t, commandLine, nil).mustExit(t, exitUsage, want)
	}
}

func TestMissingWrkIsExplained(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	bench(t, "http", nil).mustExit(t, exitUsage, "wrk is not on PATH: install it")
}

func TestAllRunsEverySuite(t *testing.T) {
	var line commandLine
	parser := kong.Must(&line)
	parsed, err := parser.Parse([]string{"all"})
	if err != nil {
		t.Fatal(err)
	}
	var commands, chosen []string
	for _, command := range parser.Model.Children {
		commands = append(commands, command.Name)
	}
	for _, s := range line.chosen(parsed.Selected()) {
		chosen = append(chosen, s.name())
	}
	if !slices.Equal(append(chosen, "all"), commands) {
		t.Errorf("all runs %q, but the commands are %q", chosen, commands)
	}
}
