package connection

import (
	"context"
	_ "embed"
	"slices"
	"strings"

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

// removeFromStream deletes the entries that name any of some pairs. A reader that has missed one finds a gap, and loads again.
func (e *Eraser) removeFromStream(ctx context.Context, concerns func(Pair) bool) error {
	keys := []string{e.store.Keys.ConnectionState(), e.store.Keys.ConnectionChanges()}
	// The first script says where the stream ends, so that later entries cannot keep this going.
	from, last := "-", ""
	for {
		var entries []string
		call := eraseReadEntriesScript.Call(keys, from, last, redisrun.ScriptBytes)
		if err := e.store.Redis.RunOne(ctx, call, &last, &entries); err != nil || len(entries) == 0 {
			return err
		}
		deletion := eraseDeleteEntriesScript.Call(keys)
		for entry := range slices.Chunk(entries, 2) {
			id, pairs := entry[0], entry[1]
			if namesAny(pairs, concerns) {
				deletion.Args = append(deletion.Args, id)
			}
			from = "(" + id
		}
		if len(deletion.Args) == 0 {
			continue
		}
		if err := e.store.Redis.RunOne(ctx, deletion); err != nil {
			return err
		}
	}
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
