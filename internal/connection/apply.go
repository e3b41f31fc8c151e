package connection

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/change.lua
	changeLua string
	//go:embed lua/apply.lua
	applyLua string
	//go:embed lua/remove.lua
	removeLua string
	//go:embed lua/note_erase.lua
	noteEraseLua string

	applyScript     = newStateScript(changeLua, applyLua)
	removeScript    = newStateScript(changeLua, removeLua)
	noteEraseScript = redisrun.NewScript(noteEraseLua)
)

// Apply returns these for a batch that is past its [Limits].
var (
	ErrTooManyHolders = errors.New("there are too many holders")
	ErrHolderFull     = errors.New("the holder has too many pairs")
	ErrTooManyPairs   = errors.New("all holders together have too many pairs")
)

var (
	errFull     = redisrun.Fail(redisrun.Full, errors.New("no further user can connect"))
	errLostPart = redisrun.Fail(redisrun.Stale, errors.New("a holder has lost changes"))
)

// Batch is one call's changes to a holder.
type Batch struct {
	Holder string
	// Lease is how long the holder lasts without another call.
	Lease time.Duration
	// Join and Leave are any number of valid pairs. One that is in both stays.
	Join, Leave []Pair
	Limits      Limits
}

// Limits refuse a batch that would pass them. Zero is no limit.
type Limits struct {
	Holders  int
	Pairs    int // of the batch's holder
	AllPairs int
}

// Applied is a holder after a batch.
type Applied struct {
	// New says that Redis had no earlier call.
	New bool
	// Seq counts the calls that Redis has.
	Seq   int64
	Pairs int
}

// Apply creates or renews a holder, and has pairs join and leave at once. A holder that is being
// cleared is cleared to the end, and starts anew.
//
// A call that fails is not counted, though a part of it may have been applied. In particular, a full
// Redis takes the renewal and the leaves, and refuses the joins.
func (h *Holders) Apply(ctx context.Context, batch Batch) (applied Applied, err error) {
	steps := stepsOf(batch)
	retry := redisrun.Retry{Attempts: 4, If: redisrun.IsStale}
	err = retry.Do(ctx, func() error {
		applied, err = h.applySteps(ctx, steps)
		return err
	})
	return applied, err
}

// stepsOf cuts a batch into scripts. The first one checks the limits, and the last one counts the call.
func stepsOf(batch Batch) (steps []step) {
	seen := make(pairSet, len(batch.Join)+len(batch.Leave))
	joins := slices.DeleteFunc(slices.Clone(batch.Join), seen.hasOrAdd)
	leaves := slices.DeleteFunc(slices.Clone(batch.Leave), seen.hasOrAdd)

	for len(steps) == 0 || len(joins)+len(leaves) > 0 {
		next := step{holder: batch.Holder, lease: batch.Lease, knownErased: anyErased}
		joinCount := min(len(joins), scriptPairs)
		leaveCount := min(len(leaves), scriptPairs-joinCount)
		next.joins, joins = joins[:joinCount], joins[joinCount:]
		next.leaves, leaves = leaves[:leaveCount], leaves[leaveCount:]
		next.laterJoins, next.laterLeaves = len(joins), len(leaves)
		steps = append(steps, next)
	}
	steps[0].limits = batch.Limits
	steps[len(steps)-1].token = store.NewToken()
	return steps
}

func (h *Holders) applySteps(ctx context.Context, steps []step) (Applied, error) {
	var last stepResult
	var refusal error
	for _, next := range steps {
		next.leastVersion = last.version
		if refusal != nil {
			next.joins, next.token = nil, ""
		}
		var err error
		last, err = h.run(ctx, next)
		if err != nil {
			return Applied{}, err
		}
		switch last.outcome {
		case isFull:
			refusal = errFull
		case isBehind:
			return Applied{}, errLostPart
		case isDamaged:
			return Applied{}, cmp.Or(h.wipe(ctx), errLostPart)
		case isClearing:
			return Applied{}, cmp.Or(h.clear(ctx, next.holder, false), errLostPart)
		case hasTooManyHolders:
			return Applied{}, ErrTooManyHolders
		case isHolderFull:
			return Applied{}, ErrHolderFull
		case hasTooManyPairs:
			return Applied{}, ErrTooManyPairs
		}
	}
	if refusal != nil {
		return Applied{}, refusal
	}
	return Applied{New: last.calls == 1, Seq: last.calls, Pairs: last.size}, nil
}

// step is one run of lua/apply.lua.
type step struct {
	holder        string
	joins, leaves []Pair // no pair twice
	// lease is 0 to leave the lease as it is.
	lease time.Duration
	// leastVersion is what Redis has confirmed before. If it has less, it has lost changes.
	leastVersion int64
	// A process numbers its steps with version, and Redis skips one that is not the newest. Sessions have
	// many callers, so Redis numbers their steps, and tells a repeated call by its token.
	version int64
	token   string
	// knownErased is the state's erased field as the sender last saw it. If that has changed, nobody joins.
	knownErased string
	limits      Limits
	// laterJoins and laterLeaves count those in the later steps of the same call.
	laterJoins, laterLeaves int
}

// anyErased as a step's knownErased matches every state.
const anyErased = "*"

// The outcomes of a step, apart from success. After the first two, all but the joins has been applied.
const (
	isFull            = "full"
	hasUnheardErase   = "erased"
	isBehind          = "behind"
	isClearing        = "clearing"
	isDamaged         = "damaged"
	hasTooManyHolders = "too_many_holders"
	isHolderFull      = "holder_full"
	hasTooManyPairs   = "too_many_pairs"
)

type stepResult struct {
	outcome        string
	version, calls int64
	size           int
	erased         string
}

func (h *Holders) run(ctx context.Context, s step) (result stepResult, err error) {
	call := h.holderCall(applyScript, s.holder, s.leastVersion, s.version, s.lease.Milliseconds(), s.token, s.knownErased,
		s.limits.Holders, s.limits.Pairs, s.limits.AllPairs, s.laterJoins, s.laterLeaves)
	h.appendPairs(&call, s.joins)
	h.appendPairs(&call, s.leaves)
	var untilFirstEnd int64
	err = h.store.Redis.RunOne(ctx, call,
		&result.outcome, &result.version, &result.size, &result.calls, &result.erased, &untilFirstEnd)
	if err == nil && untilFirstEnd >= 0 {
		h.planVisit(untilFirstEnd)
	}
	return result, err
}

// removeCalls returns the calls that take pairs from a holder for an erase. They neither renew the holder
// nor count as its calls. A pair that has joined again since it was read stays.
func (h *Holders) removeCalls(holder string, pairs []Held) (calls []redisrun.Call) {
	for part := range slices.Chunk(withoutRepeats(pairs), scriptPairs) {
		call := h.holderCall(removeScript, holder)
		h.appendPairs(&call, pairsOf(part))
		for _, held := range part {
			call.Args = append(call.Args, held.Since.UnixMilli())
		}
		calls = append(calls, call)
	}
	return calls
}

// NoteErase keeps each process from joining anybody until it has read the erase log. It reports whether
// the namespace has ever had connections, and writes nothing if not.
func (h *Holders) NoteErase(ctx context.Context) (exists bool, err error) {
	call := noteEraseScript.Call([]string{h.store.Keys.ConnectionState()}, store.NewToken())
	err = h.store.Redis.RunOne(ctx, call, &exists)
	return exists, err
}

type pairSet map[Pair]struct{}

// hasOrAdd reports whether the set had the pair, and adds it.
func (s pairSet) hasOrAdd(pair Pair) bool {
	_, had := s[pair]
	s[pair] = struct{}{}
	return had
}

func withoutRepeats(held []Held) []Held {
	seen := make(pairSet, len(held))
	return slices.DeleteFunc(slices.Clone(held), func(one Held) bool { return seen.hasOrAdd(one.Pair) })
}

func pairsOf(held []Held) []Pair {
	pairs := make([]Pair, len(held))
	for i, one := range held {
		pairs[i] = one.Pair
	}
	return pairs
}
