package cli

import (
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func newSilentParser(t *testing.T) *kong.Kong {
	return newParser(t.Context(), console{out: io.Discard, err: io.Discard})
}

// expectWrongUsage wants exit code 2, and one line that has each of the mentions and no secret.
func expectWrongUsage(t *testing.T, line string, mentions ...string) {
	t.Helper()
	stdout, stderr, code := run(t, strings.Fields(line)...)
	ok := code == exitUsage && stdout == "" && strings.Count(stderr, "\n") == 1 && !strings.Contains(stderr, "s3cret")
	for _, mention := range mentions {
		ok = ok && strings.Contains(stderr, mention)
	}
	if !ok {
		t.Errorf("rollcall %s = %q, exit %d, stderr %q; want wrong usage with %q", line, stdout, code, stderr, mentions)
	}
}

func TestAFlagThatTakesOneValueIsRefusedWhenRepeated(t *testing.T) {
	startServer(t)
	expectWrongUsage(t, "count --event a --event=c --event b", "--event")
	expectWrongUsage(t, "count --event b --event=b", "--event")
	expectWrongUsage(t, "list --event b --limit 1 --limit 2", "--limit")
	expectWrongUsage(t, "mark 1 --sync --sync=false", "--sync")
	expectWrongUsage(t, "forget --file - --multiline --no-multiline", "--multiline")
	expectWrongUsage(t, "count --token s3cret-1 --token s3cret-2", "--token")
	expectWrongUsage(t, "count --server user:s3cret@localhost --server http://localhost?key=s3cret", "--server")
	expectWrongUsage(t, "serve --redis s3cret-1 --redis s3cret-2 --bridge needs-a-zone", "--redis is given more")

	expectOutput(t, "accepted 1\n", "mark", "1")
	expectStderr(t, "segment --all period=today --all last=5m")
}

func TestAClientIsRefusedWhileAVariableThatTheReleaseReadIsSet(t *testing.T) {
	startServer(t)
	const importing = "import log.csv --id-column id --time-column time"
	for _, c := range []struct{ variable, value, command, cure string }{
		{"ROLLCALL_EVENT", "a", "export", "use --event"},
		{"ROLLCALL_EVENT", "a", "mark 1", "use --event"},
		{"ROLLCALL_EVENT", "a", "count --event active", "use --event"},
		{"ROLLCALL_EVENT", "a", importing, "use --event"},
		{"ROLLCALL_PERIOD", "today", "count", "use --period"},
		{"ROLLCALL_MAX_AGE", "1s", "count", "use --max-age"},
		{"ROLLCALL_STEP", "day", "series", "use --step"},
		{"ROLLCALL_NONE", "period=yesterday", "segment --all period=today", "use --none"},
		{"ROLLCALL_SKIP_BAD_ROWS", "true", importing, "use --skip-bad-rows"},
		{"ROLLCALL_TIME_ZONE", "Asia/Shanghai", importing, "use --time-zone"},
		{"ROLLCALL_ID_COLUMN", "id", "import log.csv --time-column time", "use --id-column"},
		{"ROLLCALL_JSON", "true", "export", "use --json"},
		{"ROLLCALL_SYNC", "true", "mark 1", "use --sync"},
		{"ROLLCALL_LIMIT", "1", "list", "use --limit"},
		{"ROLLCALL_LIMIT", "1", "export", "has no --limit"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			expectWrongUsage(t, c.command, c.variable, c.cure)
		})
	}
	expectOutput(t, "0\n", "count")
}

func TestAVariableThatACommandNeverReadDoesNotStopIt(t *testing.T) {
	startServer(t)
	t.Setenv("ROLLCALL_LAST", "")
	expectStderr(t, "count")

	t.Setenv("ROLLCALL_EVENT", "a")
	expectStderr(t, "events")
	t.Setenv("ROLLCALL_JSON", "true")
	expectOutput(t, "ok\n", "health")
}

func TestTheVariablesOfServeStopNoClient(t *testing.T) {
	model := newSilentParser(t).Model
	for _, flag := range commandOf(model, []string{"serve"}).Flags {
		t.Setenv(flag.Envs[0], "1")
	}
	for _, command := range model.Children {
		if err := refuseRemovedVariables(command); err != nil {
			t.Error(err)
		}
	}
}

func TestAClientHasVariablesOnlyForReachingTheServer(t *testing.T) {
	for _, command := range newSilentParser(t).Model.Children {
		for _, flag := range command.Flags {
			want := command.Name == "serve" || flag.Name == "server" || flag.Name == "token"
			if got := len(flag.Envs) > 0; got != want {
				t.Errorf("%s --%s has the variables %q", command.Name, flag.Name, flag.Envs)
			}
		}
	}
}

func TestAnEmptyVariableIsUnset(t *testing.T) {
	redistest.Slow(t)
	flagValues := func(name string) any {
		t.Helper()
		parsed, err := parse(newSilentParser(t), []string{name})
		if err != nil {
			t.Fatal(err)
		}
		return parsed.Selected().Target.Interface()
	}
	for _, name := range []string{"serve", "health"} {
		want := flagValues(name)
		for _, flag := range commandOf(newSilentParser(t).Model, []string{name}).Flags {
			if flag.Tag.Has("nonempty") {
				continue
			}
			t.Setenv(flag.Envs[0], "")
			if got := flagValues(name); !reflect.DeepEqual(got, want) {
				t.Errorf("with an empty %s the flags of %s are %+v, want %+v", flag.Envs[0], name, got, want)
			}
		}
	}
}

func TestServeRefusesAnEmptyVariableWhoseDefaultWouldLoseMarksOrOpenTheServer(t *testing.T) {
	for _, flag := range []string{"redis", "data", "spool", "prefix", "zone", "token", "mark-token", "read-token"} {
		name := "ROLLCALL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
		t.Setenv(name, "")
		_, err := parse(newSilentParser(t), []string{"serve"})
		if err == nil || !strings.Contains(err.Error(), name+" is set but empty") {
			t.Errorf("serve with an empty %s = %v", name, err)
		}
		t.Setenv(name, "")
		if _, err := parse(newSilentParser(t), []string{"serve", "--" + flag, "UTC"}); err != nil {
			t.Errorf("serve --%s with an empty %s = %v", flag, name, err)
		}
	}
}

func TestAnEmptyVariableDoesNotGiveARequiredFlag(t *testing.T) {
	t.Setenv("ROLLCALL_ID_COLUMN", "")
	expectFailure(t, "missing flags: --id-column", "import", "log.csv", "--time-column", "time")
}
