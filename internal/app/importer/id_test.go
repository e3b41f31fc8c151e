package importer_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/ident"
)

const onADay = "@2026-01-02 00:00:00"

func readID(id string, with importer.Options) string {
	return readText(header+`"`+strings.ReplaceAll(id, `"`, `""`)+`",2026-01-02`, with)
}

func TestOrdinaryIDsAreTakenAsWritten(t *testing.T) {
	for _, id := range []string{"0", "007", "12e45678", "1E5", "'quoted", "ann lee", "👩\u200d🔬", "می\u200cروم", "ＫＥＮ", "7.5", "007.0", "-100123", "10.100.200.255", "10.100.200.1", "1234567890.1234567890", "Nan", "na", "nonesuch", "#1"} {
		if got := readID(id, options()); got != id+onADay {
			t.Errorf("the ID %q gave %q", id, got)
		}
	}
	for _, id := range []string{"9007199254740993", "-340282366920938463463374607431768211456", `"22.222"`, `"'007"`} {
		if got := readText(`{"time":"2026-01-02","user_id":`+id+`}`, options()); got != strings.Trim(id, `"`)+onADay {
			t.Errorf("the JSON ID %s gave %q", id, got)
		}
	}
}

func TestAnIDIsTheSameHoweverItWasSaved(t *testing.T) {
	exact := options()
	exact.ExactIDs = true
	for written, want := range map[string]string{
		"42.0": "42", "42,00": "42", "1e+05": "100000", "22,222": "22222", "1’234’567": "1234567", "1,000.00": "1000", "４２": "42",
		`="007"`: "007", "'007": "007", "''x": "'x", "\u00A0ann\u3000": "ann", "a\u200Bnn": "ann", "ann\u200D": "ann", "ann\u00A0lee": "ann lee", "zoe\u0308": "zoë",
	} {
		if got := readID(written, options()); got != want+onADay {
			t.Errorf("the ID %q gave %q, want %q", written, got, want)
		}
		if got := readID(written, exact); got != written+onADay {
			t.Errorf("the exact ID %q gave %q", written, got)
		}
	}
}

func TestDamagedAndMissingIDsNeedExactIDs(t *testing.T) {
	exact := options()
	exact.ExactIDs = true
	for _, id := range []string{
		"1.23E+18", "1,23E+18", "1E+18", "1.23e18", "1234567890123456.0", "1,234,567,890,123,450", "22.222", "7.000", "22\u00A0222", "101 102", "NULL", "#N/A",
		"None", "NONE", "Null", "nan", "NaN", "NAN", "(null)", "[NULL]", "<nil>", "<NA>", "Undefined", "########", "NA", "(not set)", "-", " null\u200B",
	} {
		if got := readID(id, options()); !strings.HasPrefix(got, "line 2: ") || !strings.Contains(got, "--exact-ids") {
			t.Errorf("the ID %q gave %q, want a refusal", id, got)
		}
		if got := readID(id, exact); got != id+onADay {
			t.Errorf("the exact ID %q gave %q", id, got)
		}
	}
}

var (
	escapedIDs = []string{
		"=1+1", "+1", "-100123", "@x", "'quoted", "'007", "007", "1.23E+18", "12e45", "42.0", "18446744073709551615",
		" a", "a ", " ", "1-2", "12:30", "MAR1", "true", "$5", "NULL", "None", "(null)", "NA", "(not set)", "anonymousUser", "{00000000-0000-0000-0000-000000000000}", "a\uFFFD", "\uFEFFa",
		"e\u0301", "a\u200Bb", "a\u00A0b", "22,222", "22’222", "１", "1e+05", `="007"`,
	}
	plainIDs = []string{"0", "12345678901", "alice", "a,b", "a;=1", `"a"`, "a@b.c", "47dc43895814861e", "mark1", "id", "guest", "é", "👩\u200d🔬"}
)

func TestEscapeTouchesOnlyWhatASpreadsheetWouldChange(t *testing.T) {
	for _, id := range slices.Concat(escapedIDs, plainIDs) {
		want := id
		if slices.Contains(escapedIDs, id) {
			want = "'" + id
		}
		if got := csvtext.Escape(id); got != want {
			t.Errorf("Escape(%q) = %q, want %q", id, got, want)
		}
	}
	var out strings.Builder
	if err := csvtext.WriteCSV(&out, []string{"a;=1", `"`, "b"}); err != nil || out.String() != `"a;=1","""",b`+"\n" {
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
		if err := csvtext.WriteCSV(&file, csvtext.ExportHeader, []string{csvtext.Escape(id), "2026-01-02", "a"}); err != nil {
			t.Fatal(err)
		}
		if got := readText(file.String(), with); got != id+onADay {
			t.Errorf("the ID %q was written as %q and read as %q", id, file.String(), got)
		}
	})
}

func TestAnIDThatMayStandForAnybodyNeedsAFlag(t *testing.T) {
	for _, id := range []string{"Unknown", "guest", "[deleted]", "(not provided)", "(Leer)", "#NV", "#WERT!", "#Н/Д", "#¡VALOR!", "Err:502", "--", "—", ".", "{}", "NaT"} {
		file, with := header+id+",DAY\n7.0,DAY\nNULL,DAY\n", options()
		expectOutcomes(t, with, []fileCase{{id, file, "skip 2, 7, skip 4", "--missing-id="}})
		with.RealIDs = []string{id}
		expectOutcomes(t, with, []fileCase{{id + " as a user", file, id + ", 7, skip 4", ""}})
	}
}

func TestAFileMayHaveItsOwnMissingIDs(t *testing.T) {
	causes := func(with importer.Options) (got []importer.SkipCause) {
		for _, err := range importer.Read(strings.NewReader(header+"guest,2026-01-02\n0.0,2026-01-02\n0,2026-01-02\n"), with) {
			if bad, isBad := errors.AsType[*importer.RowError](err); isBad {
				got = append(got, bad.Cause)
			}
		}
		return got
	}
	with := options()
	if got := causes(with); !slices.Equal(got, []importer.SkipCause{importer.BadID}) {
		t.Errorf("by default, rows were left out as %q", got)
	}
	with.MissingIDs = []string{"guest", "0.0"}
	if got := causes(with); !slices.Equal(got, slices.Repeat([]importer.SkipCause{importer.NoUser}, 2)) {
		t.Errorf("with a missing ID as it is written, rows were left out as %q", got)
	}
	with.MissingIDs = []string{"guest", "0"}
	if got := causes(with); !slices.Equal(got, slices.Repeat([]importer.SkipCause{importer.NoUser}, 3)) {
		t.Errorf("with missing IDs, rows were left out as %q", got)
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
		{"JSON", lines("a", "undefined", "null", "NULL", "[object Object]"), "a, skip 2, skip 3, skip 4, skip 5", `line 2: the ID "undefined"`},
		{"anonymous users in CSV", header + "-,DAY\n" + zeroUUID + ",DAY\n0,DAY\n", "skip 2, skip 3, 0", "missing value"},
	})
	with.ExactIDs = true
	expectOutcomes(t, with, []fileCase{{"exact", lines("null"), "null", ""}})
}

func TestEvents(t *testing.T) {
	const names = "user_id,time,event\n"
	rows := func(events ...string) string { return names + "1,DAY," + strings.Join(events, "\n1,DAY,") }
	for _, c := range []struct {
		name, file, fallback string
		exact                bool
		want                 string
	}{
		{name: "ordinary", file: rows("Signed Up", " Signed\u00A0Up ", "caf\u00e9", "cafe\u0301"), want: "Signed Up|Signed Up|café|café"},
		{name: "apostrophes", file: rows("'Tis", "'007", "''007", `"=""x"""`), want: "'Tis|007|'007|x"},
		{name: "missing", file: rows("a", ""), want: "a|name the event of such rows with --event"},
		{name: "a placeholder", file: rows("#N/A"), want: "or pass --exact-events"},
		{name: "served by the flag", file: rows("", "NULL", "a"), fallback: "view", want: "view|view|a"},
		{name: "exact", file: rows("", "NULL", "a", "A"), fallback: "view", exact: true, want: "view|NULL|a|A"},
		{name: "letter case", file: rows("open", "Open"), want: `open|the events "open" and "Open" may be one`},
		{name: "full width", file: rows("open", "ｏｐｅｎ"), want: "open|--exact-events"},
		{name: "a float", file: rows("7", "7.0"), want: "7|--exact-events"},
		{name: "exact under the header of an export", file: "id,time,event\n1,DAY,None\n", exact: true, want: "None"},
		{name: "a period", file: rows("open.", "open"), want: "open.|--exact-events"},
		{
			name: "JSON", fallback: "view", want: "view|view|7",
			file: `{"user_id":1,"time":"DAY"}` + "\n" + `{"user_id":1,"time":"DAY","event":null}` + "\n" + `{"user_id":1,"time":"DAY","event":7}`,
		},
		{name: "a key that no row has", file: `{"user_id":1,"time":"DAY","name":"a"}`, fallback: "view", want: `view|in every row so far, there is no key "event"`},
	} {
		with := options()
		if strings.HasPrefix(c.file, "id,") {
			with.Columns.ID = "id"
		}
		with.Columns.Event, with.Event, with.ExactEvents = "event", c.fallback, c.exact
		want, rowsRead := strings.Split(c.want, "|"), 0
		for row, err := range importer.Read(strings.NewReader(strings.ReplaceAll(c.file, "DAY", "2026-01-02")), with) {
			if rowsRead >= len(want) || (err == nil && row.Event != want[rowsRead]) || (err != nil && !strings.Contains(err.Error(), want[rowsRead])) {
				t.Fatalf("%s: row %d is %q, %v; want %q", c.name, rowsRead+1, row.Event, err, want)
			}
			rowsRead++
		}
		if rowsRead != len(want) {
			t.Errorf("%s: %d rows, want %q", c.name, rowsRead, want)
		}
	}
}

func TestAMisspeltKeyOfEventsStopsWithinABatch(t *testing.T) {
	with := options()
	with.Columns.Event, with.Event = "event", "view"
	got := read(strings.NewReader(strings.Repeat(`{"user_id":1,"time":"2026-01-02","name":"a"}`+"\n", 10_000)), with)
	if len(got) >= 10_000 || !strings.Contains(got[len(got)-1], `no key "event"`) {
		t.Errorf("read %d rows, the last of them %q", len(got), got[len(got)-1])
	}
}
