package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestMarkSkipsPlaceholdersUnlessTheyAreExact(t *testing.T) {
	startServer(t)
	stdout, stderr, code := run(t, "mark", "ann", "null", "undefined")
	if code != 0 || stdout != "accepted 1\n" || !strings.Contains(stderr, "skipped 2 IDs") {
		t.Errorf("mark: exit %d, stdout %q, stderr %q", code, stdout, stderr)
	}
	for _, flag := range []string{"--sync", "--partial"} {
		if _, stderr, code := run(t, "mark", flag, "null"); code != 1 || !strings.Contains(stderr, "--exact-ids") {
			t.Errorf("mark %s: exit %d, stderr %q", flag, code, stderr)
		}
	}
	expectOutput(t, "ann\n", "list")

	expectOutput(t, "accepted 1\n", "mark", "--exact-ids", "null")
	expectOutput(t, "2\n", "count")
}

func TestImportLeavesOutRowsWithoutAUser(t *testing.T) {
	redistest.Slow(t)
	const ann = `{"id":"ann","time":"2026-12-01"}`
	for name, c := range map[string]struct {
		file, summary, exactSummary string
	}{
		"a dash":        {"id,time\n-,2026-12-01\nann,2026-12-01\n", "imported 1 row, skipped 1\n", "imported 2 rows\n"},
		"of tools":      {"id,time\nann,2026-12-01\n(not set),2026-12-01\nNA,2026-12-01\n#N/A,2026-12-01\n", "imported 1 row, skipped 3\n", "imported 4 rows\n"},
		"empty":         {"id,time\nann,2026-12-01\n,2026-12-01\n", "imported 1 row, skipped 1\n", "imported 1 row, skipped 1\n"},
		"null":          {`{"id":null,"time":"2026-12-01"}` + "\n" + ann, "imported 1 row, skipped 1\n", "imported 1 row, skipped 1\n"},
		"no key":        {`[{"bot":"b1","time":"2026-12-01"},` + ann + "]", "imported 1 row, skipped 1\n", "imported 1 row, skipped 1\n"},
		"a JSON string": {ann + "\n" + `{"id":"[object Object]","time":"2026-12-01"}`, "imported 1 row, skipped 1\n", "imported 2 rows\n"},
	} {
		t.Run(name, func(t *testing.T) {
			startServerInDecember(t)
			stdout, stderr, code := run(t, importOf(t, "log", c.file)...)
			if code != 0 || stdout != c.summary || !strings.Contains(stderr, "without a user; the first is line") {
				t.Errorf("import: exit %d, stdout %q, stderr %q", code, stdout, stderr)
			}
			expectOutput(t, "ann\n", "list", "--period", "all")

			expectOutput(t, c.exactSummary, importOf(t, "log", c.file, "--exact-ids")...)
			expectOutput(t, strings.Fields(c.exactSummary)[1]+"\n", "count", "--period", "all")
		})
	}
}

func TestAFileWithoutAnyUserFailsOnlyIfItsKeyIsWrong(t *testing.T) {
	startServerInDecember(t)
	expectOutput(t, "imported 0 rows, skipped 1\n", importOf(t, "log", `{"id":null,"time":"2026-12-01"}`)...)
	_, stderr, code := run(t, importOf(t, "log", `{"user":"ann","time":"2026-12-01"}`)...)
	if code != 1 || !strings.Contains(stderr, `in every row so far, there is no key "id"`) {
		t.Errorf("import: exit %d, stderr %q", code, stderr)
	}
}

func TestStoredPlaceholdersSurviveExportAndImportAndCanBeErased(t *testing.T) {
	redistest.Slow(t)
	ids := []string{"ann", "null", "-", "NA", "(not set)", "anonymousUser", "[object Object]", "00000000-0000-0000-0000-000000000000"}
	startServer(t)
	expectOutput(t, "accepted 8\n", append([]string{"mark", "--exact-ids", "--"}, ids...)...)
	want := exportedRows(t)
	csv, _, _ := run(t, "export")
	lines, _, _ := run(t, "export", "--json")
	for _, args := range [][]string{importOf(t, "log", csv), importOf(t, "log", lines, "--exact-ids")} {
		startOperatedServer(t)
		expectOutput(t, "imported 8 rows\n", append(args, "--event-column", "event")...)
		if got := exportedRows(t); !slices.Equal(got, want) {
			t.Errorf("rows = %q, want %q", got, want)
		}
	}

	list := filepath.Join(t.TempDir(), "ids")
	if err := os.WriteFile(list, []byte(strings.Join(ids[1:], "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, stderr, code := run(t, "forget", "--file", list); code != 0 {
		t.Errorf("forget: exit %d, stderr %q", code, stderr)
	}
	expectOutput(t, "ann\n", "list", "--period", "today")
}
