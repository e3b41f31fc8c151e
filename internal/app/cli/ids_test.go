package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// expectFirstColumn compares, in any order, what stands before the first comma of each line.
func expectFirstColumn(t *testing.T, want []string, args ...string) {
	t.Helper()
	stdout, stderr, code := run(t, args...)
	var got []string
	for line := range strings.Lines(stdout) {
		cell, _, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ",")
		got = append(got, cell)
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) || code != 0 {
		t.Errorf("rollcall %q = %q, exit %d, stderr %q; want %q", args, got, code, stderr, want)
	}
}

func TestAwkwardIDsThroughEveryCommand(t *testing.T) {
	redistest.Slow(t)
	startServerInMarch(t)
	ids := []string{
		"-100123", "0", "268435455", "268435456", "4294967296", "9007199254740993", "18446744073709551615",
		"007", "Ann", "ann", "a/b c", "{x}", "用户", ".", "..", "../marks", "%2F", "a?b#c",
	}
	cells := slices.Clone(ids)
	for _, converted := range []string{"-100123", "9007199254740993", "18446744073709551615", "007"} { // by a spreadsheet
		cells[slices.Index(ids, converted)] = "'" + converted
	}
	expectOutput(t, "accepted 18\n", slices.Concat([]string{"mark"}, ids, []string{"--sync"})...)
	expectOutput(t, "18\n", "count")
	expectFirstColumn(t, ids, "segment", "--any", "period=today", "--limit", "5")
	expectFirstColumn(t, append([]string{"id"}, cells...), "segment", "--all", "period=today", "--with-last-seen", "--csv")
	expectOutput(t, "from,to,count,partial\n2026-03-10T00:00:00Z,2026-03-11T00:00:00Z,18,true\n", "series", "--period", "today", "--csv")
	expectOutput(t, "from,to,size,partial,returned_0\n2026-03-10T00:00:00Z,2026-03-11T00:00:00Z,18,true,18\n", "retention", "--period", "today", "--csv")
	for i, id := range ids {
		expectFirstColumn(t, ids[i:], "list")
		expectOutput(t, "id,last_seen,precision\n"+cells[i]+",2026-03-10T18:00:00Z,minute\n", "seen", id, "--csv")
		expectOutput(t, "forgot "+id+"\n", "forget", id)
	}
	expectOutput(t, "", "list")
}

func TestIDsAndFlagsInAnyOrder(t *testing.T) {
	startServer(t)
	expectOutput(t, "accepted 4\n", "mark", "1", "--event", "a", "-2", "--sync", "-3", "--", "--json")
	expectFirstColumn(t, []string{"1", "-2", "-3", "--json"}, "list", "--event=a")
	expectOutput(t, `{"forgotten":"--json","known":1}`+"\n", "forget", "--json", "--", "--json")
	expectFailure(t, "-x", "mark", "-x")
	expectFailure(t, "empty", "forget", "")
	expectFailure(t, "UTF-8", "seen", "\xff")
}

func TestEvents(t *testing.T) {
	startServer(t)
	expectOutput(t, "accepted 1\n", "mark", "1", "--event", "a")
	expectOutput(t, "accepted 1\n", "mark", "2", "--event", "a:b")
	expectFailure(t, "a{b}", "mark", "3", "--event", "a{b}")
	expectOutput(t, "1\n", "list", "--event", "a")
	expectOutput(t, "a\na:b\nactive\n", "events")
	expectOutput(t, "event\na\na:b\nactive\n", "events", "--csv")
	expectOutput(t, `{"events":["a","a:b","active"]}`+"\n", "events", "--json")
}

func TestFormulasStayTextInCSV(t *testing.T) {
	startServerInMarch(t)
	expectOutput(t, "accepted 5\n", "mark", "--", "=1+1", "@a", "-1+1", "-100123", "'x")
	want := []string{"id", "'=1+1", "'@a", "'-1+1", "'-100123", "''x"}
	expectFirstColumn(t, want, "list", "--csv")
	expectFirstColumn(t, want, "segment", "--all", "last=5m", "--csv")
	expectFirstColumn(t, want, "segment", "--all", "last=5m", "--csv", "--with-last-seen")
	expectOutput(t, "id,last_seen,precision\n'=1+1,2026-03-10T18:00:00Z,minute\n\"a,\"\"b\"\"\",,\n", "seen", "--csv", "=1+1", `a,"b"`)
}

func TestEveryEmptyFlagIsRefused(t *testing.T) {
	redistest.Slow(t)
	startServer(t)
	t.Setenv("ROLLCALL_LISTEN", "127.0.0.1:0")
	expectFailure(t, "--last is empty", "count", "--last", "")
	for _, command := range newParser(t.Context(), console{}).Model.Children {
		for _, flag := range slices.DeleteFunc(slices.Clone(command.Flags), (*kong.Flag).IsBool) {
			expectFailure(t, "--"+flag.Name+" is empty", command.Name, "--"+flag.Name, "")
			expectFailure(t, "--"+flag.Name+" is empty", command.Name, "--"+flag.Name+"=")
		}
	}
}
