package main

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// report returns what the tuner has saved, and fails the test unless it succeeded.
func (f finished) report(t *testing.T) report {
	t.Helper()
	f.mustExit(t, 0, "== marks")
	var saved report
	if err := json.Unmarshal(f.file(t, "marks.json"), &saved); err != nil {
		t.Fatal(err)
	}
	return saved
}

func TestDefaultRunSweepsOnItsOwnServer(t *testing.T) {
	t.Parallel()
	redistest.Real(t) // skips without a redis-server
	done := bench(t, tinyTuner, nil)

	var names []string
	for _, row := range done.report(t).Tables[0].Rows {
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
	done := bench(t, tinyTuner+" --id-column who --time-column when --rate 1000", nil, "--replay", log, "--redis", redistest.Real(t).URL())
	done.mustExit(t, 0, "a log of 3 rows")
	if rows := done.report(t).Tables[0].Rows; len(rows) != 4 || !strings.Contains(done.stdout, "SETBIT peers are left out") {
		t.Errorf("want the sweep, ZADD, PFADD and a note:\n%s", done.stdout)
	}
}

func TestAUserWhoWasNeverMarkedFailsTheTuner(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for name, plant := range map[string]func(rdb *redis.Client, prefix string) error{
		"rollcall": func(rdb *redis.Client, prefix string) error { return plantInRollcall(ctx, rdb, prefix, time.Now()) },
		"bitmap": func(rdb *redis.Client, prefix string) error {
			return rdb.SetBit(ctx, minuteKey(prefix+":setbit-calls", time.Now()), intruder, 1).Err()
		},
		"sorted set": func(rdb *redis.Client, prefix string) error {
			return rdb.ZAdd(ctx, prefix+":zadd:last-seen", redis.Z{Score: 1, Member: intruder}).Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			wantFailureAfter(t, tinyTuner, fmt.Sprintf("wrong answer: user %d was never marked", intruder), plant)
		})
	}
}

func TestGivenServerKeepsItsOtherKeysAndItsPassword(t *testing.T) {
	t.Parallel()
	const password = "s3cret-pw"
	ctx := t.Context()
	server := redistest.Real(t)
	server.Breaks(redistest.KnownKeys) // by a key that stands for the operator's own
	rdb := server.Client()
	if err := rdb.Do(ctx, "ACL", "SETUSER", "operator", "on", ">"+password, "~*", "+@all", "-flushall", "-flushdb", "-config|set").Err(); err != nil {
		t.Fatal(err)
	}
	others := map[string]string{"rollcall:{meta}:theirs": "1", "rollcall-bench-OTHER:rollcall:x": "2"}
	done := bench(t, tinyTuner, func(prefix string) {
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
		refused := bench(t, tinyTuner, nil, args...)
		if refused.code == 0 {
			t.Errorf("%q was accepted", args)
		}
		printed += refused.stderr
	}
	if strings.Contains(printed, password) {
		t.Errorf("the password is in the output:\n%s", printed)
	}
}

func TestBadFlagsNameTheValue(t *testing.T) {
	for commandLine, want := range map[string]string{
		"--processes 0":                      "--processes is 0",
		"--users 11 --spread 10":             "--users needs 11 distinct IDs, but --spread is 10",
		"--spread 4000000000":                "--spread is 4000000000",
		"--skew=-1":                          "--skew is -1",
		"--rate=-5":                          "--rate is -5",
		"--flush 1s,0s":                      "--flush is 0s",
		"--replay log.csv":                   "needs --id-column and --time-column",
		"compare --scale 0":                  "--scale is 0",
		"compare --rows Gin --write main.go": "cannot go with --rows",
		"compare --write main.go":            "has no place for the figures",
	} {
		bench(t, commandLine, nil).mustExit(t, exitUsage, want)
	}
}
