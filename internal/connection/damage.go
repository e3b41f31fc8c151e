package connection

import (
	"context"
	_ "embed"

	"github.com/rollcall/rollcall/internal/redisrun"
)

// The keys of connections have no TTL, so only an allkeys policy or a stray DEL can take one. The others then
// disagree for good: a user whose holder's pairs are gone would never leave. So the state says how many members each
// key must have, and a script that finds otherwise marks it as damaged. Nothing is applied until every key has been
// deleted and a new epoch has begun, in which the holders send their pairs again, as they do to an emptied Redis.

var (
	//go:embed lua/wipe.lua
	wipeLua string

	wipeScript = redisrun.NewScript(wipeLua)
)

// wipe deletes all keys of a damaged state.
func (h *Holders) wipe(ctx context.Context) error {
	h.store.Log.Warn("Redis has lost a key of the connections, so all are being rebuilt: " +
		"set maxmemory-policy to noeviction or volatile-lru, and keep other programs out of this prefix")
	var events, holders []string
	for {
		call := wipeScript.Call(h.stateKeys(), scriptPairs, len(events), len(holders))
		for _, event := range events {
			call.Keys = append(call.Keys, h.store.Keys.Connected(event))
			call.Args = append(call.Args, event)
		}
		for _, holder := range holders {
			call.Keys = append(call.Keys, h.store.Keys.HeldBy(holder))
			call.Args = append(call.Args, holder)
		}
		if err := h.store.Redis.RunOne(ctx, call, &events, &holders); err != nil {
			return err
		}
		if len(events)+len(holders) == 0 {
			return nil
		}
	}
}
