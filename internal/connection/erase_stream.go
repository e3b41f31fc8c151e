package connection

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	//go:embed lua/erase_read_entries.lua
	eraseReadEntriesLua string
	//go:embed lua/erase_delete_entries.lua
	eraseDeleteEntriesLua string

	eraseReadEntriesScript   = redisrun.NewScript(eraseReadEntriesLua)
	eraseDeleteEntriesScript = redisrun.NewScript(eraseDeleteEntriesLua)
)

const (
	// readingTime is how long an entry is left to the views of other processes, which look several times in it.
	readingTime = 250 * time.Millisecond
	// scriptEntries is how many entries one script deletes.
	scriptEntries = 1000
)

// removeFromStream deletes the entries that name any of the erased pairs. A reader that has
// missed one finds a gap, and has to load its whole copy again, so recent ones stay a moment longer.
func (e *Eraser) removeFromStream(ctx context.Context, erased erasure) error {
	readBy := time.Now().Add(readingTime)
	keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectionChanges()}
	ids, err := e.findEntries(ctx, keys, erased.concerns)
	if err != nil || len(ids) == 0 {
		return err
	}
	isRecent := erased.asOf.Sub(timeOfEntry(ids[len(ids)-1])) < readingTime
	if isRecent && !e.holders.settings.ManualLeases { // with those there is no other process
		redisrun.Sleep(ctx, time.Until(readBy))
	}
	var calls []redisrun.Call
	for some := range slices.Chunk(ids, scriptEntries) {
		call := eraseDeleteEntriesScript.Call(keys)
		call.Args = redisrun.AppendPointers(call.Args, some)
		calls = append(calls, call)
	}
	return e.store.Redis.RunAll(ctx, calls)
}

// findEntries returns the IDs of the entries that name any of some pairs, oldest first.
func (e *Eraser) findEntries(ctx context.Context, keys []string, concerns func(Pair) bool) (ids []string, err error) {
	// The first script says where the stream ends, so that later entries cannot keep this going.
	from, last := "-", ""
	for {
		var entries []string
		call := eraseReadEntriesScript.Call(keys, from, last, redisrun.ScriptBytes)
		if err := e.store.Redis.RunOne(ctx, call, &last, &entries); err != nil || len(entries) == 0 {
			return ids, err
		}
		for entry := range slices.Chunk(entries, 2) {
			id, pairs := entry[0], entry[1]
			if namesAny(pairs, concerns) {
				ids = append(ids, id)
			}
			from = "(" + id
		}
	}
}

// timeOfEntry goes by Redis's clock.
func timeOfEntry(id string) time.Time {
	digits, _, _ := strings.Cut(id, "-")
	milliseconds, _ := strconv.ParseInt(digits, 10, 64)
	return time.UnixMilli(milliseconds)
}

// namesAny asks concerns about every pair in some lines, since an erase counts the users that it finds.
func namesAny(pairs string, concerns func(Pair) bool) (found bool) {
	for text := range strings.SplitSeq(pairs, "\n") {
		if text != "" && concerns(ParsePair(text)) {
			found = true
		}
	}
	return found
}
