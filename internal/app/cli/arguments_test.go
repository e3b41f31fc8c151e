package cli

import (
	"io"
	"reflect"
	"strings"
	"testing"
)

func TestAnEmptyVariableIsUnset(t *testing.T) {
	term := console{out: io.Discard, err: io.Discard}
	flagValues := func(t *testing.T, line string) any {
		t.Helper()
		parsed, err := parse(newParser(t.Context(), term), strings.Fields(line), term)
		if err != nil {
			t.Fatal(err)
		}
		return parsed.Selected().Target.Interface()
	}
	required := map[string]string{"mark": "1", "counts": "review", "seen": "1", "activity": "1", "forget": "1", "drop-event": "review", "backup": "-", "restore": "-",
		"import": "log.csv --id-column id --time-column time"}
	for _, command := range newParser(t.Context(), term).Model.Children {
		t.Run(command.Name, func(t *testing.T) {
			line := command.Name + " " + required[command.Name]
			want := flagValues(t, line)
			for _, flag := range command.Flags {
				if len(flag.Envs) == 0 || flag.Tag.Has("nonempty") {
					continue
				}
				t.Setenv(flag.Envs[0], "")
				if got := flagValues(t, line); !reflect.DeepEqual(got, want) {
					t.Errorf("with an empty %s the flags are %+v, want %+v", flag.Envs[0], got, want)
				}
			}
		})
	}
}

func TestServeRefusesAnEmptyVariableWhoseDefaultWouldLoseMarksOrOpenTheServer(t *testing.T) {
	term := console{out: io.Discard, err: io.Discard}
	for _, flag := range []string{"redis", "data", "spool", "prefix", "zone", "token", "mark-token", "read-token"} {
		name := "ROLLCALL_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
		t.Setenv(name, "")
		if _, err := parse(newParser(t.Context(), term), []string{"serve"}, term); err == nil || !strings.Contains(err.Error(), name+" is set but empty") {
			t.Errorf("serve with an empty %s = %v", name, err)
		}
		t.Setenv(name, "")
		if _, err := parse(newParser(t.Context(), term), []string{"serve", "--" + flag, "UTC"}, term); err != nil {
			t.Errorf("serve --%s with an empty %s = %v", flag, name, err)
		}
	}
}

func TestAnEmptyVariableDoesNotGiveARequiredFlag(t *testing.T) {
	t.Setenv("ROLLCALL_ID_COLUMN", "")
	expectFailure(t, "missing flags: --id-column", "import", "log.csv", "--time-column", "time")
}
