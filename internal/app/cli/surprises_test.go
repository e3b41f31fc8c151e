package cli

import (
	"strings"
	"testing"
)

func TestAFlagGivenTwiceIsWarnedOf(t *testing.T) {
	server, _ := startServer(t)
	expectOutput(t, "accepted 1\n", "mark", "1", "--event", "b")
	expectOutput(t, "1\n", "count", "--event", "a", "--event", "b")
	expectStderr(t, "count --event a --event=c --event b", "--event", `"b"`)
	expectStderr(t, "list --event b --limit 1 --limit 2", "--limit")
	expectStderr(t, "mark 1 --sync --sync=false", "--sync")
	expectStderr(t, "count --token s3cret-1 --token s3cret-2", "--token")
	expectStderr(t, "count --server user:s3cret@localhost --server "+server.URL+"?key=s3cret", "--server")

	expectStderr(t, "count --event b --event=b")
	expectStderr(t, "mark 1 --sync --sync=1")
	expectStderr(t, "segment --all period=today --all event=b,last=5m")

	_, stderr, _ := run(t, "serve", "--redis", "s3cret-1", "--redis", "s3cret-2", "--bridge", "needs-a-zone")
	if !strings.Contains(stderr, "warning: --redis") || strings.Contains(stderr, "s3cret") {
		t.Errorf("serve printed %q, want a warning without the values", stderr)
	}
}

func TestAVariableThatChangesTheQuestionIsWarnedOf(t *testing.T) {
	startServer(t)
	expectOutput(t, "accepted 1\n", "mark", "1", "--event", "a")
	expectOutput(t, "accepted 1\n", "mark", "2")
	importing := strings.Join(importOf(t, "log.csv", usersNow(1)), " ")
	for _, c := range []struct {
		name, value, command string
		warned               bool
	}{
		{"EVENT", "a", "export", true},
		{"EVENT", "a", "mark 1", true},
		{"EVENT", "a", importing, true},
		{"PERIOD", "today", "count", true},
		{"MAX_AGE", "1s", "count", true},
		{"STEP", "week", "series", true},
		{"NONE", "period=yesterday", "segment --all period=today", true},
		{"SKIP_BAD_ROWS", "true", importing, true},
		{"TIME_ZONE", "Asia/Shanghai", importing, true},

		{"EVENT", "a", "count --event active", false},
		{"EVENT", "a", "events", false},
		{"EVENT", "", "export", false},
		{"STEP", "day", "series", false},
		{"EXACT_IDS", "0", importing, false},
		{"TOKEN", "s3cret", "count", false},
		{"JSON", "true", "export", false},
		{"LIMIT", "1", "list", false},
		{"SYNC", "true", "mark 1", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("ROLLCALL_"+c.name, c.value)
			if c.warned {
				expectStderr(t, c.command, "ROLLCALL_"+c.name, c.value)
			} else {
				expectStderr(t, c.command)
			}
		})
	}
}
