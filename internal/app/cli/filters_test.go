package cli

import (
	"testing"
	"time"
)

func TestCommandsTakeFilters(t *testing.T) {
	_, ns := startServer(t)
	app := ns.Start()
	app.Deliver("active", "1", "2", "3", "ann")
	app.Deliver("tenant:a", "1", "2", "ann")
	app.Deliver("plan:pro", "1", "2", "3")
	app.Deliver("staff", "2")
	app.Deliver("bot:x", "3")

	expectOutput(t, "2\n", "count", "--except", "staff,bot:*")
	expectOutput(t, "1\n", "count", "--except", "staff", "--except", "bot:*", "--only", "plan:*")
	expectOutput(t, "1\nann\n", "list", "--except", "staff,bot:*", "--limit", "1")
	expectOutput(t, "1\n3\n", "segment", "--all", "period=today", "--only", "plan:pro", "--except", "staff", "--limit", "1")
	today := ns.Now().UTC().Truncate(24 * time.Hour).Format(time.RFC3339)
	expectOutput(t, "id,time,event\n2,"+today+",tenant:a\n", "export", "--event", "tenant:*", "--only", "staff")
	// Either is usually an unset variable.
	expectFailure(t, "empty", "count", "--except", "staff,")
	expectFailure(t, "empty", "count", "--except", "")
}
