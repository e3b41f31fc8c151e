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

// keepConsumersUp takes the first part of a long jump in steps, and returns how far it has gone.
//
// A group that finds its minute expired takes that for a pause, and announces the users of the hour or the day again,
// since they may have returned. Once it has got past the hour or the day of the last mark, it finds nobody there.
func (c *Clock) keepConsumersUp(jump time.Duration) (passed time.Duration) {
	const hourIsOver, dayIsOver = 2 * time.Hour, 26 * time.Hour
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	if c.consumers.Await(noWait, 1) != nil {
		return 0
	}
	settings, err := c.agg.Settings(context.Background())
	if err != nil {
		return 0
	}
	step := settings.Keep.Minutes / 2
	enough := hourIsOver
	if jump > settings.Keep.Hours-hourIsOver {
		enough = dayIsOver
	}
	for passed+step < jump && passed < enough {
		c.manual.Advance(step)
		passed += step
		if !c.handleArrivals() {
			break
		}
	}
	return passed
}

func (c *Clock) handleArrivals() (handled bool) {
	handled = c.consumers.Drain()
	if !handled {
		c.t.Log("aggregatortest: Advance has stopped waiting for a handler of arrivals that does not return")
	}
	return handled
}
