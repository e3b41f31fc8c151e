package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// openForEvents returns a tracker whose users, marked or verified, are seats.
func (p TrackerPlan) openForEvents(ctx context.Context, rdb *redis.Client) (tracker, error) {
	switch p.Method {
	case viaRollcall:
		ours, err := openRollcall(ctx, rdb, p)
		return rollcallEvents{ours, p.Events}, err
	case viaZadd:
		return sortedSets{&peerKeys{rdb: rdb, namespace: p.Namespace}, p.Events}, nil
	default:
		return nil, fmt.Errorf("%s cannot mark events", p.Method)
	}
}

func takenIn(seats *exactSet) func(seat int) bool {
	return func(seat int) bool { return seats.has(uint32(seat)) }
}

type rollcallEvents struct {
	*rollcallTracker
	events SmallEvents
}

func (t rollcallEvents) mark(_ context.Context, seat user) error {
	number, id := t.events.seat(int(seat.number))
	event, err := t.agg.Event(eventName(number))
	if err != nil {
		return err
	}
	return event.Mark(int64(id))
}

func (t rollcallEvents) verify(ctx context.Context, seats *exactSet) (float64, error) {
	for event := range t.events.Count {
		if err := checkEvent(ctx, t.agg, eventName(event), t.window, t.events.usersOf(event, takenIn(seats))); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

func countEventWith(agg *aggregator.Aggregator, name string, window aggregator.Window) counter {
	return func(ctx context.Context) (int, error) {
		event, err := agg.Event(name)
		if err != nil {
			return 0, err
		}
		count, err := event.Count(ctx, window)
		return count.Users, err
	}
}

// sortedSets is a sortedSet for each event. It sets no TTL, which is its best case.
type sortedSets struct {
	*peerKeys
	events SmallEvents
}

func (s sortedSets) key(event int) string { return s.namespace + ":" + eventName(event) }

func (s sortedSets) mark(ctx context.Context, seat user) error {
	event, id := s.events.seat(int(seat.number))
	return s.rdb.ZAdd(ctx, s.key(event), redis.Z{Score: float64(time.Now().Unix()), Member: id}).Err()
}

func (s sortedSets) verify(ctx context.Context, seats *exactSet) (float64, error) {
	for event := range s.events.Count {
		ids, err := s.rdb.ZRange(ctx, s.key(event), 0, -1).Result()
		if err == nil {
			err = checkUsers(sparseSet(ids), sparseSet(s.events.usersOf(event, takenIn(seats))))
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, nil
}
