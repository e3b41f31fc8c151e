package connection

import (
	"context"
	_ "embed"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	// scriptPairs is the most pairs that one script changes, which takes Redis a few milliseconds.
	scriptPairs = 500
	// pagePairs is how many are read at a time. Redis may return a few more, and the page should still fit one script.
	pagePairs = scriptPairs * 9 / 10
	// roundPairs is how many are read in one round trip for an erase or a clearing, which go through them all.
	roundPairs = 10 * pagePairs

	// The stream is trimmed after this time or this many bytes, and then keeps what came since the trim before.
	trimEvery = 30 * time.Second
	trimBytes = 8 << 20
	// entryBytes is what an entry takes apart from its pairs.
	entryBytes = 64

	// keptTokens is how many calls of one holder can overlap and still be told from repeats.
	keptTokens = 8
)

var (
	//go:embed lua/state.lua
	stateLua string
	//go:embed lua/holder_pairs.lua
	holderPairsLua string
	//go:embed lua/holder_names.lua
	holderNamesLua string

	holderPairsScript = redisrun.NewScript(holderPairsLua)
	holderNamesScript = redisrun.NewScript(holderNamesLua)
)

// newStateScript returns a script that begins with openState. See lua/state.lua.
func newStateScript(sources ...string) *redisrun.Script {
	constants := fmt.Sprintf("local TRIM_MILLISECONDS, TRIM_BYTES, ENTRY_BYTES, KEPT_TOKENS = %d, %d, %d, %d",
		trimEvery.Milliseconds(), trimBytes, entryBytes, keptTokens)
	return redisrun.NewGrowingScript(strings.Join(slices.Concat([]string{constants, stateLua}, sources), "\n"))
}

// Holders is every holder of a namespace, as Redis has them. It is safe for concurrent use.
type Holders struct {
	store    *store.Store
	settings config.Connections

	// The loop in clear.go runs from the first sign of a holder or a reader until Close.
	ctx    context.Context
	cancel context.CancelFunc
	loop   sync.WaitGroup
	wake   chan struct{}

	mu        sync.Mutex
	isStarted bool
	visitAt   time.Time // when the loop next goes to Redis, or zero if it has no reason to
	readAt    time.Time // when NoteReader was last called
}

// NewHolders does no I/O and starts no goroutine.
func NewHolders(s *store.Store, settings config.Connections) *Holders {
	h := &Holders{store: s, settings: settings, wake: make(chan struct{}, 1)}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	return h
}

// Close stops the clearing of holders, and waits for it.
func (h *Holders) Close() {
	h.mu.Lock()
	h.cancel()
	h.mu.Unlock()
	h.loop.Wait()
}

// stateKeys returns the keys that every script of lua/state.lua begins with.
func (h *Holders) stateKeys() []string {
	keys := h.store.Keys
	return []string{keys.ConnectionState(), keys.Leases(), keys.ConnectionChanges(), keys.ConnectedEvents(), keys.SharedPairs()}
}

// call starts a call of a script that opens the state, after it has taken the given arguments.
func (h *Holders) call(script *redisrun.Script, first ...any) redisrun.Call {
	manualClock := ""
	if h.settings.ManualLeases {
		manualClock = strconv.FormatInt(h.store.Now().UnixMilli(), 10)
	}
	// Some process comes by once in each renewal period, so a longer silence is an outage.
	maxGap := h.settings.Renewal * 3 / 2
	return script.Call(h.stateKeys(), append(first, maxGap.Milliseconds(), manualClock)...)
}

// holderCall starts a call of a script that changes one holder.
func (h *Holders) holderCall(script *redisrun.Script, holder string, args ...any) redisrun.Call {
	call := h.call(script, holder)
	call.Keys = append(call.Keys, h.store.Keys.HeldBy(holder))
	call.Args = append(call.Args, args...)
	return call
}

// appendPairs adds what takePairs in lua/change.lua takes.
func (h *Holders) appendPairs(call *redisrun.Call, pairs []Pair) {
	call.Args = append(call.Args, len(pairs))
	for _, pair := range pairs {
		call.Keys = append(call.Keys, h.store.Keys.Connected(pair.Event))
		call.Args = append(call.Args, pair.String())
	}
}

// firstCursor begins and ends a scan.
const firstCursor = "0"

// holderPage is some of a holder's pairs.
type holderPage struct {
	record string // the holder's field of the state, or "" if there is no such holder
	cursor string
	pairs  []Held
}

func (h *Holders) pageCall(holder, cursor string, count int) redisrun.Call {
	keys := []string{h.store.Keys.ConnectionState(), h.store.Keys.HeldBy(holder)}
	return holderPairsScript.Call(keys, holder, cursor, count)
}

func parseHolderPage(result redisrun.Result) (page holderPage, err error) {
	var lines string
	if err := result.Scan(&page.record, &page.cursor, &lines); err != nil {
		return holderPage{}, err
	}
	if lines != "" {
		page.pairs = parseHeld(strings.Split(lines, "\n"))
	}
	return page, nil
}

// parseHeld reads pairs that are each followed by the time of their join.
func parseHeld(fields []string) (pairs []Held) {
	for field := range slices.Chunk(fields, 2) {
		since, _ := strconv.ParseInt(field[1], 10, 64)
		pairs = append(pairs, Held{Pair: ParsePair(field[0]), Since: time.UnixMilli(since)})
	}
	return pairs
}

// Pairs yields a holder's pairs in pages, and ends after an error. A pair may come twice.
// The caller may change the holder meanwhile.
func (h *Holders) Pairs(ctx context.Context, holder string) iter.Seq2[[]Held, error] {
	return h.pairsInPages(ctx, holder, pagePairs)
}

func (h *Holders) pairsInPages(ctx context.Context, holder string, count int) iter.Seq2[[]Held, error] {
	return scanPages(func(cursor string) ([]Held, string, error) {
		page, err := parseHolderPage(h.store.Redis.Run(ctx, h.pageCall(holder, cursor, count))[0])
		return page.pairs, page.cursor, err
	})
}

// Names yields the names of all holders, as Pairs does pairs.
func (h *Holders) Names(ctx context.Context) iter.Seq2[[]string, error] {
	return scanPages(func(cursor string) (names []string, next string, err error) {
		call := holderNamesScript.Call([]string{h.store.Keys.ConnectionState()}, cursor, scriptPairs)
		err = h.store.Redis.RunOne(ctx, call, &next, &names)
		return names, next, err
	})
}

func scanPages[T any](read func(cursor string) (page []T, next string, err error)) iter.Seq2[[]T, error] {
	return func(yield func([]T, error) bool) {
		for cursor := firstCursor; ; {
			page, next, err := read(cursor)
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(page, nil) || next == firstCursor {
				return
			}
			cursor = next
		}
	}
}
