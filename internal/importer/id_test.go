package importer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/importer"
)

const onADay = "@2026-01-02 00:00:00"

func readID(id string, with importer.Options) string {
	return readText(header+`"`+strings.ReplaceAll(id, `"`, `""`)+`",2026-01-02`, with)
}

func TestOrdinaryIDsAreTakenAsWritten(t *testing.T) {
	for _, id := range []string{"0", "007", "12e45678", "1E5", "'quoted", "'007", "''x", " padded ", "-100123", "10.100.200.255", "1234567890.1234567890", "Nan", "na", "nonesuch", "#1"} {
		if got := readID(id, options()); got != id+onADay {
			t.Errorf("the ID %q gave %q", id, got)
		}
	}
	for _, id := range []string{"9007199254740993", "-340282366920938463463374607431768211456", `"42.0"`} {
		if got := readText(`{"time":"2026-01-02","user_id":`+id+`}`, options()); got != strings.Trim(id, `"`)+onADay {
			t.Errorf("the JSON ID %s gave %q", id, got)
		}
	}
}

func TestDamagedIDsNeedExactIDs(t *testing.T) {
	exact := options()
	exact.ExactIDs = true
	for _, id := range []string{
		"1.23E+18", "1,23E+18", "1E+18", "1.23e18", "42.0", "22,222", "22.222", "22\u00A0222", "NULL", "#N/A", `="007"`,
		"None", "NONE", "Null", "nan", "NaN", "NAN", "(null)", "[NULL]", "<nil>", "<NA>", "Undefined", "########", "NA", "(not set)", "-",
	} {
		if got := readID(id, options()); !strings.HasPrefix(got, "line 2: ") || !strings.Contains(got, "--exact-ids") {
			t.Errorf("the ID %q gave %q, want a refusal", id, got)
		}
		if got := readID(id, exact); got != id+onADay {
			t.Errorf("the exact ID %q gave %q", id, got)
		}
	}
}

func TestSurprisingReadingsAreWarnedOfOnce(t *testing.T) {
	var warnings []string
	with := options()
	with.Warn = func(message string) { warnings = append(warnings, message[:18]) }
	readText(header+" a,2026-01-02\nb ,2026-01-02\n'007,2026-01-02\n'quoted,2026-01-02\n１,2026-01-02\ne\u0301,2026-01-02\n", with)
	if want := []string{"line 2: spaces aro", "line 4: the apostr", `line 6: the ID "\u`}; !slices.Equal(warnings, want) {
		t.Errorf("warnings = %q, want %q", warnings, want)
	}
}

var (
	escapedIDs = []string{
		"=1+1", "+1", "-100123", "@x", "'quoted", "'007", "007", "1.23E+18", "12e45", "42.0", "18446744073709551615",
		" a", "a ", " ", "1-2", "12:30", "MAR1", "true", "$5", "NULL", "None", "(null)", "NA", "(not set)", "anonymousUser", "{00000000-0000-0000-0000-000000000000}", "a\uFFFD", "\uFEFFa",
	}
	plainIDs = []string{"0", "12345678901", "alice", "a,b", "a;=1", `"a"`, "a@b.c", "47dc43895814861e", "mark1", "id"}
)

func TestEscapeTouchesOnlyWhatASpreadsheetWouldChange(t *testing.T) {
	for _, id := range slices.Concat(escapedIDs, plainIDs) {
		want := id
		if slices.Contains(escapedIDs, id) {
			want = "'" + id
		}
		if got := importer.Escape(id); got != want {
			t.Errorf("Escape(%q) = %q, want %q", id, got, want)
		}
	}
	var out strings.Builder
	if err := importer.WriteCSV(&out, []string{"a;=1", `"`, "b"}); err != nil || out.String() != `"a;=1","""",b`+"\n" {
		t.Errorf("WriteCSV = %q, %v", out.String(), err)
	}
}

func TestApostropheThatIsNoEscapeStaysUnderTheExportHeader(t *testing.T) {
	with := options()
	with.Columns.ID = "id"
	if got := readText("id,time,event\n'quoted,2026-01-02,a\n", with); got != "'quoted"+onADay {
		t.Errorf("got %q", got)
	}
}

func FuzzEveryIDMakesTheRoundTrip(f *testing.F) {
	for _, id := range slices.Concat(escapedIDs, plainIDs) {
		f.Add(id)
	}
	with := options()
	with.Columns = importer.Columns{ID: "id", Time: "time", Event: "event"}
	f.Fuzz(func(t *testing.T, id string) {
		if ident.Check(id) != nil {
			return
		}
		var file strings.Builder
		if err := importer.WriteCSV(&file, importer.ExportHeader, []string{importer.Escape(id), "2026-01-02", "a"}); err != nil {
			t.Fatal(err)
		}
		if got := readText(file.String(), with); got != id+onADay {
			t.Errorf("the ID %q was written as %q and read as %q", id, file.String(), got)
		}
	})
}

func TestIDsThatMayBeMissingValuesAreWarnedOf(t *testing.T) {
	var warnings []string
	with := options()
	with.Warn = func(message string) { warnings = append(warnings, strings.Split(message, " is taken")[0]) }
	readText(header+"nil,2026-01-02\nnil,2026-01-02\nNan,2026-01-02\nNancy,2026-01-02\n", with)
	if want := []string{`line 2: the ID "nil"`, `line 4: the ID "Nan"`}; !slices.Equal(warnings, want) {
		t.Errorf("warnings = %q, want %q", warnings, want)
	}
}

func TestPlaceholdersAreNobody(t *testing.T) {
	lines := func(ids ...string) (file string) {
		for _, id := range ids {
			file += `{"time":"DAY","user_id":"` + id + `"}` + "\n"
		}
		return file
	}
	const zeroUUID = "00000000-0000-0000-0000-000000000000"
	with := options()
	expectOutcomes(t, with, []fileCase{
		{"JSON", lines("a", "undefined", "null", "NULL", "[object Object]", "unknown"), "a, skip 2, skip 3, skip 4, skip 5, warn, unknown", `line 2: the ID "undefined"`},
		{"anonymous users in CSV", header + "-,DAY\n" + zeroUUID + ",DAY\n0,DAY\n", "skip 2, skip 3, 0", "missing value"},
	})
	with.ExactIDs = true
	expectOutcomes(t, with, []fileCase{{"exact", lines("null"), "null", ""}})
}

func TestApostropheBeforeAnEventOutsideAnExport(t *testing.T) {
	var got []string
	with := options()
	with.Columns.Event = "action"
	with.Warn = func(string) { got = append(got, "warn") }
	for row, err := range importer.Read(strings.NewReader("user_id,time,action\n1,2026-01-02,'Tis\n1,2026-01-02,'007\n1,2026-01-02,''007\n"), with) {
		if got = append(got, row.Event); err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"'Tis", "warn", "007", "'007"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDoubtfulEventsAreKeptWithAWarning(t *testing.T) {
	with := options()
	with.Columns.Event = "event"
	const header = "user_id,time,event\n"
	expectOutcomes(t, with, []fileCase{
		{"ordinary", header + "1,DAY,Signed Up\n2,DAY,caf\u00e9\n", "1, 2", ""},
		{"missing", header + "1,DAY,#N/A\n2,DAY,[object Object]\n", "warn, 1, 2", `"#N/A" looks like a missing value`},
		{"a formula", header + `1,DAY,"=""x"""`, "warn, 1", "a formula"},
		{"a separate accent", header + "1,DAY,cafe\u0301\n", "warn, 1", "another event"},
	})
}
