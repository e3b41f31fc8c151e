package store_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

func TestARemovalBetweenMergedMarksTakesOnlyTheEarlierOnes(t *testing.T) {
	erased := time.Unix(6030, 0)
	ids := []string{"1", "2", "3", "ann", "bob", "cy"}
	merged := buffer.Compact([]buffer.Entry{
		{Event: "review", Users: ident.UsersOf("1", "2", "ann", "bob"), Begun: erased.Add(-time.Second)},
		{Event: "review", Users: ident.UsersOf("2", "3", "bob", "cy"), Begun: erased.Add(time.Second)},
	})
	for name, member := range map[string]func(id string) string{
		"an erase":              func(id string) string { return store.EraseLogMember(id, "") },
		"an erase of one event": func(id string) string { return store.EraseLogMember(id, "review") },
		"a drop":                func(string) string { return ":review" },
	} {
		var erasures, later store.Erasures
		for _, id := range ids {
			erasures.Note(bitpage.LaneOf(id), member(id), erased)
			later.Note(bitpage.LaneOf(id), member(id), erased.Add(2*time.Second))
		}
		// A query, or a process that finds the marks in a spool, may apply the same removal again.
		left := erasures.Scrub(erasures.Scrub(merged))
		if len(left) != 1 || left[0].Users.Len() != 4 || left[0].Users.Has("1") || left[0].Users.Has("ann") {
			t.Errorf("%s leaves %+v", name, left)
		}
		if left := later.Scrub(left); len(left) != 0 {
			t.Errorf("%s after all the marks leaves %+v", name, left)
		}
	}
}
