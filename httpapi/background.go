package httpapi

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rollcall/rollcall/internal/api"
)

// await runs work to its end, but waits for it only as long as ctx lasts.
// Work must not use the request's gin.Context, which is reused after the reply.
func await(ctx context.Context, work func()) error { return awaitBusily(ctx, nil, work) }

// awaitBusily is await, and calls meanwhile, if any, at intervals.
func awaitBusily(ctx context.Context, meanwhile, work func()) error {
	done := make(chan any, 1)
	run := func() {
		// Here a panic would end the process, so it is handed to the request.
		defer func() {
			if cause := recover(); cause != nil {
				done <- fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			close(done)
		}()
		work()
	}
	if hosting := api.HostingOf(ctx); hosting != nil {
		hosting.Background.Go(run)
	} else {
		go run()
	}
	var ticks <-chan time.Time
	if meanwhile != nil {
		ticks = time.Tick(progressInterval)
	}
	for {
		select {
		case cause, panicked := <-done:
			if panicked {
				panic(cause)
			}
			return nil
		case <-ticks:
			meanwhile()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
