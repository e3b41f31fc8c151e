package connection

import (
	"context"
	_ "embed"
	"slices"

	"github.com/rollcall/rollcall/internal/redisrun"
)

// Redis has no index from a user to their holders. A few users are looked up, first in each event and then in each
// holder. For more, every holder is read once, so the time never grows with users times connections.

var (
	//go:embed lua/erase_events.lua
	eraseEventsLua string
	//go:embed lua/erase_find_users.lua
	eraseFindUsersLua string
	//go:embed lua/erase_find_pairs.lua
	eraseFindPairsLua string

	eraseEventsScript    = redisrun.NewScript(eraseEventsLua)
	eraseFindUsersScript = redisrun.NewScript(eraseFindUsersLua)
	eraseFindPairsScript = redisrun.NewScript(eraseFindPairsLua)
)

const (
	// fewUsers and fewPairs are the most that are looked up.
	fewUsers = 100
	fewPairs = 200
	// scriptKeys is how many events or holders one script looks into.
	scriptKeys = 100
	// smallHolder is the most pairs of a holder that is read together with others.
	smallHolder = 20
)

func (e *Eraser) removeFromHolders(ctx context.Context, erased erasure) error {
	wanted, areFew, err := e.findConnected(ctx, erased.event, erased.ids)
	if err != nil || (areFew && len(wanted) == 0) {
		return err
	}
	for names, err := range e.holders.Names(ctx) {
		if err != nil {
			return err
		}
		for some := range slices.Chunk(names, scriptKeys) {
			if err := e.removeFromSome(ctx, some, wanted, erased.ends); err != nil {
				return err
			}
		}
	}
	return nil
}

// findConnected returns the pairs of some users in an event. No event stands for all, and no IDs for
// everybody. If there are too many to look up, it returns none.
func (e *Eraser) findConnected(ctx context.Context, event string, ids []string) (pairs []Pair, areFew bool, err error) {
	if len(ids) > fewUsers || (event == "" && ids == nil) {
		return nil, false, nil
	}
	events := []string{event}
	if event == "" {
		if events, err = e.listEvents(ctx); err != nil {
			return nil, false, err
		}
	}
	var calls []redisrun.Call
	for some := range slices.Chunk(events, scriptKeys) {
		keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectedEvents()}
		call := eraseFindUsersScript.Call(keys, fewPairs, len(ids))
		call.Args = redisrun.AppendPointers(call.Args, ids)
		for _, name := range some {
			call.Keys = append(call.Keys, e.store.Keys.Connected(name))
			call.Args = append(call.Args, name)
		}
		calls = append(calls, call)
	}
	for _, result := range e.store.Redis.Run(ctx, calls...) {
		var texts []string
		if err := result.Scan(&areFew, &texts); err != nil {
			return nil, false, err
		}
		if !areFew || len(pairs)+len(texts) > fewPairs {
			return nil, false, nil
		}
		for _, text := range texts {
			pairs = append(pairs, ParsePair(text))
		}
	}
	return pairs, true, nil
}

// listEvents returns the events that anybody is connected to.
func (e *Eraser) listEvents(ctx context.Context) (events []string, err error) {
	const pageSize = 1000
	keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectedEvents()}
	for from := "-"; ; from = "(" + events[len(events)-1] {
		var page []string
		if err := e.store.Redis.RunOne(ctx, eraseEventsScript.Call(keys, from, pageSize), &page); err != nil {
			return nil, err
		}
		events = append(events, page...)
		if len(page) < pageSize {
			return events, nil
		}
	}
}

// removeFromSome takes the pairs that end out of some holders. If any are wanted, no others can end.
func (e *Eraser) removeFromSome(ctx context.Context, holders []string, wanted []Pair, ends func(Held) bool) error {
	call := eraseFindPairsScript.Call([]string{e.store.Keys.ConnectionState()}, smallHolder)
	for _, holder := range holders {
		call.Keys = append(call.Keys, e.store.Keys.HeldBy(holder))
	}
	for _, pair := range wanted {
		call.Args = append(call.Args, pair.String())
	}
	result := e.store.Redis.Run(ctx, call)[0]

	var removals []redisrun.Call
	remove := func(holder string, pairs []Held) {
		ending := slices.DeleteFunc(pairs, func(held Held) bool { return !ends(held) })
		removals = append(removals, e.holders.removeCalls(holder, ending)...)
	}
	for _, holder := range holders {
		var isLarge bool
		var fields []string
		if err := result.Take(&isLarge, &fields); err != nil {
			return err
		}
		remove(holder, parseHeld(fields))
		if !isLarge {
			continue
		}
		for page, err := range e.holders.pairsInPages(ctx, holder, roundPairs) {
			if err != nil {
				return err
			}
			remove(holder, page)
		}
	}
	return e.store.Redis.RunAll(ctx, removals)
}
