package main

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	// heartbeatInterval is how often the recipe writes each connection.
	heartbeatInterval = 30 * time.Second
	// heartbeatTimeout is how long the recipe's readers count a connection, so that one heartbeat may be missed.
	heartbeatTimeout = 2 * heartbeatInterval
	// pipelineInterval is how long the pipelined recipe collects commands. It is about as long as rollcall does.
	pipelineInterval = 50 * time.Millisecond
)

// presence is one process's way to keep who is connected. Only one goroutine calls it.
type presence interface {
	connect(event, id string) (disconnect func(), err error)
	// heartbeat is called for each connection once in each heartbeatInterval.
	heartbeat(event, id string)
	// send hands Redis what the calls above have asked for, unless it does that by itself.
	send(ctx context.Context, pipelined bool) error
	// follow returns once it has told of everybody in the events whose names have a prefix, and goes on to tell of each change.
	follow(ctx context.Context, prefix string, to listener) error
}

// listener is told of the changes in some events.
type listener interface {
	changed(event, id string, joined bool)
	failed(error)
}

// rollcallPresence uses Connect and a view by event.
type rollcallPresence struct{ agg *aggregator.Aggregator }

func (p rollcallPresence) connect(event, id string) (func(), error) {
	room, err := p.agg.Event(event)
	if err != nil {
		return nil, err
	}
	return room.ConnectString(id), nil
}

func (rollcallPresence) heartbeat(string, string)         {}
func (rollcallPresence) send(context.Context, bool) error { return nil }

func (p rollcallPresence) follow(ctx context.Context, prefix string, to listener) error {
	rooms, err := p.agg.Matching(prefix + "*")
	if err != nil {
		return err
	}
	loaded := make(chan none)
	markLoaded := sync.OnceFunc(func() { close(loaded) })
	go func() {
		defer markLoaded()
		for change, err := range rooms.ChangesByEvent(ctx, aggregator.Connected()) {
			if err != nil {
				to.failed(err)
				return
			}
			for _, id := range change.Joined {
				to.changed(change.Event, id, true)
			}
			for _, id := range change.Left {
				to.changed(change.Event, id, false)
			}
			markLoaded()
		}
	}()
	<-loaded
	return nil
}

// recipePresence is the usual recipe: a sorted set for each event, which scores each connection
// by its last heartbeat, and a message on the event's channel for each change. It never sweeps the sets, which is in its favour.
type recipePresence struct {
	rdb       *redis.Client
	namespace string
	events    int
	waiting   [][]any
}

func (p *recipePresence) key(event string) string { return p.namespace + ":" + event }

func (p *recipePresence) connect(event, id string) (func(), error) {
	p.heartbeat(event, id)
	p.waiting = append(p.waiting, []any{"PUBLISH", p.key(event), "+" + id})
	return func() {
		p.waiting = append(p.waiting, []any{"ZREM", p.key(event), id}, []any{"PUBLISH", p.key(event), "-" + id})
	}, nil
}

func (p *recipePresence) heartbeat(event, id string) {
	p.waiting = append(p.waiting, []any{"ZADD", p.key(event), time.Now().Unix(), id})
}

func (p *recipePresence) send(ctx context.Context, pipelined bool) error {
	commands := p.waiting
	p.waiting = nil
	if !pipelined {
		for _, command := range commands {
			if err := p.rdb.Do(ctx, command...).Err(); err != nil {
				return err
			}
		}
		return nil
	}
	pipe := p.rdb.Pipeline()
	for _, command := range commands {
		pipe.Do(ctx, command...)
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (p *recipePresence) follow(ctx context.Context, prefix string, to listener) error {
	followed := slices.DeleteFunc(eventNames(p.events), func(event string) bool { return !strings.HasPrefix(event, prefix) })
	subscription := p.rdb.Subscribe(ctx, mapSlice(followed, p.key)...)
	for range followed {
		if _, err := subscription.Receive(ctx); err != nil {
			return err
		}
	}
	for events := range slices.Chunk(followed, 500) {
		pipe := p.rdb.Pipeline()
		sets := mapSlice(events, func(event string) *redis.StringSliceCmd { return pipe.ZRange(ctx, p.key(event), 0, -1) })
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
		for i, set := range sets {
			for _, id := range set.Val() {
				to.changed(events[i], id, true)
			}
		}
	}
	go func() {
		for {
			message, err := subscription.ReceiveMessage(ctx)
			if err != nil {
				to.failed(err)
				return
			}
			to.changed(strings.TrimPrefix(message.Channel, p.key("")), message.Payload[1:], message.Payload[0] == '+')
		}
	}()
	return nil
}
