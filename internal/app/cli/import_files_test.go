package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// startServerInDecember also puts that date into the status, where import looks for the time.
func startServerInDecember(t *testing.T, options ...aggregator.Option) {
	behind, ns := startServer(t, options...)
	ns.Pass(time.Date(2026, 12, 2, 18, 0, 0, 0, time.UTC).Sub(ns.Now()))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/status" {
			behind.Config.Handler.ServeHTTP(w, r)
			return
		}
		status := httptest.NewRecorder()
		behind.Config.Handler.ServeHTTP(status, r)
		fmt.Fprint(w, regexp.MustCompile(`"now":"[^"]*"`).ReplaceAllString(status.Body.String(), `"now":"2026-12-02T18:00:00Z"`))
	}))
	t.Cleanup(front.Close)
	t.Setenv("ROLLCALL_SERVER", front.URL)
}

// sample returns the path of a small made-up file.
func sample(name string) string { return filepath.Join("testdata", "files", name) }

func TestEachSampleGivesItsRowsOrAStop(t *testing.T) {
	redistest.Slow(t)
	const midnight, noon = ",2026-12-01T00:00:00Z,active", ",2026-12-01T12:00:00Z,active"
	const inShanghai = "--time-column date --time-zone Asia/Shanghai"
	at := func(rest string, ids ...string) (rows []string) {
		for _, id := range ids {
			rows = append(rows, id+rest)
		}
		return rows
	}
	for _, c := range []struct {
		file, flags, format, namespace string
		// mention is part of the output. Without any rows, the import must stop unless isEmpty is set.
		mention string
		want    []string
		isEmpty bool
	}{
		{file: "times-without-offset.csv", namespace: "Asia/Shanghai", mention: "line 2: the time \"2026-12-02 03:00:00\" has no offset, so it may be in UTC or local; pass --time-zone"},
		{
			file: "times-without-offset.csv", namespace: "Asia/Shanghai", flags: "--time-zone Asia/Shanghai",
			mention: "were read in Asia/Shanghai (UTC+08:00)", want: []string{"ann,2026-12-02T03:00:00+08:00,active"},
		},
		{file: "unix-time-with-zone-flag.jsonl", flags: "--time-zone Asia/Tokyo", mention: "applied to no row", want: []string{"ann,2026-12-01T03:00:00Z,active"}},
		{file: "date-beside-clock.csv", flags: "--time-column date --time-zone America/Los_Angeles", mention: "--clock-column"},
		{
			file: "date-beside-clock.csv", flags: "--time-column date --time-zone America/Los_Angeles --clock-column time",
			want: []string{"ann,2026-12-02T03:00:00Z,active"},
		},
		{file: "date-and-time.csv", flags: inShanghai, mention: "--clock-column"},
		{file: "date-and-time.csv", flags: inShanghai + " --clock-column time", want: []string{"ann,2026-12-01T11:00:00Z,active", "bob,2026-11-30T17:00:00Z,active"}},
		{file: "dash-is-nobody.csv", mention: "skipped 1 row without a user", want: at(midnight, "ann")},
		{file: "dash-is-nobody.csv", flags: "--exact-ids", want: at(midnight, "'-", "ann")},
		{file: "dash-is-nobody.csv", flags: "--exact-ids --missing-id=-", want: at(midnight, "ann")},
		{file: "not-set-is-nobody.csv", mention: "imported 1 row, skipped 1", want: at(midnight, "ann")},
		{file: "placeholder-ids.jsonl", flags: "--json", mention: `"without_user":3`, want: at(midnight, "ann")},
		{file: "null-user.jsonl", mention: "skipped 1 row without a user", isEmpty: true},
		{file: "row-without-user.json", mention: "skipped 1 row without a user", want: at(midnight, "ann")},
		{file: "float-ids.csv", want: at(midnight, "7")},
		{file: "float-id-as-string.jsonl", want: at(midnight, "7")},
		{file: "padded-id.jsonl", want: at(midnight, "ann")},
		{file: "invisible-char-in-id.csv", want: at(midnight, "ann")},
		{file: "quote-swallows-rows.csv", mention: "line 2: a quote is still open on line 3"},
		{file: "quote-swallows-rows.csv", flags: "--skip-bad-rows", mention: "--no-multiline"},
		{file: "quote-swallows-rows.csv", flags: "--no-multiline", want: at(midnight, "ann", "bob")},
		{file: "quote-swallows-rows.csv", flags: "--multiline", want: at(midnight, "ann")},
		{file: "stray-quotes.tsv", want: at(midnight, "ann", "bob", "cy", "dee", "eve")},
		{file: "half-emoji-in-unread-field.jsonl", want: at(midnight, "ann")},
		{file: "empty-event.csv", flags: "--event-column event", mention: "--event"},
		{file: "empty-event.csv", flags: "--event-column event --event pageview", want: []string{"ann,2026-12-01T00:00:00Z,pageview", "bob,2026-12-01T00:00:00Z,click"}},
		{file: "event-names.csv", flags: "--event-column event", want: []string{"ann,2026-12-01T00:00:00Z,Signed Up", "bob,2026-12-01T00:00:00Z,$pageview"}},
		{file: "header-reordered.csv", want: at(midnight, "1", "2")},
		{file: "narrow-space.csv", format: "%m/%d/%Y, %I:%M:%S %p", want: []string{"ann,2026-12-01T15:00:00Z,active"}},
		{file: "narrow-space.csv", format: "%m/%d/%Y", want: []string{"ann,2026-12-01T15:00:00Z,active"}},
		{file: "nested.jsonl", flags: "--id-column properties.distinct_id --time-column properties.time", want: at(noon, "ann", "bob")},
		{file: "array.json", mention: "read in UTC", want: at(midnight, "ann", "bob")},
		{file: "windows-1252.csv", mention: "--encoding"},
		{file: "windows-1252.csv", flags: "--encoding windows-1252", want: at(midnight, "Søren", "ann")},
	} {
		t.Run(c.file, func(t *testing.T) {
			args := append([]string{"import", sample(c.file)}, strings.Fields(c.flags)...)
			if c.format != "" {
				args = append(args, "--time-format", c.format)
			}
			for flag, column := range map[string]string{"--id-column": "user", "--time-column": "time"} {
				if !slices.Contains(args, flag) {
					args = append(args, flag, column)
				}
			}
			namespace, err := time.LoadLocation(c.namespace)
			if err != nil {
				t.Fatal(err)
			}
			startServerInDecember(t, aggregator.WithZone(namespace))
			stdout, stderr, code := run(t, args...)
			if stops := c.want == nil && !c.isEmpty; (code != 0) != stops || strings.Contains(stderr, "warning") || !strings.Contains(stdout+stderr, c.mention) {
				t.Errorf("import %s: exit %d, stdout %q, stderr %q; want a mention of %q", c.flags, code, stdout, stderr, c.mention)
			}
			if got := exportedRows(t, "--step", "hour", "--last", "3d"); !slices.Equal(got, c.want) {
				t.Errorf("import %s: rows = %q, want %q", c.flags, got, c.want)
			}
		})
	}
}

func TestSeveralFilesAreReadInTurn(t *testing.T) {
	startServerInDecember(t)
	importing := func(files ...string) []string {
		return append([]string{"import", "--id-column", "user", "--time-column", "time"}, files...)
	}
	expectFailure(t, "nowhere.csv", importing(sample("array.json"), "nowhere.csv")...)
	if rows := exportedRows(t); rows != nil {
		t.Errorf("a list of files with a wrong name imported %q", rows)
	}
	expectFailure(t, "windows-1252.csv: line 3", importing(sample("float-ids.csv"), sample("windows-1252.csv"))...)
	expectOutput(t, "imported 5 rows, skipped 1\n", importing(sample("array.json"), sample("dash-is-nobody.csv"), sample("header-reordered.csv"))...)
	expectOutput(t, "5\n", "count", "--period", "all")
}

func TestAFormatThatIsNotReadIsNamed(t *testing.T) {
	startServerInDecember(t)
	for name, mention := range map[string]string{
		"log.XLSX": "a spreadsheet (.xlsx)", "log.parquet": "(.parquet)", "log.csv.zip": "an archive (.zip)", "logs.tar.gz": "an archive (.tar)",
	} {
		args := importOf(t, name, "id,time\n1,2026-12-01\n")
		expectFailure(t, mention, args...)
		expectFailure(t, mention, "forget", "--file", args[1])
	}
}

// exportedRows returns the lines of an export, sorted and without the header.
func exportedRows(t *testing.T, flags ...string) []string {
	t.Helper()
	stdout, stderr, code := run(t, append([]string{"export"}, flags...)...)
	if code != 0 {
		t.Fatalf("export: exit %d, stderr %q", code, stderr)
	}
	return slices.Sorted(strings.FieldsFuncSeq(strings.TrimPrefix(stdout, "id,time,event\n"), func(r rune) bool { return r == '\n' }))
}

func TestAwkwardEventNamesSurviveExportAndImport(t *testing.T) {
	redistest.Slow(t)
	events := []string{
		"Signed Up", "$pageview", "course:日本語", "=1+1", `=HYPERLINK("x")`, "+1", "-x", "@all", "#N/A", "007", "'007", "'", "''x", "'Tis",
		`"`, `"Buy" clicked`, `27"`, "a;=1", "a|b", `a\b`, "NULL", "1.23E+18", "event", "a\uFFFD", "signed up", "cafe\u0301", "café",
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
	for name, args := range map[string][]string{"CSV": importOf(t, "log", csv), "JSON Lines": importOf(t, "log", lines, "--exact-events")} {
		startServer(t)
		if _, stderr, code := run(t, append(args, "--event-column", "event")...); code != 0 {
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
		slices.Sort(got)
		if !slices.Equal(got, want) {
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
	expectOutput(t, "Søren\n", "list", "--period", "all")
}
