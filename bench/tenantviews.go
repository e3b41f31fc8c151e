package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	usersOfTenant = 5
	// joinsPerSecond come together once a second, so that the writer costs Redis little beside the views.
	joinsPerSecond = 100
)

// tenantViews is the workload in which a process has a view for each tenant, beside a process that has only one view.
type tenantViews struct {
	bed      *testbed
	workload *workload
	tenants  int
	duration time.Duration
	runs     map[viewsRun]viewsCost
}

type viewsRun struct {
	connected bool // or else a sliding window
	views     int
}

// viewsCost is for one second.
type viewsCost struct{ commands, cpu float64 }

func newTenantViews(bed *testbed, tenants int, duration time.Duration) *tenantViews {
	description := fmt.Sprintf("One process has a view for each of %s tenants of %d users, for %v, while another adds %d users a second.\n"+
		"The commands are those that the first process sends. The CPU is for both processes.",
		withCommas(tenants), usersOfTenant, duration, joinsPerSecond)
	return &tenantViews{bed, &workload{name: "Presence, a view for each tenant", description: description}, tenants, duration, map[viewsRun]viewsCost{}}
}

func (v *tenantViews) slidingRows() []comparison   { return v.rows("the last 5 minutes", false) }
func (v *tenantViews) connectedRows() []comparison { return v.rows("who is connected", true) }

func (v *tenantViews) rows(window string, connected bool) []comparison {
	row := func(question string, unit unit, figure func(viewsCost) float64) comparison {
		of := func(views int) measurement {
			return func(ctx context.Context) (_ float64, err error) {
				run := viewsRun{connected, views}
				if _, isDone := v.runs[run]; !isDone {
					v.runs[run], err = v.run(ctx, run)
				}
				return figure(v.runs[run]), err
			}
		}
		return comparison{
			workload: v.workload, question: question + ", for " + window, unit: unit, rounds: 1,
			rollcall: of(v.tenants), peers: []contender{{"one view", of(1)}},
		}
	}
	return []comparison{
		row("commands a second", inNumber, func(c viewsCost) float64 { return c.commands }),
		row("Redis CPU a second", inSeconds, func(c viewsCost) float64 { return c.cpu }),
	}
}

func (v *tenantViews) run(ctx context.Context, run viewsRun) (_ viewsCost, err error) {
	namespace := v.bed.namespace("tenant views")
	defer func() { err = errors.Join(err, v.bed.removeKeys(context.WithoutCancel(ctx), namespace)) }()
	writer, err := openAggregator(ctx, v.bed.rdb, aggregator.WithPrefix(namespace))
	if err != nil {
		return viewsCost{}, err
	}
	defer func() { err = errors.Join(err, writer.Close(ctx)) }()
	rdb, err := newClient(v.bed.redisURL)
	if err != nil {
		return viewsCost{}, err
	}
	defer rdb.Close()
	var sent commandCounter
	rdb.AddHook(&sent)
	reader, err := openAggregator(ctx, rdb, aggregator.WithPrefix(namespace))
	if err != nil {
		return viewsCost{}, err
	}
	defer func() { err = errors.Join(err, reader.Close(ctx)) }()

	tenants := tenantUsers{writer: writer, connected: run.connected, users: make([][]string, v.tenants)}
	if err := cmp.Or(tenants.add(usersOfTenant*v.tenants), writer.Flush(ctx)); err != nil {
		return viewsCost{}, err
	}
	views, err := tenants.openViews(reader, run.views)
	if err := cmp.Or(err, untilRight(ctx, func() error { return tenants.check(views) })); err != nil {
		return viewsCost{}, err
	}
	// A process does its hourly tasks a second after it starts, and those would drown the cost of the views.
	if err := sleep(ctx, v.duration/2); err != nil {
		return viewsCost{}, err
	}

	before, err := v.bed.redisWork(ctx)
	sentBefore, began := sent.Load(), time.Now()
	// The shortest run too must last until the views have looked once.
	for err == nil && (time.Since(began) < v.duration || sent.Load() == sentBefore) {
		err = cmp.Or(tenants.add(joinsPerSecond), sleep(ctx, min(time.Second, v.duration)))
	}
	if err != nil {
		return viewsCost{}, err
	}
	after, err := v.bed.redisWork(ctx)
	seconds := time.Since(began).Seconds()
	cost := viewsCost{float64(sent.Load()-sentBefore) / seconds, after.since(before).cpuSeconds / seconds}
	return cost, cmp.Or(err, untilRight(ctx, func() error { return tenants.check(views) }))
}

// tenantUsers adds users to the tenants in turn, and keeps who is in which.
type tenantUsers struct {
	writer    *aggregator.Aggregator
	connected bool
	users     [][]string
	added     int
}

func (t *tenantUsers) add(users int) error {
	for range users {
		tenant, id := t.added%len(t.users), strconv.Itoa(t.added)
		t.added++
		t.users[tenant] = append(t.users[tenant], id)
		event, err := t.writer.Event(eventName(tenant))
		if err != nil {
			return err
		}
		if t.connected {
			event.ConnectString(id) // until the writer closes
		} else if err := event.MarkString(id); err != nil {
			return err
		}
	}
	return nil
}

func (t *tenantUsers) openViews(reader *aggregator.Aggregator, count int) ([]*aggregator.Live, error) {
	window := aggregator.Last(5 * time.Minute)
	if t.connected {
		window = aggregator.Connected()
	}
	var views []*aggregator.Live
	for _, name := range eventNames(count) {
		event, err := reader.Event(name)
		if err != nil {
			return nil, err
		}
		views = append(views, event.Live(window))
	}
	for _, view := range views {
		<-view.Ready()
	}
	return views, nil
}

func (t *tenantUsers) check(views []*aggregator.Live) error {
	for tenant, view := range views {
		count, err := view.Count()
		if err != nil {
			return err
		}
		if count.Users != len(t.users[tenant]) {
			return fmt.Errorf("%w: the view of %s has %d users, want %d", errWrongAnswer, eventName(tenant), count.Users, len(t.users[tenant]))
		}
		for _, id := range t.users[tenant] {
			if has, _ := view.Has(id); !has {
				return fmt.Errorf("%w: the view of %s lacks user %s", errWrongAnswer, eventName(tenant), id)
			}
		}
	}
	return nil
}

// commandCounter is a hook that counts the commands that a client sends.
type commandCounter struct{ atomic.Int64 }

func (*commandCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *commandCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		c.Add(1)
		return next(ctx, command)
	}
}

func (c *commandCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		c.Add(int64(len(commands)))
		return next(ctx, commands)
	}
}
