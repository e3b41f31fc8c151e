// Package intake holds what the HTTP routes need of an aggregator's marking,
// beyond its public methods. Whatever package aggregator declared could never change.
package intake

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// Item is aggregator.Marks.
type Item struct {
	Event string
	At    time.Time
	IDs   []string
	Exact bool
}

// Marker is safe for concurrent use.
type Marker interface {
	// Log returns the aggregator's logger.
	Log() *zap.Logger

	// CountRefused counts marks that were refused before they reached the aggregator.
	CountRefused(kind error, marks int)

	// MarkPartly takes the IDs that refusals does not hold, which must be valid. If it cannot take
	// an item's event or time, it adds that item's IDs to refusals, as it does placeholders.
	// It counts every refused ID.
	// An error, such as a full buffer, means that it has taken nothing.
	MarkPartly(batch []Item, refusals *Refusals) error

	// MarkPartlySync is MarkPartly, and returns once the marks are in Redis. It also adds
	// the IDs that the flush gave up. After ErrUnavailable the marks stay pending.
	MarkPartlySync(ctx context.Context, batch []Item, refusals *Refusals) error
}

// MarkerOf takes an *aggregator.Aggregator. That package sets it as it is initialised.
var MarkerOf func(agg any) Marker
