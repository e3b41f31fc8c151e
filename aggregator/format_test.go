package aggregator_test

import (
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var update = flag.Bool("update", false, "rewrite golden files")

// A change here makes stored keys unreadable: it needs a new format and a migration.
// Folds are the test's alone, since the background tasks' time stands still.
func TestFormat2IsPinned(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
		manual, clock := clockAt(t, "2026-01-02T20:04:05Z")
		agg, yesterday := rig.Start(t, rdb, clock, zone(t, "Asia/Kathmandu")), at(t, "2026-01-01T03:04:00Z")
		for _, marks := range []aggregator.Marks{
			// Unfolded: two events of one slot, a name, and a back-fill whose minute has expired.
			{Event: "course:7", IDs: []string{"5", "70000"}},
			{Event: "course:18", IDs: []string{"6"}},
			{Event: "course:7", At: yesterday, IDs: []string{"ann"}},
			// In the pages' own keys: the default event's low IDs, a busy page, and too many users to list.
			{IDs: []string{"0", "9"}},
			{Event: "review", IDs: testkit.Numbers(0, 1000)},
			{Event: "review", IDs: []string{"1001"}},
			{Event: "review", At: yesterday, IDs: testkit.Numbers(0, 1001)},
			// A page that only the fold finds to be busy.
			{Event: "quiz", IDs: testkit.Numbers(bitpage.Bits, 500)},
			{Event: "quiz", IDs: testkit.Numbers(bitpage.Bits+500, 500)},
		} {
			testkit.Must(t, agg.MarkBatchSync(ctx, marks))
		}
		agg.Kill()
		text := "== Before a fold\n" + dumpKeys(t, rdb, describeBriefly, "*:journal", "*{[in]*}:state", "*:sheet:*", "*:busy")
		foldNow(t, rdb, manual.Now)
		text += "\n== After it\n" + dumpKeys(t, rdb, describeBriefly, "*")

		// Numbered, which shows how records and states refer to each other.
		for i, header := range regexp.MustCompile(`"\d+ \w* ([0-9a-f]{12})" `).FindAllStringSubmatch(text, -1) {
			text = strings.ReplaceAll(text, header[1], fmt.Sprint("TAG", i+1))
		}
		wantGolden(t, "testdata/format2.golden", text)
	})
}

// A later release must be able to finish the jobs of this one, and to read its erase log.
func TestUnfinishedJobsOfFormat2ArePinned(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	lane, writer := bitpage.LaneOf("ann"), ns.Start()
	ns.Deliver(writer, "tenant:1", 0, "5", "6", "ann")
	testkit.Must(t, erasing("tenant:1", "ann").run(ctx, writer))
	writer.Kill()
	for _, cut := range []struct {
		step string
		lane bitpage.Lane
		run  func(context.Context, *rig.Process) error
	}{
		{"remove", lane, func(ctx context.Context, p *rig.Process) error { _, err := p.Reclaim(ctx); return err }},
		{"finish", 0, erasing("", "5").run},
		{"finish", 0, erasing("tenant:1", "6").run},
		{"finish", 0, dropping("tenant:2").run},
	} {
		p := ns.Start()
		dieAt(t, p, cut.step, cut.lane)
		testkit.WantError(t, cut.run(ctx, p), aggregator.ErrUnavailable)
		p.Kill()
	}
	var text string
	for _, key := range []string{"i0}:erased", "i0}:erasing", "i0}:erasing_from", lane.String() + "}:erased", lane.String() + "}:reclaiming"} {
		text += key + "\n" + describe(t, ns.Client, ns.Prefix+":{"+key)
	}
	for _, field := range []string{"i0 erasing_at", "i0 dropped", "i0 dropping", lane.String() + " reclaimer", "meta dropping"} {
		tag, name, _ := strings.Cut(field, " ")
		text += fmt.Sprintf("%s = %s\n", field, ns.Client.HGet(ctx, ns.Prefix+":{"+tag+"}:state", name).Val())
	}
	for pattern, stable := range map[string]string{`\b1\d{15}\b`: "MICROSECONDS", `\b1\d{9}\b`: "SECONDS", `\b\w{13}_\n`: "TOKEN\n"} {
		text = regexp.MustCompile(pattern).ReplaceAllString(text, stable)
	}
	wantGolden(t, "testdata/format2-jobs.golden", text)
}

// dumpKeys describes the keys that match each pattern.
func dumpKeys(t *testing.T, rdb redis.UniversalClient, describe func(*testing.T, redis.UniversalClient, string) string, patterns ...string) string {
	var dump strings.Builder
	for _, pattern := range patterns {
		for _, key := range redistest.Keys(t, rdb, pattern) {
			ttl := "no TTL"
			if left := rdb.TTL(ctx, key).Val(); left > 0 {
				ttl = left.Round(time.Minute).String()
			}
			fmt.Fprintf(&dump, "%s (%s)\n%s", key, ttl, describe(t, rdb, key))
		}
	}
	return dump.String()
}

func wantGolden(t *testing.T, golden, text string) {
	t.Helper()
	for pattern, stable := range map[string]string{
		`receipt:\w+`:                          "receipt:PROCESS",
		`(epoch|written|lane:\w+) = "\S{13,}"`: "$1 = TOKEN",
		`tag = "\w+"`:                          "tag = TAG",
		`\\t\w{10}\\n`:                         `\tTAG\n`,
		`(lease|folded_at) = "\d+"`:            "$1 = TIME",
	} {
		text = regexp.MustCompile(pattern).ReplaceAllString(text, stable)
	}
	if *update {
		testkit.Must(t, os.WriteFile(golden, []byte(text), 0o600))
	}
	if want := string(testkit.Get(os.ReadFile(golden))(t)); text != want {
		t.Errorf("stored:\n%s\nwant:\n%s", text, want)
	}
}

// describeBriefly gives a journal's records in order, and of a long value only the start and a digest.
func describeBriefly(t *testing.T, rdb redis.UniversalClient, key string) (text string) {
	brief := func(value string) string {
		if len(value) <= 64 {
			return fmt.Sprintf("%x", value)
		}
		return fmt.Sprintf("%x... (%d bytes, SHA-256 %.8x)", value[:32], len(value), sha256.Sum256([]byte(value)))
	}
	if rdb.Type(ctx, key).Val() == "string" {
		return "    " + brief(rdb.Get(ctx, key).Val()) + "\n"
	}
	if !strings.HasSuffix(key, ":journal") {
		return describe(t, rdb, key)
	}
	for _, record := range testkit.Get(rdb.ZRangeWithScores(ctx, key, 0, -1).Result())(t) {
		header, changes, _ := strings.Cut(record.Member.(string), "\n")
		text += fmt.Sprintf("    %q %s at %.0f\n", header, brief(changes), record.Score)
	}
	return text
}

func describe(t *testing.T, rdb redis.UniversalClient, key string) string {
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
