package aggregator

import (
	"context"
	"time"
)

// Usage is what the whole namespace holds in Redis, beside this process's limits.
type Usage struct {
	// Names are the IDs that are not integers below 2^28. See [Aggregator.Reclaim].
	Names, MaxNames int
	// Events are the named ones. See [Aggregator.DropEvent].
	Events, MaxEvents int
	// Erases are the entries of the erase log, which take about 140 bytes each for as long
	// as days are kept. It is -1 if the Redis user may not run ZCARD.
	Erases int
	// ConnectionHolders are the processes and sessions that hold connections.
	// It is -1 if the Redis user may not read that.
	ConnectionHolders int
	// UnfoldedBytes is the size of the journals' records that are still to be folded. UnfoldedAge
	// is how long this process has known of the oldest of them, and so at most that record's age.
	UnfoldedBytes int64
	UnfoldedAge   time.Duration
	// EvictedAt is when Redis was last found to have evicted keys, or the zero time.
	EvictedAt time.Time
}

// Usage asks Redis, in two or three round trips.
func (a *Aggregator) Usage(ctx context.Context) (Usage, error) {
	if a.closed.Load() {
		return Usage{}, ErrClosed
	}
	stored, err := a.store.Usage(ctx)
	if err != nil {
		return Usage{}, err
	}
	view, err := a.pages.Begin(ctx, 0)
	if err != nil {
		return Usage{}, err
	}
	limits := a.limits.Now(ctx, a.store)
	usage := Usage{
		Names:             stored.Names,
		MaxNames:          limits.Names,
		Events:            stored.Events,
		MaxEvents:         limits.Events,
		Erases:            stored.Erases,
		ConnectionHolders: stored.Holders,
		UnfoldedBytes:     stored.UnfoldedBytes,
		UnfoldedAge:       stored.UnfoldedAge,
	}
	if at := view.Warnings(ctx).EvictedAt; at != 0 {
		usage.EvictedAt = a.store.KnownCalendar().Time(at)
	}
	return usage, nil
}

// Warnings returns what is set up in a way that can make answers too low. It asks Redis unless that
// has answered lately, and goes by the last answer if it cannot. Later releases may add to these codes:
//
//   - "evicts_history": Redis may evict days and the record of erases.
//   - "evicts_recent": Redis may evict minutes and hours.
//   - "policy_unknown": Redis does not tell whether it evicts.
//   - "not_durable": Redis has neither an append-only file nor a replica.
//   - "replica": Redis is a writable replica.
//   - "bridge_unmatched": no key matches those of [WithBridge].
func (a *Aggregator) Warnings(ctx context.Context) (warnings []Warning) {
	for _, risk := range a.store.Risks(ctx) {
		warnings = append(warnings, Warning{Code: risk.Code, Message: risk.Message})
	}
	if a.intake == nil {
		return warnings
	}
	if message := a.intake.Warning(); message != "" {
		warnings = append(warnings, Warning{Code: "bridge_unmatched", Message: message})
	}
	return warnings
}
