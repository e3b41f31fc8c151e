package importer_test

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

var now = time.Date(2026, 11, 2, 12, 0, 0, 0, time.UTC)

func options() importer.Options {
	return importer.Options{
		Columns: importer.Columns{ID: "user_id", Time: "time"},
		Namespace: importer.Namespace{
			Calendar: calendar.Calendar{Zone: time.UTC, Keep: calendar.DefaultKeep},
			Now:      func() time.Time { return now },
		},
	}
}

// read returns each row as id@time, and each error as its text.
func read(file io.Reader, options importer.Options) []string {
	var results []string
	for row, err := range importer.Read(file, options) {
		if err != nil {
			results = append(results, err.Error())
		} else {
			results = append(results, row.ID+"@"+row.At.UTC().Format(time.DateTime))
		}
	}
	return results
}

func readText(file string, options importer.Options) string {
	return strings.Join(read(strings.NewReader(file), options), "\n")
}

const clean = "user_id,time,note\n0,2026-01-02 15:04:05,a\nJosé,2026-01-13 03:04:05,b\n"

func savedForms(t testing.TB) map[string]string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace(",", "\t", "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	return map[string]string{
		"clean":                  clean,
		"byte-order mark":        "\uFEFF" + clean,
		"UTF-16LE":               utf16(unicode.LittleEndian),
		"UTF-16BE":               utf16(unicode.BigEndian),
		"CRLF":                   replace("\n", "\r\n"),
		"CR":                     replace("\n", "\r"),
		"no last line end":       strings.TrimSpace(clean),
		"semicolons":             replace(",a", ";1,5", ",", ";"),
		"spaces":                 replace(",", " , "),
		"all quoted":             `"` + strings.TrimSuffix(replace(",", `", "`, "\n", "\"\n\""), `"`),
		"blank rows":             replace("\n", "\n\n  \n,,\n"),
		"titles":                 "sep=,\n\"Q1\" report; \"draft\ntime,today\n,,\n" + clean,
		"header in words":        replace("user_id,time", "User ID,TIME "),
		"trailing separators":    replace("\n", ",\n"),
		"only rows trail":        replace("a\n", "a,\n", "b\n", "b,\n"),
		"empty cell left out":    replace(",a", ""),
		"note over two lines":    replace(",a", ",\"x,\"\"\n1,y\""),
		"quoted word in a note":  replace(",a", `,"red" shoes`),
		"escapes in a note":      replace(",a", `,"say \"hi\""`+" "),
		"written by Spark":       replace(",a", `,"{\"a\":\"x\",\"b\":1}"`),
		"a folder in a note":     replace("user_id,time,note", "note,user_id,time", "0,2026", `"C:\",0,2026`, "José", `"a\""b",José`, ",a\n", "\n", ",b\n", "\n"),
		"printed by psql":        replace(",", " | ", "note\n", "note\n---+---+---\n") + "(2 rows)\n",
		"printed by MySQL":       "+---+---+\n| " + replace(",", " | ", "note\n", "note |\n+---+---+\n| ", "a\n", "a |\n| ", "b\n", "b |\n+---+---+\n"),
		"in a code fence":        "```csv\n" + clean + "```\n",
		"from a data frame":      replace("\n0,", "\n0.0,"),
		"accent apart":           replace("é", "e\u0301"),
		"unseen characters":      replace("José", "\u200EJo\u00ADsé\u200B\u00A0", "user_id", "user_id\u200B"),
		"quoted padding":         replace("José", "\" José \""),
		"padded with NULs":       replace("José", "José\x00\x00"),
		"damage in JSON":         `{"user_id":0.0,"time":1767366245,"a":"\ud83d","a":"caf` + "\xe9" + `","\ud83d":1}` + "\n" + `{"user_id":" José","time":"2026-01-13T03:04:05Z"}`,
		"bare quote in a note":   replace(",a", `,5" disk`),
		"Latin-1 in a note":      replace(",a", ",caf\xe9"),
		"two files joined":       replace("a\n", "a\n\uFEFFuser_id,time,note\n"),
		"JSON array":             "\uFEFF[" + `{"user_id":0,"time":1767366245},{"user_id":"José","time":"2026-01-13T03:04:05Z"}]`,
		"indented objects":       "{\r\n \"user_id\": 0,\r\n \"time\": 1767366245\r\n}\r\n" + `{"user_id":"José","time":"2026-01-13T03:04:05Z"}`,
		"tabs and a stray quote": replace(",a", "\t\"a", ",", "\t"),
		"JSON Lines":             "\n" + `{"user_id":0,"time":1767366245,"x":{"time":1}}` + "\r\n\n" + `{"Time":"2026-01-13T03:04:05Z","userId":"Jos\u00e9"}`,
	}
}

func TestEverySavedFormGivesTheSameRows(t *testing.T) {
	want := []string{"0@2026-01-02 15:04:05", "José@2026-01-13 03:04:05"}
	for name, file := range savedForms(t) {
		if got := read(iotest.OneByteReader(strings.NewReader(file)), options()); !slices.Equal(got, want) {
			t.Errorf("%s: rows = %q, want %q", name, got, want)
		}
	}
}

const header = "user_id,time\n"

var badFiles = map[string]string{
	"":                                        "the file is empty",
	"Report\nid,time\n":                       `no column "user_id"; name columns of the header, which seems to be line 2`,
	"user_id,time,user_id\n":                  "more than once",
	"User ID,time,USER_ID\n":                  "more than once",
	"u\x00s\x00e\x00r\x00":                    "not UTF-8 text",
	"rows:\n" + `[{"user_id":1}]`:             "does not start with a row",
	header + "\n,2026-01-02\n":                "line 3: the ID is empty",
	header + "Jos\xe9,2026-01-02\n":           `line 2: the ID "Jos\xe9" is not UTF-8`,
	header + "Jos\uFFFD,2026-01-02\n":         "replacement character",
	header + "2\n":                            "line 2: the number of values in the row \"2\" is 1, not 2",
	header + "Doe, J,2026-01-02\n":            "is 3, not",
	"time,user_id,note\n2026-01-02,hi\n":      "is 2, not",
	header + "\"a\"b,2026-01-02\n":            "starts with a quote",
	header + "\"a,2026-01-02\nb":              "line 2: a quote is never closed",
	header + "1,2020-01-02\n":                 "--keep-days",
	header + "1,2026-11-02 12:06\n":           "is in the future",
	`{"user_id":1.5,"time":1767366245}`:       "neither a string nor an integer",
	`{"user_id":1e3,"time":1767366245}`:       "neither a string nor an integer",
	`{"user_id":null,"time":1767366245}`:      "empty, null or absent",
	`{"user_id":1,"user_id":2,"time":1}`:      "more than once",
	`{"user_id":"a\ud83d","time":1767366245}`: "half a character",
	`{"user_id":true,"time":1767366245}`:      "neither a string nor a number",
	`{"user_id":1,"time":1767366245,"a":NaN}`: "invalid character 'N'",
	`{'user_id':1,'time':1767366245}`:         "not one JSON object",
	`{"user_id":1}`:                           `no key "time"`,
	`{"user_id":1,"time":1767366245}{}`:       "not one JSON object",
	`{"user_id":1,"time":1767366245`:          "not one JSON object",
}

func TestBadFileNamesLineAndCause(t *testing.T) {
	for file, want := range badFiles {
		if got := readText(file, options()); !strings.Contains(got, want) || strings.Contains(got, "@") {
			t.Errorf("reading %q gave %q, want only an error with %q", file, got, want)
		}
	}
}

func TestTheRowsAfterABadOneAreRead(t *testing.T) {
	expectOutcomes(t, options(), []fileCase{{"CSV", header + "1,noon\n2,DAY\n,DAY\n3,\n4,DAY\n", "skip 2, 2, skip 4, skip 5, 4", ""}})
}

// endless repeats one byte.
type endless byte

func (e endless) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = byte(e)
	}
	return len(into), nil
}

func TestEndlessRowIsRefused(t *testing.T) {
	for start, filler := range map[string]endless{header: 'x', header + `"`: '\n', `{"user_id":"`: 'x', `[{"user_id":"`: 'x'} {
		if got := read(io.MultiReader(strings.NewReader(start), filler), options()); len(got) != 1 || !strings.Contains(got[0], "1 MiB") {
			t.Errorf("endless row after %q gave %.200q, want one error", start, got)
		}
	}
}

func TestRowCutShortByAFailedReadIsNotTaken(t *testing.T) {
	file := io.MultiReader(strings.NewReader("time,user_id\n2026-01-02,123"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got := read(file, options()); len(got) != 1 || !strings.Contains(got[0], "unexpected EOF") {
		t.Errorf("got %q, want only the read error", got)
	}
}

func FuzzRead(f *testing.F) {
	for _, file := range savedForms(f) {
		f.Add(file)
	}
	for file := range badFiles {
		f.Add(file)
	}
	for written := range readableTimes {
		f.Add(header + `1,"` + written + `"`)
	}
	f.Fuzz(func(t *testing.T, file string) {
		last := importer.RowStart{}
		for row, err := range importer.Read(strings.NewReader(file), options()) {
			if err != nil {
				continue
			}
			if ident.Check(row.ID) != nil || (row.Line <= last.Line && row.Item <= last.Item) || row.At.After(now.Add(5*time.Minute)) || row.At.Before(now.AddDate(0, 0, -401)) {
				t.Fatalf("after line %d came a row that cannot be marked: %+v", last.Line, row)
			}
			last = row.RowStart
		}
	})
}

func TestWideRowNeverShiftsTheIDSilently(t *testing.T) {
	const names, wide, sound = "time,name,user_id,note\n", "2026-01-02,Doe,John,5,\n", "2026-01-02,Ann,6,\n"
	padded := strings.NewReplacer("\n", ",,\n").Replace
	for _, c := range []struct{ name, file, want string }{
		{"first", names + wide + sound, "John, stop"},
		{"last", names + sound + wide, "6, skip 3"},
		{"under an unnamed column", "time,name,user_id,note,\n" + wide + sound, "John, stop"},
		{"among padded rows", names + padded(sound+wide), "6, skip 3"},
		{"only padding", names + padded(sound+sound), "6, 6"},
		{"padded like the header", padded(names + sound + sound), "6, 6"},
		{"beside another date", "name,user_id,created,time,note\nAnn,6,2026-01-01,2026-01-02,\nDoe,John,5,2026-01-01,2026-01-02,\n", "6, skip 3"},
		{"by R's row names", "user_id,created,time,note\n1,ann,2026-01-01,2026-01-02,\n", "skip 2"},
		{"far down", names + strings.Repeat(wide, 1001) + sound + sound, strings.Repeat("John, ", 1001) + "stop"},
	} {
		if all, _ := outcome(c.file, options()); all != c.want {
			t.Errorf("%s: got %.100q, want %.100q", c.name, all, c.want)
		}
	}
}
