package aggregator_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redistest"
)

var update = flag.Bool("update", false, "rewrite golden files")

// A change here makes stored keys unreadable: it needs a new format and a migration.
func TestFormat1IsPinned(t *testing.T) {
	const golden = "testdata/format1.golden"
	rdb := redistest.Real(t).Client()
	_, clock := clockAt(t, "2026-01-02T20:04:05Z")
	agg := start(t, rdb, format1, clock, zone(t, "Asia/Kathmandu"))
	must(t, agg.MarkBatchSync(ctx,
		aggregator.Marks{IDs: []string{"0", "9", "16000000", "ann"}},
		aggregator.Marks{Event: "course:7", At: at(t, "2026-01-01T03:04:00Z"), IDs: []string{"5"}}))

	var dump strings.Builder
	for _, key := range redisKeys(t, rdb, "*") {
		ttl := "no TTL"
		if left := rdb.TTL(ctx, key).Val(); left > 0 {
			ttl = left.Round(time.Minute).String()
		}
		fmt.Fprintf(&dump, "%s (%s)\n%s", key, ttl, describe(t, rdb, key))
	}
	text := dump.String()
	for pattern, stable := range map[string]string{
		`receipt:\w+`:                      "receipt:PROCESS",
		`(epoch|written|lane:\w+) = "\S+"`: "$1 = TOKEN",
		`tag = "\w+"`:                      "tag = TAG",
		`\\t\w{10}\\n`:                     `\tTAG\n`,
	} {
		text = regexp.MustCompile(pattern).ReplaceAllString(text, stable)
	}
	if *update {
		must(t, os.WriteFile(golden, []byte(text), 0o600))
	}
	if want := string(got(os.ReadFile(golden))(t)); text != want {
		t.Errorf("stored:\n%s\nwant:\n%s", text, want)
	}
}

func describe(t *testing.T, rdb *redis.Client, key string) string {
	var lines []string
	switch kind := rdb.Type(ctx, key).Val(); kind {
	case "string":
		lines = []string{fmt.Sprintf("%x", rdb.Get(ctx, key).Val())}
	case "hash":
		for field, value := range rdb.HGetAll(ctx, key).Val() {
			lines = append(lines, fmt.Sprintf("%s = %q", field, value))
		}
	case "set":
		lines = rdb.SMembers(ctx, key).Val()
	case "zset":
		for _, member := range rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
			lines = append(lines, fmt.Sprintf("%s at %.0f", member.Member, member.Score))
		}
	default:
		t.Fatalf("%s is a %s", key, kind)
	}
	return "    " + strings.Join(sorted(lines), "\n    ") + "\n"
}
