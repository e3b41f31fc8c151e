package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

const farRoundTrip = 20 * time.Millisecond

func (s *limitsSuite) compareSyncMarks(ctx context.Context, r *rig, results *report) error {
	return r.overLink(slowlink.Config{RoundTrip: farRoundTrip}, func(redisURL string) error {
		far, err := newClient(redisURL)
		if err != nil {
			return err
		}
		defer func() { _ = far.Close() }()
		return r.onTimeline(ctx, timelineEnd, func(line *timeline) error {
			writer, err := line.joinVia(ctx, far)
			if err != nil {
				return err
			}
			return s.raceSyncMarks(ctx, line, writer, results)
		})
	})
}

func (s *limitsSuite) raceSyncMarks(ctx context.Context, line *timeline, writer *aggregator.Aggregator, results *report) error {
	// The day's users come first, so that both cases write to pages that are in use.
	var truth exactSet
	earlier := distinctIDs(s.PerDay, s.Spread, 0)
	truth.addNumbers(earlier)
	if err := writer.MarkBatchSync(ctx, aggregator.Marks{IDs: idsOfNumbers(earlier...)}); err != nil {
		return err
	}

	var calls atomic.Uint64
	userOfCall := func(call uint64) uint32 { return uint32(scramble(call) % uint64(s.Spread)) }
	mark := entrant{"MarkBatchSync", func(ctx context.Context) (int, error) {
		return 0, writer.MarkBatchSync(ctx, aggregator.Marks{IDs: idsOfNumbers(userOfCall(calls.Add(1)))})
	}}
	track := newRaceTrack(line.rig, results, fmt.Sprintf("Synchronous marks of one user, Redis %v away", farRoundTrip), s.Duration)
	alone, err := track.race(ctx, "1 caller", 1, exactly(0), mark)
	if err != nil {
		return err
	}
	crowd, err := track.race(ctx, fmt.Sprintf("%d callers", manyCallers), manyCallers, exactly(0), mark)
	if err != nil {
		return err
	}
	results.atLeast(fmt.Sprintf("%d synchronous callers: marks/s / one caller's", manyCallers), crowd[0].perSecond()/alone[0].perSecond(), 20)

	for call := range calls.Load() {
		truth.add(user{number: userOfCall(call + 1)})
	}
	// Another aggregator, with no flush in between, sees only what has reached Redis.
	return checkWindow(ctx, line.feeder, windowOfLast(1, timelineEnd), &truth)
}
