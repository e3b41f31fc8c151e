// Package progress carries, in a context, the listener of a long operation.
package progress

import (
	"context"
	"sync"
)

type key struct{}

// With returns a context whose operations call report, one call at a time.
func With(ctx context.Context, report func(done, total int64)) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, key{}, func(done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		report(done, total)
	})
}

// Report tells the listener, if there is one, how far the work has come. A total of 0 is unknown.
func Report(ctx context.Context, done, total int64) {
	if report, listens := ctx.Value(key{}).(func(done, total int64)); listens {
		report(done, total)
	}
}
