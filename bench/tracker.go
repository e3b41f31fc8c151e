package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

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

func (m method) needsNumbers() bool {
	return m == viaSetbitCalls || m == viaSetbitPipeline || m == viaSetbitBatches
}

// tracker is one process's use of a method. It is safe for concurrent use.
type tracker interface {
	mark(ctx context.Context, u user) error
	// flush returns once every earlier mark is in Redis.
	flush(ctx context.Context) error
	// verify compares what Redis holds with the truth. An exact method fails
	// on any difference; an approximate one returns its relative error.
	verify(ctx context.Context, want *exactSet) (float64, error)
	close(ctx context.Context) error
}

// spotter is a tracker that can tell whether given users are active.
type spotter interface {
	spot(ctx context.Context, users []user) ([]bool, error)
}

// TrackerPlan describes a tracker to another process.
type TrackerPlan struct {
	Method        method
	Namespace     string
	FlushInterval time.Duration
	Since         time.Time // no mark is older
}

const defaultFlushInterval = time.Second

func (r *rig) planTracker(m method, flushInterval time.Duration) TrackerPlan {
	// A minute early, because an aggregator's own clock may lag a little.
	return TrackerPlan{Method: m, Namespace: r.namespace(string(m)), FlushInterval: flushInterval, Since: time.Now().Add(-time.Minute)}
}

func (p TrackerPlan) open(ctx context.Context, rdb *redis.Client) (tracker, error) {
	keys := &peerKeys{rdb: rdb, namespace: p.Namespace, since: p.Since}
	switch p.Method {
	case viaRollcall:
		return openRollcall(ctx, rdb, p)
	case viaSetbitCalls:
		return setbitCalls{minuteBitmaps{keys}}, nil
	case viaSetbitPipeline:
		return setbitPipeline{minuteBitmaps{keys}}, nil
	case viaSetbitBatches:
		return startSetbitBatches(ctx, minuteBitmaps{keys}, p.FlushInterval), nil
	case viaZadd:
		return sortedSet{keys}, nil
	case viaPfadd:
		return hyperLogLogs{keys}, nil
	}
	return nil, fmt.Errorf("there is no method %q", string(p.Method))
}

// verifyAndRemove checks what other processes have written, then deletes it.
func (r *rig) verifyAndRemove(ctx context.Context, plan TrackerPlan, want *exactSet) (float64, error) {
	reader, err := plan.open(ctx, r.rdb)
	if err != nil {
		return 0, err
	}
	countError, err := reader.verify(ctx, want)
	if err := cmp.Or(err, reader.close(ctx)); err != nil {
		return 0, fmt.Errorf("%s: %w", plan.Method, err)
	}
	return countError, r.removeKeys(ctx, plan.Namespace+":*")
}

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
