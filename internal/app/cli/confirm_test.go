package cli

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// typeIn makes text the standard input, and says which of that and standard error are terminals.
func typeIn(t *testing.T, text string, inputIsTerminal, errorIsTerminal bool) {
	input, err := os.Open(fileWith(t, text))
	if err != nil {
		t.Fatal(err)
	}
	stdin, detect := os.Stdin, isTerminal
	t.Cleanup(func() {
		os.Stdin, isTerminal = stdin, detect
		_ = input.Close()
	})
	os.Stdin = input
	isTerminal = func(stream io.Writer) bool {
		if stream == input {
			return inputIsTerminal
		}
		return errorIsTerminal
	}
}

func TestRemovalsAskFirstOnATerminal(t *testing.T) {
	redistest.Slow(t)
	t.Setenv("ROLLCALL_YES", "true")
	for question, command := range map[string][]string{
		`Drop the event "a"`:               {"drop-event", "a"},
		"Erase 2 users from every event":   {"forget", "--file", fileWith(t, "1\nann\n1\n")},
		`Erase 2 users from the event "a"`: {"forget", "ann", "--file", fileWith(t, "1\n"), "--event", "a"},
	} {
		for _, c := range []struct {
			name, typed, flag                string
			inputIsTerminal, errorIsTerminal bool
			asks, removes                    bool
		}{
			{"y", "y\n", "", true, true, true, true},
			{"yes", " YES\r\n", "", true, true, true, true},
			{"no", "n\n", "", true, true, true, false},
			{"only Enter", "\n", "", true, true, true, false},
			{"another word", "yesterday\n", "", true, true, true, false},
			{"end of input", "y", "", true, true, true, false},
			{"the flag", "n\n", "--yes", true, true, false, true},
			{"input from a pipe", "n\n", "", false, true, false, true},
			{"standard error captured", "n\n", "", true, false, false, true},
		} {
			t.Run(question+"/"+c.name, func(t *testing.T) {
				startOperatedServer(t)
				expectOutput(t, "accepted 2\n", "mark", "1", "ann", "--event", "a", "--sync")
				typeIn(t, c.typed, c.inputIsTerminal, c.errorIsTerminal)
				_, stderr, code := run(t, append(command, strings.Fields(c.flag)...)...)
				if strings.Contains(stderr, question) != c.asks || (code == 0) != c.removes {
					t.Errorf("exit %d, stderr %q", code, stderr)
				}
				if count, _, _ := run(t, "count", "--event", "a"); (count == "0\n") != c.removes {
					t.Errorf("the count is %q", count)
				}
			})
		}
	}
}

func TestUsersWhoAreTypedAreErasedWithoutAQuestion(t *testing.T) {
	startOperatedServer(t, "a")
	typeIn(t, "3\n", true, true)
	expectNote(t, "[y/N]", false, "forget", "1", "2")
	expectNote(t, "[y/N]", false, "forget", "--file", "-")
	expectOutput(t, "ann\n", "list", "--event", "a")
}
