package aggregatortest

import (
	"context"
	"time"
)

// startPatience is only ever used up by a test that fails.
const startPatience = 30 * time.Second

// AwaitConsumers returns once count calls of Arrivals are running, and their groups exist. Call it
// after starting a worker, since a group has no arrivals from before it was created.
// It fails the test if they do not start.
func (c *Clock) AwaitConsumers(count int) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), startPatience)
	defer cancel()
	if c.consumers.Await(ctx, count) != nil {
		c.t.Fatalf("aggregatortest: fewer than %d calls of Arrivals are running; check the errors that they return", count)
	}
}

func (c *Clock) handleArrivals() {
	if !c.consumers.Drain() {
		c.t.Log("aggregatortest: Advance has stopped waiting for a handler of arrivals that does not return")
	}
}
