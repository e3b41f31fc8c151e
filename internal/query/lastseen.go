package query

import (
	"context"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
)

// LastSeen finds the newest minute in which the source has each of the scope's IDs, in Redis or pending. It calls
// visit with the index of each ID that has one, and with the finest bucket around that minute that is still kept.
func (r *Reading) LastSeen(
	ctx context.Context, source store.Source, visit func(id int, start int64, tier calendar.Tier),
) error {
	users := r.asked
	found, err := r.stored.LastSeen(ctx, source, r.attempt.Now, users)
	if err != nil {
		return err
	}
	r.raiseByPending(found, source, users)

	keptBucketOf := r.keptBuckets()
	for i, recency := range found {
		if recency != 0 && r.Passes(i) {
			start, tier := keptBucketOf(recency)
			visit(i, start, tier)
		}
	}
	return nil
}

// keptBuckets returns a function that gives the finest bucket around a recency's that is still kept.
func (r *Reading) keptBuckets() func(read.Recency) (start int64, tier calendar.Tier) {
	cal := &r.attempt.Calendar
	var oldest [calendar.Day]int64 // of each tier that has a coarser one
	for tier := range calendar.Day {
		oldest[tier] = cal.OldestWhole(tier, r.attempt.Now).Start
	}
	return func(recency read.Recency) (int64, calendar.Tier) {
		start, tier := recency.Start(), recency.Tier()
		for tier < calendar.Day && start < oldest[tier] {
			tier++
		}
		if tier != recency.Tier() {
			start = cal.Buckets(start)[tier].Start
		}
		return start, tier
	}
}

// raiseByPending raises each user's recency to that of their newest undelivered mark.
func (r *Reading) raiseByPending(found []read.Recency, source store.Source, users []bitpage.Bit) {
	pages := r.pending[source.Event]
	if len(pages) == 0 {
		return
	}
	for i, user := range users {
		for _, pending := range pages[user.Page] {
			if pending.isIn(&source.Cover) && pending.offsets.Contains(user.Offset) {
				found[i] = max(found[i], pending.recency())
			}
		}
	}
}

// recency is that of the finest bucket that the marks go into.
func (p pendingMinute) recency() read.Recency {
	if p.date != 0 {
		return read.RecencyOf(p.minute, calendar.Day)
	}
	return read.RecencyOf(p.minute, calendar.Minute)
}
