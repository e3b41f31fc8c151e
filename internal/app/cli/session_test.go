package cli

import (
	"strings"
	"testing"
)

func TestSessionJoinsLeavesAndEnds(t *testing.T) {
	startServer(t)
	const name = "../a b/用户"
	expectOutput(t, "started, seq 1\n", "session", name, "--join", "7", "--join", "a,b", "--join=-1", "--event", "room", "--ttl", "1d")
	expectOutput(t, `{"new":false,"seq":2}`+"\n", "session", name, "--leave", "7", "--event", "room", "--json")
	expectOutput(t, "new,seq\nfalse,3\n", "session", name, "--csv")
	expectOutput(t, "-1\na,b\n", "list", "--connected", "--event", "room")

	if _, stderr, code := run(t, "session", name, "--join", "null"); code != 0 || !strings.Contains(stderr, "skipped 1 ID") {
		t.Errorf("with a placeholder: exit %d, stderr %q", code, stderr)
	}
	expectOutput(t, "renewed, seq 5\n", "session", name, "--join", "None", "--exact-ids")
	expectOutput(t, "None\n", "list", "--connected")

	expectFailure(t, "5s to 24h", "session", name, "--ttl", "1s")
	expectFailure(t, "control character", "session", name, "--join", "a\tb")
	expectFailure(t, "--end takes no", "session", name, "--end", "--leave", "7")
	expectFailure(t, "--event needs", "session", name, "--end", "--event", "room")
	expectOutput(t, "ended\n", "session", name, "--end")
	expectOutput(t, "0\n", "count", "--connected", "--event", "*")
}
