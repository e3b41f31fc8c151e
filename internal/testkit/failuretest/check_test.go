package failuretest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// without returns those of ids that are not among others.
func without(ids, others []string) []string {
	known := make(map[string]bool, len(others))
	for _, id := range others {
		known[id] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return known[id] })
}

func some(ids []string) string { return fmt.Sprintf("%d %q", len(ids), ids[:min(len(ids), 5)]) }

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
	must(t, err)
	return keys
}

var holdsUsers = regexp.MustCompile(`}:(plain:|packed:|sheet:|journal$)`)

// wantTTLs checks that every bucket key and journal expires and that no scratch key is left.
func wantTTLs(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	buckets := 0
	for _, server := range servers {
		client := server.Client()
		for _, key := range keysLike(t, server, "*") {
			if strings.HasSuffix(key, "}:scratch") {
				t.Errorf("%s was left behind", key)
			}
			if holdsUsers.MatchString(key) {
				buckets++
				if ttl, err := client.TTL(ctx, key).Result(); err != nil || ttl == -1 {
					t.Errorf("%s has no TTL: %v", key, err)
				}
			}
		}
	}
	if buckets == 0 {
		t.Error("there are no bucket keys")
	}
}

// refusals returns how often a server has answered with an error code.
func refusals(server *redistest.Server, code string) (count uint64) {
	_, _ = fmt.Sscanf(server.Info("errorstat_"+code), "count=%d", &count) // absent until the first
	return count
}
