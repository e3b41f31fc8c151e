package arrival

import (
	"context"
	"regexp"
	"slices"
	"strconv"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// entry is an arrival in a group's stream. Its ID there is the arrival's token.
type entry struct {
	token, user string
	minute      int64
}

// tokenForm matches the IDs that announce gives to entries, and none that Redis would refuse.
var tokenForm = regexp.MustCompile(`^[1-9][0-9]{0,17}-[1-9][0-9]{18}$`)

// readEntries runs a script that returns entries as lua/entries.lua lists them.
func (g *Groups) readEntries(ctx context.Context, group string, script *redisrun.Script, args ...any) ([]entry, error) {
	call := script.Call(g.groupKeys(group), args...)
	call.ReplyBytes = redisrun.ScriptBytes
	var fields []string
	if err := g.store.Redis.RunOne(ctx, call, &fields); err != nil {
		return nil, err
	}
	const fieldsEach = 3
	entries := make([]entry, 0, len(fields)/fieldsEach)
	for ; len(fields) >= fieldsEach; fields = fields[fieldsEach:] {
		minute, err := strconv.ParseInt(fields[2], 10, 64)
		if err != nil {
			return nil, g.store.Redis.BadKey(g.store.Keys.ArrivalStream(group), err)
		}
		entries = append(entries, entry{token: fields[0], user: fields[1], minute: minute})
	}
	return entries, nil
}

// deliver leases up to so many arrivals. Once it has any, it returns those rather than an error.
func (g *Groups) deliver(ctx context.Context, s *state, limit int) (arrivals []Arrival, err error) {
	for len(arrivals) < limit && ctx.Err() == nil {
		wanted := min(limit-len(arrivals), batchUsers)
		// What the script has leased would wait out its lease if the reply were given up.
		var entries []entry
		entries, err = g.readEntries(context.WithoutCancel(ctx), s.name, deliverScript, s.id, wanted)
		for _, e := range entries {
			arrivals = append(arrivals, Arrival{ID: e.user, At: g.timeOf(e.minute), Token: e.token, Lease: s.Lease})
		}
		if len(entries) < wanted {
			break
		}
	}
	if len(arrivals) > 0 {
		return arrivals, nil
	}
	return nil, err
}

// Ack acknowledges arrivals, which then leave Redis. A token that no longer stands for an arrival does nothing.
// If any is malformed, none is acknowledged.
func (g *Groups) Ack(ctx context.Context, group string, tokens []string) error {
	return g.settle(ctx, group, "ack", tokens)
}

// Renew starts the leases of arrivals in hand anew.
func (g *Groups) Renew(ctx context.Context, group string, tokens []string) error {
	return g.settle(ctx, group, "renew", tokens)
}

// Release ends the leases of arrivals in hand, so that they are delivered again at once.
// Do not call it once a lease has run out, since another consumer may have the arrival by then.
func (g *Groups) Release(ctx context.Context, group string, tokens []string) error {
	return g.settle(ctx, group, "release", tokens)
}

func (g *Groups) settle(ctx context.Context, group, action string, tokens []string) error {
	if err := checkName(group); err != nil {
		return err
	}
	if err := checkTokens(tokens); err != nil {
		return err
	}
	var calls []redisrun.Call
	for some := range slices.Chunk(tokens, batchUsers) {
		call := settleScript.Call(g.groupKeys(group), action)
		call.Args = redisrun.AppendPointers(call.Args, some)
		calls = append(calls, call)
	}
	return g.store.Redis.RunAll(ctx, calls)
}

func checkTokens(tokens []string) error {
	for _, token := range tokens {
		if !tokenForm.MatchString(token) {
			return fault.New(fault.ErrBadRequest, "%.60q is not the token of an arrival: send each token as it was given", token)
		}
	}
	return nil
}
