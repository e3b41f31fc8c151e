package importer_test

import (
	"strings"
	"testing"
)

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
