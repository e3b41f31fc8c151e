package sidecar

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/rollcall/rollcall/internal/testkit"
)

func TestTheEmbeddedStoreExpiresKeysAndKeepsNothingOfThem(t *testing.T) {
	testkit.InChildProcess(t, func(liveHeap func() int64) {
		synctest.Test(t, func(t *testing.T) {
			store := &embedded{server: miniredis.NewMiniRedis()}
			go store.keepTime(t.Context())
			time.Sleep(time.Second)
			store.server.HSet("meta", "field", "value")

			const rounds, keys = 100, 1000
			var before int64
			for round := range rounds + 1 {
				for i := range keys {
					key := fmt.Sprintf("key:%d:%d", round, i)
					store.server.HSet(key, "field", "value")
					store.server.SetTTL(key, 30*time.Second)
				}
				time.Sleep(15 * time.Second)
				if left := len(store.server.Keys()); left != keys+1 {
					t.Fatalf("half way through their TTL, %d of %d keys are left", left, keys+1)
				}
				time.Sleep(15 * time.Second)
				if round == 0 {
					before = liveHeap()
				}
			}
			// Left to itself, miniredis keeps over 50 bytes of each.
			if perKey := (liveHeap() - before) / (rounds * keys); perKey > 10 {
				t.Errorf("the heap has grown by %d bytes for each key that has expired", perKey)
			}
			if left := store.server.Keys(); len(left) != 1 || store.server.HGet("meta", "field") != "value" {
				t.Errorf("%d keys are left, want only the one without a TTL", len(left))
			}
		})
	})
}
