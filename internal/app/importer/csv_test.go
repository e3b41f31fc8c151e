package importer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/importer"
)

// outcome lists in order each ID, skipped row and stop, and returns the messages apart.
func outcome(file string, with importer.Options) (steps, messages string) {
	var got []string
	for row, err := range importer.Read(strings.NewReader(file), with) {
		step := row.ID
		if bad, ok := errors.AsType[*importer.RowError](err); ok {
			step = fmt.Sprint("skip ", bad.Line)
		} else if err != nil {
			step = "stop"
		}
		got = append(got, step)
		if err != nil {
			messages += err.Error() + "\n"
		}
	}
	return strings.Join(got, ", "), messages
}

type fileCase struct{ name, file, want, mention string }

// expectOutcomes reads DAY in a file as a date.
func expectOutcomes(t *testing.T, with importer.Options, cases []fileCase) {
	t.Helper()
	for _, c := range cases {
		steps, messages := outcome(strings.ReplaceAll(c.file, "DAY", "2026-01-02"), with)
		if steps != c.want || !strings.Contains(messages, c.mention) {
			t.Errorf("%s: got %.200q and %.500q, want %.200q and a mention of %q", c.name, steps, messages, c.want, c.mention)
		}
	}
}

const searches = "user_id,time,search\n"

var tabs = strings.NewReplacer(",", "\t").Replace

func TestStrayQuotesBetweenTabsAreText(t *testing.T) {
	expectOutcomes(t, options(), []fileCase{
		{"closed rows later", tabs(searches + "a,DAY,\"red shoes\nb,DAY,socks\nc,DAY,27\"\nd,DAY,bag\n"), "a, b, c, d", ""},
		{"closed on the next row", tabs(searches + "a,DAY,\"red\n\nb,DAY,27\"\n,DAY,x\n"), "a, b, skip 5", ""},
		{"never closed", tabs(searches + "a,DAY,\"red\nb,DAY\nc,DAY,\"\n"), "a, b, c", ""},
		{"around a word", tabs(searches + "a,DAY,\"red\" shoes\n"), "a", ""},
		{"before the time", tabs("user_id,search,time\na,\"red,DAY\nb,27\",DAY\n"), "a, b", ""},
		{"in two cells of a row", tabs("user_id,from,to,time\na,\"red,27\",DAY\n"), "skip 2", "is 3, not 4"},
		{"beside a quoted ID", tabs(searches + "\"a\",DAY,\"red\nb,DAY,x\n"), "a, b", ""},
		{"in the ID", tabs(searches + "\"a,DAY,x\nb\",DAY,x\n"), "skip 2, b\"", "starts with a quote"},
	})
}

func TestQuotesAroundLinesThatLookLikeRowsNeedAFlag(t *testing.T) {
	for _, c := range []struct{ name, file, asRows, asValue string }{
		{"last column", searches + "a,DAY,\"red\nb,DAY,x\nc,DAY,27\"\nd,DAY,x\n", "a, b, c, d", "a, d"},
		{"two rows", searches + "a,DAY,\"red\nb,DAY,27\"\n", "a, b", "a"},
		{"semicolons", "user_id;time;search\na;DAY;\"red\nb;DAY;27\"\n", "a, b", "a"},
		{"short rows", "user_id,time,search,note\na,DAY,\"red\nb,DAY,27\"\n", "a, b", "a"},
		{"closed in another column", "user_id,time,a,b\na,DAY,x,\"red\nb,DAY,27\",x\n", "a, b", "skip 2"},
		{"closed inside a value", searches + "a,DAY,\"red\nb,DAY,27\" wide\n", "a, b", "stop"},
		{"closed by a quoted value", searches + "a,DAY,\"red\nb,DAY,\"x\"\n", "a, b", "stop"},
		{"never closed", searches + "a,DAY,\"red\nb,DAY,x\n", "a, b", "stop"},
		{"another row's time", "user_id,search,time\na,\"red,DAY\nb,27\",2026-01-03\n", "a, b", "a"},
		{"another row's ID", "time,search,user_id\nDAY,\"red,a\nDAY,27\",b\n", "a, b", "b"},
	} {
		with := options()
		expectOutcomes(t, with, []fileCase{{c.name, c.file, "stop", "--no-multiline"}})
		with.Multiline = new(false)
		expectOutcomes(t, with, []fileCase{{c.name + ", as rows", c.file, c.asRows, ""}})
		with.Multiline = new(true)
		expectOutcomes(t, with, []fileCase{{c.name + ", as a value", c.file, c.asValue, ""}})
	}
}

func TestValuesOverSeveralLinesAreNoStrayQuotes(t *testing.T) {
	for _, separate := range []func(string) string{strings.Clone, tabs} {
		expectOutcomes(t, options(), []fileCase{
			{"last", separate(searches + "a,DAY,\"one\n\ntwo, three\"\n,DAY,x\nb,DAY,x\n"), "a, skip 5, b", ""},
			{"first", separate("note,user_id,time\n\"one\ntwo\",a,DAY\n"), "a", ""},
			{"between", separate("user_id,note,time\na,\"one\ntwo\",DAY\n"), "a", ""},
			{"before another date", separate("user_id,time,note,due\na,DAY,\"one\ntwo\",DAY\n"), "a", ""},
			{"with a date on a line", separate("time,user_id,note\nDAY,a,\"due\nDAY\nat noon\"\n"), "a", ""},
			{"a separator in quotes", separate("user_id,time,note,due\na,DAY,\"one,two\"\n"), "a", ""},
		})
	}
}

func TestJoinedFilesAreReadByTheirOwnHeaders(t *testing.T) {
	const first = "user_id,org,time\n1,50,DAY\n"
	expectOutcomes(t, options(), []fileCase{
		{"reordered", first + "org,user_id,time\n50,2,DAY\n", "1, 2", ""},
		{"and back", first + "time,user_id\nDAY,2\n" + first, "1, 2, 1", ""},
		{"a column added", first + "plan,user_id,org,time\npro,2,50,DAY\n", "1, 2", ""},
		{"spelled otherwise", first + "\uFEFFUser ID,Org,Time\n2,50,DAY\n", "1, 2", ""},
		{"another separator", first + "\"org\";\"user_id\";\"time\"\n50;2;DAY\n", "1, 2", ""},
		{"among padded rows", "user_id,org,time\n1,50,DAY,\n3,50,DAY,\norg,user_id,time\n50,2,DAY\n", "1, 3, 2", ""},
		{"without the ID", first + "org,account,time\n50,2,DAY\n", "1, stop", `line 3 seems to be the header of another file, but there is no column "user_id"`},
		{"without the time", first + "org,user_id,date\n50,2,DAY\n", "1, stop", `no column "time"`},
		{"with the ID twice", first + "user_id,user_id,time\n50,2,DAY\n", "1, stop", "more than once"},
		{"renamed in place", first + "account,org,time\n2,50,DAY\n", "1, stop", `no column "user_id"`},
		{"two renamed", first + "org_id,uid,time\n50,2,DAY\n", "1, stop", `no column "user_id"`},
		{"one moved, the others renamed", first + "team,user_id,timestamp\n50,2,DAY\n", "1, stop", `no column "time"`},
		{"such a word in a row without a time", first + "ann,user_id,\n7,time,never\n2,50,DAY\n", "1, skip 3, skip 4, 2", ""},
		{"an index column first", ",user_id,org,time\n0,1,50,DAY\n,org,account,time\n0,50,2,DAY\n", "1, stop", `no column "user_id"`},
		{"new names after an index column", "user_id,time,page\n1,DAY,a\n,ts,uid\n0,DAY,200\n", "1, skip 3, 0", `the time "ts"`},
		{"a row of such words", first + "time,user_id,DAY\n", "1, time", ""},
	})
}

func TestNamedEncoding(t *testing.T) {
	for name, cases := range map[string][]fileCase{
		"windows-1252": {
			{"CSV", header + "S\xf8ren,DAY\n\x80,DAY\n", "Søren, €", ""},
			{"JSON Lines", `{"time":"DAY","user_id":"S` + "\xf8" + `ren"}`, "Søren", ""},
			{"an array", `[{"time":"DAY","user_id":"S` + "\xf8" + `ren"}]`, "Søren", ""},
			{"a byte-order mark wins", "\uFEFF" + header + "Søren,DAY\n", "Søren", ""},
		},
		"Shift_JIS": {
			{"a second byte that is a separator", "user_id|time\n\x83\x7c|DAY\n", "ポ", ""},
			{"no such character", header + "a\xff,DAY\n", "skip 2", "check --encoding"},
			{"no such character in JSON", `{"time":"DAY","user_id":"a` + "\xff" + `"}`, "skip 1", "check --encoding"},
		},
		"utf-16le": {{"no byte-order mark", strings.Join(strings.Split(header+"a,2026-01-02\n", ""), "\x00") + "\x00", "a", ""}},
	} {
		with := options()
		if err := with.Encoding.UnmarshalText([]byte(name)); err != nil {
			t.Fatal(err)
		}
		expectOutcomes(t, with, cases)
	}
}

func TestRefusalOfAnotherEncodingNamesTheFlag(t *testing.T) {
	with := options()
	with.Columns.Event = "event"
	const names = "user_id,time,event\n"
	expectOutcomes(t, with, []fileCase{
		{"ID", names + "S\xf8ren,DAY,a\n", "skip 2", "--encoding"},
		{"event", names + "a,DAY,caf\xe9\n", "skip 2", "--encoding"},
		{"time", names + "a,DAY\xa010:00,a\n", "skip 2", "--encoding"},
		{"header", "us\xe9r,time,event\n", "stop", "--encoding"},
		{"JSON", `{"time":"DAY","event":"a","user_id":"S` + "\xf8" + `ren"}`, "skip 1", "--encoding"},
	})
}
