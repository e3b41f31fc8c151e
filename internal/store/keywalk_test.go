package store_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAWalkNamesEveryStoredKeyOnce(t *testing.T) {
	const batchSize = 100
	onlyDays := func(bucket calendar.Bucket) bool { return bucket.Tier == calendar.Day }
	rig.EachActor(t, func(t *testing.T, a *rig.Actor) {
		for _, at := range []time.Time{rig.Noon, rig.Noon.Add(-time.Hour), rig.Noon.AddDate(0, 0, -3)} {
			rig.Write(t, a.Store,
				rig.Marks("active", at, "1"),
				rig.Marks("busy", at, rig.Crowd(bitpage.Bits)...),
				rig.Marks("login", at, "1", "ann"))
		}
		a.Fold()
		inventory := testkit.Get(a.Store.Inventory(t.Context(), ""))(t)

		keysOf := func(walk *store.KeyWalk) map[string]int {
			visits := map[string]int{}
			count := 0
			for refs := range walk.Batches(inventory.Pages()...) {
				if len(refs) > batchSize {
					t.Errorf("a batch has %d references, want at most %d", len(refs), batchSize)
				}
				count += len(refs)
				for _, ref := range refs {
					for _, key := range a.Store.Keys.AppendPageKeys(nil, ref.Location()) {
						visits[key]++
					}
				}
			}
			if want := walk.Count(inventory.Pages()...); count != want {
				t.Errorf("the walk had %d references, but counts %d", count, want)
			}
			return visits
		}
		all := keysOf(inventory.Walk(batchSize, store.EveryBucket))
		days := keysOf(inventory.Walk(batchSize, onlyDays))

		for _, kind := range []string{"plain", "packed", "sheet"} {
			stored := testkit.Get(a.Server.Do("KEYS", "*}:"+kind+":*").StringSlice())(t)
			if !slices.ContainsFunc(stored, func(key string) bool { return days[key] == 1 }) {
				t.Errorf("the walk through days has none of the %s keys %q", kind, stored)
			}
			for _, key := range stored {
				isDay := strings.Contains(key, kind+":d")
				if all[key] != 1 || isDay != (days[key] == 1) {
					t.Errorf("%s is visited %d times in all buckets and %d times in days", key, all[key], days[key])
				}
			}
		}
	})
}
