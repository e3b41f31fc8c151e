package main

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	mostBulkErase = 10
	mostDropping  = time.Second
	// singleErases are timed one after another, for their median.
	singleErases = 3
)

// changing is the state of compareChanges. After an error, its steps do nothing.
type changing struct {
	line    *timeline
	truth   *ledger
	figures *table
	err     error
}

// measure times a change that the ledger has already had.
func (c *changing) measure(ctx context.Context, what string, change func() error) float64 {
	if c.err != nil {
		return unmeasured
	}
	c.line.rig.progress("operating: %s", what)
	seconds, err := c.line.rig.addWork(ctx, c.figures, what, change)
	if err != nil {
		c.err = fmt.Errorf("%s: %w", what, err)
	}
	return seconds
}

// check asks another process, since the one that made a change could be hiding users by what it remembers.
func (c *changing) check(ctx context.Context, after string) {
	if c.err != nil {
		return
	}
	reader, err := c.line.join(ctx)
	if err == nil {
		err = cmp.Or(c.truth.check(ctx, reader), reader.Close(ctx))
	}
	if err != nil {
		c.err = fmt.Errorf("after %s: %w", after, err)
	}
}

func (s *operatingSuite) compareChanges(ctx context.Context, line *timeline, truth *ledger, results *report) error {
	c, agg := &changing{line: line, truth: truth, figures: workTable(results, "Changes to "+s.String())}, line.feeder
	erase := func(what string, first, users int) float64 {
		ids := make([]string, users)
		for i := range ids {
			ids[i] = uuidOf(first + i)
		}
		truth.remove(ids)
		return c.measure(ctx, what, func() error { return agg.ForgetMany(ctx, ids) })
	}
	var singles []float64
	for i := range singleErases {
		singles = append(singles, erase(fmt.Sprintf("erasing one user (%d)", i+1), i, 1))
	}
	bulkErase := fmt.Sprintf("erasing %s users", withCommas(s.Erased))
	results.atMost(bulkErase+" / erasing one", erase(bulkErase, singleErases, s.Erased)/median(singles), mostBulkErase)
	c.check(ctx, "the erases")

	// The users of these two events keep their names until the reclaim.
	unused := truth.remove(truth.usersOf(0)) + truth.remove(truth.usersOf(1))
	c.measure(ctx, "erasing an event's users from it", func() error {
		event, err := agg.Event(eventName(0))
		if err != nil {
			return err
		}
		return event.Forget(ctx, truth.usersOf(0)...)
	})
	dropping := c.measure(ctx, "dropping an event", func() error { return agg.DropEvent(ctx, eventName(1)) })
	results.atMostIn(inSeconds, "dropping an event", dropping, mostDropping.Seconds())
	c.check(ctx, "the drop")

	keptBefore := calendar.DefaultKeep[calendar.Day]
	c.measure(ctx, "doubling the days that are kept", func() error {
		_, err := agg.SetKeep(ctx, aggregator.Keep{Days: 2 * keptBefore}, false)
		return err
	})
	c.measure(ctx, fmt.Sprintf("reclaiming %d names", unused), func() error {
		removed, err := agg.Reclaim(ctx)
		if err != nil {
			return err
		}
		return checkCount(removed, unused)
	})
	c.check(ctx, "the reclaim")
	if c.err != nil {
		return c.err
	}
	return checkDaysOutlive(ctx, line, 2*keptBefore-time.Duration(s.Days)*24*time.Hour)
}

func checkDaysOutlive(ctx context.Context, line *timeline, least time.Duration) error {
	lives, err := line.rig.askEachKey(ctx, line.namespace+":*:d2*", func(key string) []any { return []any{"TTL", key} })
	for key, seconds := range lives {
		// A sheet that a drop has emptied holds nobody, and may keep its TTL.
		if float64(seconds) < least.Seconds() && line.rig.rdb.StrLen(ctx, key).Val() != int64(bitpage.HeaderBytes) {
			return fmt.Errorf("%w: after the raise of retention, %s expires in %d s", errWrongAnswer, key, seconds)
		}
	}
	return err
}
