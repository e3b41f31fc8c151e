package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/internal/redistest"
)

// startServerInDecember also puts that date into the status, where import looks for the time.
func startServerInDecember(t *testing.T) {
	behind, clock := startServer(t)
	clock.Advance(time.Date(2026, 12, 1, 18, 0, 0, 0, time.UTC).Sub(clock.Now()))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/status" {
			behind.Config.Handler.ServeHTTP(w, r)
			return
		}
		status := httptest.NewRecorder()
		behind.Config.Handler.ServeHTTP(status, r)
		fmt.Fprint(w, regexp.MustCompile(`"now":"[^"]*"`).ReplaceAllString(status.Body.String(), `"now":"2026-12-01T18:00:00Z"`))
	}))
	t.Cleanup(front.Close)
	t.Setenv("ROLLCALL_SERVER", front.URL)
}

func TestFilesThatTheFirstReleaseMisreadOrRefused(t *testing.T) {
	const midnight, noon = ",2026-12-01T00:00:00Z,active", ",2026-12-01T12:00:00Z,active"
	const columns = "--id-column user --time-column time"
	const dates = "--id-column user --time-column date --time-zone Asia/Shanghai"
	at := func(rest string, ids ...string) (rows []string) {
		for _, id := range ids {
			rows = append(rows, id+rest)
		}
		return rows
	}
	for _, c := range []struct {
		file, flags, format, warning string
		want                         []string
	}{
		{file: "stray-quotes.tsv", flags: columns, warning: "quote", want: at(midnight, "ann", "bob", "cy", "dee", "eve")},
		{file: "header-reordered.csv", flags: columns + " --skip-bad-rows", warning: "order", want: at(midnight, "1", "2")},
		{file: "date-and-time.csv", flags: dates, warning: "--clock-column", want: at(",2026-11-30T16:00:00Z,active", "ann", "bob")},
		{file: "date-and-time.csv", flags: dates + " --clock-column time", want: []string{"ann,2026-12-01T11:00:00Z,active", "bob,2026-11-30T17:00:00Z,active"}},
		{file: "placeholder-ids.jsonl", flags: columns, want: at(midnight, "ann")},
		{file: "dash-is-nobody.csv", flags: columns, want: at(midnight, "ann")},
		{file: "not-set-is-nobody.csv", flags: columns, want: at(midnight, "ann")},
		{file: "row-without-user.json", flags: columns, want: at(midnight, "ann")},
		{file: "narrow-space.csv", flags: columns, format: "%m/%d/%Y, %I:%M:%S %p", want: []string{"ann,2026-12-01T15:00:00Z,active"}},
		{file: "event-names.csv", flags: columns + " --event-column event", want: []string{"ann,2026-12-01T00:00:00Z,Signed Up", "bob,2026-12-01T00:00:00Z,$pageview"}},
		{file: "nested.jsonl", flags: "--id-column properties.distinct_id --time-column properties.time", want: at(noon, "ann", "bob")},
		{file: "array.json", flags: columns, want: at(midnight, "ann", "bob")},
		{file: "windows-1252.csv", flags: columns + " --encoding windows-1252", want: at(midnight, "Søren", "ann")},
	} {
		t.Run(c.file, func(t *testing.T) {
			args := append([]string{"import", redistest.SharedData(t, "failing/"+c.file)}, strings.Fields(c.flags)...)
			if c.format != "" {
				args = append(args, "--time-format", c.format)
			}
			startServerInDecember(t)
			_, stderr, code := run(t, args...)
			if code != 0 || strings.Contains(stderr, "warning") != (c.warning != "") || !strings.Contains(stderr, c.warning) {
				t.Errorf("import: exit %d, stderr %q; want the warning %q", code, stderr, c.warning)
			}
			if got := exportedRows(t, "--step", "hour", "--last", "30h"); !slices.Equal(got, c.want) {
				t.Errorf("rows = %q, want %q", got, c.want)
			}
		})
	}
}

// exportedRows returns the lines of an export, sorted and without the header.
func exportedRows(t *testing.T, flags ...string) []string {
	t.Helper()
	stdout, stderr, code := run(t, append([]string{"export"}, flags...)...)
	if code != 0 {
		t.Fatalf("export: exit %d, stderr %q", code, stderr)
	}
	return slices.Sorted(strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(stdout, "id,time,event\n"), "\n"), "\n"))
}

func TestAwkwardEventNamesSurviveExportAndImport(t *testing.T) {
	events := []string{
		"Signed Up", "$pageview", "course:日本語", "=1+1", `=HYPERLINK("x")`, "+1", "-x", "@all", "#N/A", "007", "'007", "'", "''x", "'Tis",
		`"`, `"Buy" clicked`, `27"`, "a;=1", "a|b", `a\b`, "NULL", "1.23E+18", "event", "a\uFFFD",
	}
	var want []string
	startServer(t)
	for i, event := range events {
		expectOutput(t, "accepted 1\n", "mark", "--event="+event, fmt.Sprint(i))
		want = append(want, fmt.Sprintf("%d %s", i, event))
	}
	slices.Sort(want)
	csv, _, _ := run(t, "export")
	lines, _, _ := run(t, "export", "--json")
	warnings := map[string]int{"JSON Lines": 1} // of "#N/A", which only CSV escapes
	for name, file := range map[string]string{"CSV": csv, "JSON Lines": lines} {
		startServer(t)
		if _, stderr, code := run(t, importOf(t, "log", file, "--event-column", "event")...); code != 0 || strings.Count(stderr, "warning") != warnings[name] {
			t.Fatalf("%s: exit %d, stderr %q", name, code, stderr)
		}
		var got []string
		for _, line := range exportedRows(t, "--json") {
			var row exportedRow
			if err := json.Unmarshal([]byte(line), &row); err != nil {
				t.Fatal(err)
			}
			got = append(got, row.ID+" "+row.Event)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: rows = %q, want %q", name, got, want)
		}
	}
}

func TestImportTakesOnlyAKnownEncoding(t *testing.T) {
	startServerInDecember(t)
	const log = "id,time\nS\xf8ren,2026-12-01\n"
	expectFailure(t, "--encoding", importOf(t, "log.csv", log)...)
	expectFailure(t, `"ansi" is not a known encoding`, importOf(t, "log.csv", log, "--encoding", "ansi")...)
	expectOutput(t, "imported 1 row\n", importOf(t, "log.csv", log, "--encoding", "CP1252")...)
	expectOutput(t, "Søren\n", "list", "--period", "today")
}
