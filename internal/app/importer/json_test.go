package importer_test

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rollcall/rollcall/internal/app/importer"
	"github.com/rollcall/rollcall/internal/testkit"
)

func TestNestedKeys(t *testing.T) {
	with := options()
	with.Columns = importer.Columns{ID: "props.user.id", Time: "props.time"}
	row := func(members string) string { return `{"props.time":"DAY",` + members + `}` }
	expectOutcomes(t, with, []fileCase{
		{"nested", `{"props":{"time":"DAY","user":{"id":9007199254740993}}}`, "9007199254740993", ""},
		{"in an array", `[{"props":{"time":"DAY","user":{"id":"a"}}}]`, "a", ""},
		{"spelled otherwise", row(`"Props":{"User":{"ID":"a"}}`), "a", ""},
		{"a key with dots wins", row(`"props":{"user":{"id":"nested"}},"props.user.id":"flat"`), "flat", ""},
		{"further down too", row(`"props":{"user":{"id":"nested"},"user.id":"flat"}`), "flat", ""},
		{"a longer key that leads nowhere", row(`"props.user":{"name":"x"},"props":{"user":{"id":"a"}}`), "a", ""},
		{"missing", row(`"props":{"user":{"name":"x"}}`), "skip 1, stop", `in every row so far, there is no key "props.user.id"; the object's keys are "props.time,props,props.user,props.user.name"`},
		{"null on the way", row(`"props":null`), "skip 1, stop", "no key"},
		{"a value on the way", row(`"props":{"user":7}`), "skip 1", "leads through 7"},
		{"twice", row(`"props":{"user":{"id":1,"id":2}}`), "skip 1", "more than once"},
		{"an object", row(`"props":{"user":{"id":{"$oid":"a"}}}`), "skip 1", "after a dot"},
	})
	with.Columns = importer.Columns{ID: "id", Time: "time"}
	expectOutcomes(t, with, []fileCase{{"the exact spelling wins", `{"ID":1,"Id":2,"id":3,"I_D":4,"time":"DAY"}`, "3", ""}})
}

func TestJSONArrays(t *testing.T) {
	const a, b = `{"user_id":"a","time":"DAY"}`, `{"user_id":"b","time":"DAY"}`
	const indented = "{\n  \"user_id\": \"a\",\n  \"time\": \"DAY\"\n}"
	expectOutcomes(t, options(), []fileCase{
		{"empty", " [ ]\n", "", ""},
		{"joined", "[]\n[" + a + "]\n[" + b + "][]", "a, b", ""},
		{"bad rows on one line", "[" + a + ",null,[" + a + `],{"user_id":"c"},` + b + "]", "a, skip 1, skip 1, skip 1, b", "line 1, item 4: there is no key"},
		{"a bad row's line", "\n[\n" + strings.Repeat(indented+",\n", 500) + "{\n\"user_id\":1.5,\"time\":1}\n]", strings.Repeat("a, ", 500) + "skip 2003", "item 501"},
		{"another encoding", `[{"user_id":"Jos` + "\xe9" + `","time":"DAY"},` + b + "]", "skip 1, b", "--encoding"},
		{"cut after a row", "[" + a + ",\n" + b, "a, b, stop", "line 2, item 3: the file ends"},
		{"cut inside a row", "[" + a + "," + b[:9], "a, stop", "item 2: the file ends"},
		{"a comma missing", "[" + a + b + "]", "a, stop", "item 2: the JSON is broken"},
		{"text after the end", "[" + a + "]\ndone", "a, stop", "broken"},
		{"a bracket too many", "[" + a + "]]", "a, stop", "broken"},
		{"inside an object", `{"rows":[` + a + "]}", "skip 1, stop", "jq -c"},
		{"inside an indented object", "{\n\"rows\": [" + a + "]}", "skip 1, stop", "jq -c"},
		{"a title in brackets", "[Report]\n" + header + "a,DAY\n", "a", ""},
	})
}

func TestFailedReadOfAnArrayIsNotItsEnd(t *testing.T) {
	for _, failure := range []error{io.ErrUnexpectedEOF, io.ErrClosedPipe} {
		file := io.MultiReader(strings.NewReader(`[{"user_id":1,"time":"2026-01-02"}]`), iotest.ErrReader(failure))
		if got := read(file, options()); len(got) != 2 || !strings.Contains(got[1], "whole") {
			t.Errorf("after %v came %q, want a row and an error", failure, got)
		}
	}
}

// madeArray writes an array as it is read, so that the file itself takes no memory.
type madeArray struct {
	format  string
	left    int
	pending []byte
}

func (m *madeArray) Read(into []byte) (int, error) {
	if len(m.pending) == 0 {
		if m.left == 0 {
			return 0, io.EOF
		}
		m.left--
		m.pending = fmt.Appendf(nil, m.format+",", m.left)
		if m.left == 0 {
			m.pending[len(m.pending)-1] = ']'
		}
	}
	n := copy(into, m.pending)
	m.pending = m.pending[n:]
	return n, nil
}

func TestArrayOfTenTimesTheRowsTakesTheSameMemory(t *testing.T) {
	testkit.InChildProcess(t, func(liveHeap func() int64) {
		for name, format := range map[string]string{
			"one line": `{"user_id":"u%[1]d","time":1767366245,"key%[1]d":1}`,
			"indented": "\n  {\n    \"user_id\": \"u%[1]d\",\n    \"time\": 1767366245,\n    \"key%[1]d\": 1\n  }",
		} {
			held := func(rows int) (most int64) {
				before, seen := liveHeap(), 0
				for _, err := range importer.Read(io.MultiReader(strings.NewReader("["), &madeArray{format: format, left: rows}), options()) {
					if err != nil {
						t.Fatal(err)
					}
					seen++
					if seen == 1 || seen%(rows/2) == 0 {
						most = max(most, liveHeap()-before)
					}
				}
				if seen != rows {
					t.Fatalf("%s: read %d rows, want %d", name, seen, rows)
				}
				return most
			}
			// The margin is less than two bytes for each further row.
			small, large := held(2_000), held(20_000)
			t.Logf("%s: %d bytes, and %d for ten times the rows", name, small, large)
			if large > small+32<<10 {
				t.Errorf("%s: memory grew with the rows", name)
			}
		}
	})
}

func TestATimeThatIsAnObjectPointsToItsKeys(t *testing.T) {
	expectOutcomes(t, options(), []fileCase{{"from MongoDB", `{"user_id":1,"time":{"$date":"DAY"}}`, "skip 1", "name a key inside it after a dot"}})
}
