package store

import (
	"context"
	"sync"
)

type progressKey struct{}

// WithProgress returns a context whose long operations, such as an erase or a backup, tell report how far they have come.
// The calls come one at a time.
func WithProgress(ctx context.Context, report func(done, total int64)) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, progressKey{}, func(done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		report(done, total)
	})
}

// ReportProgress tells the listener, if there is one, how far the work has come. A total of 0 is unknown.
func ReportProgress(ctx context.Context, done, total int64) {
	if report, listens := ctx.Value(progressKey{}).(func(done, total int64)); listens {
		report(done, total)
	}
}

// CountProgress reports that none of total is done, and returns a function that reports some more as done.
// That function is safe for concurrent use.
func CountProgress(ctx context.Context, total int) func(more int) {
	var mu sync.Mutex
	done := 0
	add := func(more int) {
		mu.Lock()
		defer mu.Unlock()
		done += more
		ReportProgress(ctx, int64(done), int64(total))
	}
	add(0)
	return add
}
