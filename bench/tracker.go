package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
)

const defaultFlushInterval = time.Second

// method is a way to record who is active. Its value labels its keys.
type method string

const (
	viaRollcall       method = "rollcall"
	viaSetbitCalls    method = "setbit-calls"
	viaSetbitPipeline method = "setbit-pipeline"
	viaSetbitBatches  method = "setbit-batches"
	viaZadd           method = "zadd"
	viaPfadd          method = "pfadd"
)

var methodTitles = map[method]string{
	viaRollcall:       "rollcall",
	viaSetbitCalls:    "SETBIT + EXPIRE, two calls",
	viaSetbitPipeline: "SETBIT + EXPIRE, one pipeline",
	viaSetbitBatches:  "SETBIT, pipelined batches",
	viaZadd:           "ZADD",
	viaPfadd:          "PFADD",
}

func (m method) String() string { return methodTitles[m] }

// tracker is one process's use of a method. It is safe for concurrent use.
type tracker struct {
	mark func(context.Context, user) error
	// flush returns once every earlier mark is in Redis.
	flush func(context.Context) error
	// check says of each user whether they are active. It is nil for a method that cannot tell.
	check func(context.Context, []user) ([]bool, error)
	// verify compares what Redis holds with the users who were marked. An exact
	// method fails on any difference; an approximate one returns its relative error.
	verify func(ctx context.Context, want *exactSet) (float64, error)
	close  func(context.Context) error
}

// TrackerPlan describes a tracker to another process.
type TrackerPlan struct {
	Method        method
	Namespace     string
	FlushInterval time.Duration
	Since         time.Time // no mark is older
	// Events, if it is set, puts user number n in event n % Events. Only rollcall and ZADD can do that.
	Events int
}

// eventPattern matches every eventName.
const eventPattern = "tenant:*"

func eventName(number int) string { return "tenant:" + strconv.Itoa(number) }

func eventNames(count int) []string {
	names := make([]string, count)
	for i := range names {
		names[i] = eventName(i)
	}
	return names
}

func (bed *testbed) planTracker(m method, flushInterval time.Duration) TrackerPlan {
	return TrackerPlan{
		Method:        m,
		Namespace:     bed.namespace(string(m)),
		FlushInterval: flushInterval,
		Since:         time.Now().Add(-time.Minute), // early, because an aggregator's own clock may lag a little
	}
}

func (p TrackerPlan) open(ctx context.Context, rdb *redis.Client) (tracker, error) {
	if p.Method != viaRollcall {
		return openPeer(ctx, rdb, p), nil
	}
	agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(p.Namespace), aggregator.WithFlushInterval(p.FlushInterval))
	if err != nil {
		return tracker{}, err
	}
	window := aggregator.Between(p.Since, time.Time{})
	t := tracker{
		mark: func(_ context.Context, u user) error {
			if u.name != "" {
				return agg.MarkString(u.name)
			}
			return agg.Mark(int64(u.number))
		},
		flush: agg.Flush,
		check: func(ctx context.Context, users []user) ([]bool, error) {
			ids := mapSlice(users, user.String)
			presence, err := agg.Check(ctx, window, ids)
			return mapSlice(ids, func(id string) bool { return presence.Active[id] }), err
		},
		verify: func(ctx context.Context, want *exactSet) (float64, error) {
			return 0, verifyRollcall(ctx, agg, window, want)
		},
		close: agg.Close,
	}
	if p.Events > 0 {
		t.mark = func(_ context.Context, u user) error {
			event, err := agg.Event(eventName(int(u.number) % p.Events))
			if err != nil {
				return err
			}
			return event.Mark(int64(u.number))
		}
	}
	return t, nil
}

// openAggregator returns an aggregator that has already reached Redis, so that its start is not timed.
func openAggregator(ctx context.Context, rdb *redis.Client, opts ...aggregator.Option) (*aggregator.Aggregator, error) {
	// Warnings are left out, since they are about the throwaway server and the stopped clock.
	log, err := zap.NewProduction(zap.IncreaseLevel(zap.ErrorLevel))
	if err != nil {
		return nil, err
	}
	agg, err := aggregator.New(rdb, append(opts, aggregator.WithLogger(log))...)
	if err != nil {
		return nil, err
	}
	if _, err := agg.Settings(ctx); err != nil {
		return nil, errors.Join(err, agg.Close(ctx))
	}
	return agg, nil
}

// verifyRollcall checks both the list and the count of the users of all events.
func verifyRollcall(ctx context.Context, agg *aggregator.Aggregator, window aggregator.Window, want *exactSet) error {
	everyEvent, err := agg.Matching("*")
	if err != nil {
		return err
	}
	set, err := everyEvent.Active(ctx, window)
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
	count, err := everyEvent.Count(ctx, window)
	if err == nil && count.Users != want.count() {
		return fmt.Errorf("%w: counted %d users, want %d", errWrongAnswer, count.Users, want.count())
	}
	return err
}

// verifyAndRemove checks what other processes have written, and then deletes it.
// It returns the relative error of an approximate method.
func (bed *testbed) verifyAndRemove(ctx context.Context, plan TrackerPlan, want *exactSet) (float64, error) {
	reader, err := plan.open(ctx, bed.rdb)
	if err != nil {
		return 0, err
	}
	countError, err := reader.verify(ctx, want)
	if err := cmp.Or(err, reader.close(ctx)); err != nil {
		return 0, fmt.Errorf("%s: %w", plan.Method, err)
	}
	return countError, bed.removeKeys(ctx, plan.Namespace)
}
