package cli

import (
	"fmt"
	"testing"
	"time"
)

func TestCountAndListThoseWhoAreConnected(t *testing.T) {
	_, ns := startServer(t)
	gateway := ns.Start()
	gateway.In("room:1").ConnectString("ann")
	gateway.In("room:1").Connect(7)
	gateway.In("room:2").Connect(7)
	gateway.Deliver("room:1", "only-marked")
	ns.Advance(time.Second)

	expectOutput(t, "2\n", "count", "--connected", "--event", "room:*")
	expectOutput(t, "7\nann\n", "list", "--connected", "--event", "room:1", "--limit", "1")
	now := ns.Now().UTC().Format(time.RFC3339)
	expectOutput(t, fmt.Sprintf("event,count,from,to\nroom:1,2,%[1]s,%[1]s\nroom:2,1,%[1]s,%[1]s\n", now), "counts", "room:*", "--connected", "--csv")
	expectFailure(t, "stated twice", "count", "--connected", "--last", "5m")
}
