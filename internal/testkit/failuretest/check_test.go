package failuretest

import (
	"fmt"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func awaitGrowth(t *testing.T, what string, more uint64, read func() uint64) {
	t.Helper()
	before := read()
	redistest.Eventually(t, generous, func() error {
		if grown := read() - before; grown < more {
			return fmt.Errorf("%d more %s, want %d", grown, what, more)
		}
		return nil
	})
}

func keysLike(t *testing.T, server *redistest.Server, pattern string) []string {
	t.Helper()
	keys, err := server.Do("KEYS", pattern).StringSlice()
	testkit.Must(t, err)
	return keys
}

// refusals returns how often a server has answered with an error code.
func refusals(server *redistest.Server, code string) (count uint64) {
	_, _ = fmt.Sscanf(server.Info("errorstat_"+code), "count=%d", &count) // absent until the first
	return count
}
