package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	arrivalGroup = "curves"
	arrivalGap   = 30 * time.Minute
)

// arrivalPlan describes users who each arrive once.
type arrivalPlan struct {
	consumers int
	// burst is how many arrive at once, to find the highest rate.
	burst int
	// perSecond arrive at an even pace for the duration, to find the delay.
	perSecond int
	duration  time.Duration
}

// arrivalLoad is the workload in which this process marks, and child processes consume one group.
type arrivalLoad struct {
	arrivalPlan
	bed      *testbed
	workload *workload
}

func newArrivalLoad(bed *testbed, plan arrivalPlan) arrivalLoad {
	description := fmt.Sprintf("One process marks users who have never come, and flushes every second. %d others consume one group,\n"+
		"with a handler that only notes the time. Each user must be handled exactly once.", plan.consumers)
	return arrivalLoad{plan, bed, &workload{name: "Presence, arrivals", description: description}}
}

func (a arrivalLoad) rows(kind string, idOf func(uint32) string) []comparison {
	rate := func(ctx context.Context) (float64, error) {
		marked, handled, err := a.run(ctx, idOf, a.burst, 0)
		if err != nil {
			return 0, err
		}
		return float64(a.burst) / slices.MaxFunc(handled, time.Time.Compare).Sub(marked[0]).Seconds(), nil
	}
	delay := func(ctx context.Context) (float64, error) {
		marked, handled, err := a.run(ctx, idOf, int(float64(a.perSecond)*a.duration.Seconds()), a.duration)
		delays := make([]float64, len(handled))
		for i := range delays {
			delays[i] = handled[i].Sub(marked[i]).Seconds()
		}
		return quantile(delays, 0.99), err
	}
	return []comparison{{
		workload: a.workload, unit: inNumber, higherIsBetter: true, rounds: 1, rollcall: rate,
		question: fmt.Sprintf("arrivals a second, from the first mark to the last handler, when %s %s come at once", withCommas(a.burst), kind),
	}, {
		workload: a.workload, unit: inSeconds, rounds: 1, rollcall: delay,
		question: fmt.Sprintf("p99 from mark to handler, at %s %s a second for %v", withCommas(a.perSecond), kind, a.duration),
	}}
}

// run marks so many users evenly over a duration, and returns when each was marked and when each was handled.
func (a arrivalLoad) run(
	ctx context.Context, idOf func(uint32) string, users int, duration time.Duration,
) (marked, handled []time.Time, err error) {
	plan := ConsumerPlan{RedisURL: a.bed.redisURL, Namespace: a.bed.namespace("arrivals")}
	defer func() { err = errors.Join(err, a.bed.removeKeys(context.WithoutCancel(ctx), plan.Namespace)) }()
	agg, err := openAggregator(ctx, a.bed.rdb, aggregator.WithPrefix(plan.Namespace))
	if err != nil {
		return nil, nil, err
	}
	defer func() { err = errors.Join(err, agg.Close(ctx)) }()

	var consumers []*child
	for range a.consumers {
		consumer, err := startChild()
		if err != nil {
			return nil, nil, err
		}
		defer consumer.kill()
		consumers = append(consumers, consumer)
		if err := tell(ctx, consumer, "Consumer.Start", plan); err != nil {
			return nil, nil, err
		}
	}

	ids := mapSlice(distinctIDs(users, 10_000_000), idOf)
	marked, err = markEvenly(ctx, agg, ids, duration)
	if err != nil {
		return nil, nil, err
	}
	handled, err = awaitHandled(ctx, agg, consumers, ids)
	return marked, handled, err
}

// markEvenly returns when each user was marked. Users who come all at once are flushed at once, and others as usual.
func markEvenly(ctx context.Context, agg *aggregator.Aggregator, ids []string, duration time.Duration) ([]time.Time, error) {
	marked := make([]time.Time, len(ids))
	began := time.Now()
	for i, id := range ids {
		due := began.Add(duration * time.Duration(i) / time.Duration(len(ids)))
		if wait := time.Until(due); wait > 0 {
			time.Sleep(max(wait, shortestWait))
		}
		marked[i] = time.Now()
		if err := agg.MarkString(id); err != nil {
			return nil, err
		}
	}
	if duration > 0 {
		return marked, nil
	}
	return marked, agg.Flush(ctx)
}

// awaitHandled returns when each user was handled, once all have been and the group has nothing left to deliver.
func awaitHandled(ctx context.Context, agg *aggregator.Aggregator, consumers []*child, ids []string) ([]time.Time, error) {
	err := untilRight(ctx, func() error {
		counts, err := askEach[int](ctx, consumers, "Consumer.Count", none{})
		if err != nil {
			return err
		}
		total := 0
		for _, count := range counts {
			total += count
		}
		if total < len(ids) {
			return fmt.Errorf("%w: %d of %d arrivals were handled", errWrongAnswer, total, len(ids))
		}
		groups, err := agg.ArrivalGroups(ctx)
		if err == nil && (len(groups) != 1 || groups[0].Waiting > 0 || groups[0].Unacknowledged > 0) {
			return fmt.Errorf("%w: every arrival was handled, and the groups are %+v", errWrongAnswer, groups)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	logs, err := askEach[[]Handling](ctx, consumers, "Consumer.Handled", none{})
	if err != nil {
		return nil, err
	}
	times := map[string]time.Time{}
	var got, want exactSet
	for _, handling := range slices.Concat(logs...) {
		if _, isRepeat := times[handling.ID]; isRepeat {
			return nil, fmt.Errorf("%w: user %s was handled twice", errWrongAnswer, handling.ID)
		}
		times[handling.ID] = handling.At
		got.add(userOf(handling.ID))
	}
	for _, id := range ids {
		want.add(userOf(id))
	}
	return mapSlice(ids, func(id string) time.Time { return times[id] }), checkUsers(&got, &want)
}

// ConsumerPlan tells a Consumer where its group is.
type ConsumerPlan struct{ RedisURL, Namespace string }

// Handling is one call of a consumer's handler.
type Handling struct {
	ID string
	At time.Time
}

// Consumer handles arrivals in a child process.
type Consumer struct {
	mu      sync.Mutex
	handled []Handling
	err     error
}

// Start returns once the group exists.
func (c *Consumer) Start(plan ConsumerPlan, _ *none) error {
	ctx := context.Background()
	rdb, err := newClient(plan.RedisURL)
	if err != nil {
		return err
	}
	agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(plan.Namespace))
	if err != nil {
		return err
	}
	taken, err := agg.TakeArrivals(ctx, arrivalGroup, aggregator.ArrivalOptions{Gap: arrivalGap})
	for _, arrival := range taken { // nobody has been marked, so any that there are fail the run
		_ = c.handle(ctx, arrival)
	}
	go func() {
		err := agg.Arrivals(ctx, arrivalGroup, arrivalGap, c.handle)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.err = cmp.Or(err, errors.New("the consumer has stopped"))
	}()
	return err
}

func (c *Consumer) handle(_ context.Context, arrival aggregator.Arrival) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handled = append(c.handled, Handling{arrival.ID, time.Now()})
	return nil
}

// Count replies with the number of arrivals so far.
func (c *Consumer) Count(_ none, count *int) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	*count = len(c.handled)
	return c.err
}

// Handled replies with the arrivals so far.
func (c *Consumer) Handled(_ none, handled *[]Handling) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	*handled = slices.Clone(c.handled)
	return c.err
}
