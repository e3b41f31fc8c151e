package main

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// openAggregator returns an aggregator that has already reached Redis, so that
// its start is not timed.
func openAggregator(ctx context.Context, rdb *redis.Client, opts ...aggregator.Option) (*aggregator.Aggregator, error) {
	agg, err := aggregator.New(rdb, opts...)
	if err != nil {
		return nil, err
	}
	if _, err := agg.Settings(ctx); err != nil {
		return nil, errors.Join(err, agg.Close(ctx))
	}
	return agg, nil
}

// checkWindow compares both the listed users and the count with the truth.
func checkWindow(ctx context.Context, agg *aggregator.Aggregator, window aggregator.Window, want *exactSet) error {
	set, err := agg.Active(ctx, window)
	if err != nil {
		return err
	}
	var got exactSet
	for id, err := range set.IDs(ctx) {
		if err != nil {
			return err
		}
		got.add(userOf(id))
	}
	if err := checkUsers(&got, want); err != nil {
		return err
	}
	count, err := agg.Count(ctx, window)
	if err != nil {
		return err
	}
	return checkCount(count.Users, want.count())
}

type rollcallTracker struct {
	agg    *aggregator.Aggregator
	window aggregator.Window
}

func openRollcall(ctx context.Context, rdb *redis.Client, plan TrackerPlan) (*rollcallTracker, error) {
	agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(plan.Namespace), aggregator.WithFlushInterval(plan.FlushInterval))
	return &rollcallTracker{agg, aggregator.Between(plan.Since, time.Time{})}, err
}

func (t *rollcallTracker) mark(_ context.Context, u user) error {
	if u.name != "" {
		return t.agg.MarkString(u.name)
	}
	return t.agg.Mark(int64(u.number))
}

func (t *rollcallTracker) flush(ctx context.Context) error { return t.agg.Flush(ctx) }
func (t *rollcallTracker) close(ctx context.Context) error { return t.agg.Close(ctx) }

func (t *rollcallTracker) verify(ctx context.Context, want *exactSet) (float64, error) {
	return 0, checkWindow(ctx, t.agg, t.window, want)
}

func (t *rollcallTracker) spot(ctx context.Context, users []user) ([]bool, error) {
	ids := idsOf(users)
	presence, err := t.agg.Check(ctx, t.window, ids)
	return mapSlice(ids, func(id string) bool { return presence.Active[id] }), err
}

func idsOf(users []user) []string { return mapSlice(users, user.String) }

func idsOfNumbers(numbers ...uint32) []string {
	return mapSlice(numbers, func(number uint32) string { return user{number: number}.String() })
}
