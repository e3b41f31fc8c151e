package aggregator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// tenantsOfSlots returns so many names of events for each of the first few slots.
func tenantsOfSlots(slots, each int) (tenants []string) {
	found := make([]int, slots)
	for i := 0; len(tenants) < slots*each; i++ {
		tenant := fmt.Sprint("tenant:", i)
		if slot := int(bitpage.SlotOf(tenant)); slot < slots && found[slot] < each {
			found[slot]++
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// keysAsked counts how often a process names each key that has a text in it.
type keysAsked struct {
	mu    sync.Mutex
	times map[string]int
}

func watchKeys(p *rig.Process, text string) *keysAsked {
	asked := &keysAsked{times: map[string]int{}}
	p.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		err := send()
		asked.mu.Lock()
		defer asked.mu.Unlock()
		for _, command := range commands {
			if command.Err() != nil { // such as a script that Redis does not know yet
				continue
			}
			for _, arg := range command.Args() {
				if key, _ := arg.(string); strings.HasPrefix(key, "rollcall:{") && strings.Contains(key, text) {
					asked.times[key]++
				}
			}
		}
		return err
	})
	return asked
}

// take returns how many keys were named since the last call, and how many times in all.
func (k *keysAsked) take() (keys, times int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, n := range k.times {
		times += n
	}
	keys = len(k.times)
	clear(k.times)
	return keys, times
}

// wantCounts compares CountEach with the model.
func wantCounts(t *testing.T, ns *rig.Namespace, p *rig.Process, window aggregator.Window, selectors ...string) {
	t.Helper()
	got := testkit.Get(p.CountEach(t.Context(), window, selectors...))(t)
	want := map[string]int{}
	for _, selector := range selectors {
		if !strings.HasSuffix(selector, "*") {
			want[selector] = len(ns.Model.Users(selector, got.From, got.To))
			continue
		}
		for _, event := range ns.Model.Events() {
			if users := ns.Model.Users(event, got.From, got.To); testkit.Selects(selector, event) && len(users) > 0 {
				want[event] = len(users)
			}
		}
	}
	if !maps.Equal(got.Users, want) {
		t.Fatalf("%d selectors from %s: got %v, want %v", len(selectors), selectors[0], got.Users, want)
	}
}

func TestTenantsAndPatternsShareTheCachedSheets(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := rig.New(t, s, rig.Config{})
		writer, reader := ns.Start(), ns.Start()
		tenants, online := tenantsOfSlots(1, 5), aggregator.Last(5*time.Minute)
		for i, tenant := range tenants {
			ns.Deliver(writer, tenant, 0, fmt.Sprint(i))
		}
		ns.Fold()
		sheets := watchKeys(reader, ":sheet:")
		wantCounts(t, ns, reader, online, tenants[:2]...)
		if keys, times := sheets.take(); keys == 0 || times != keys {
			t.Errorf("two tenants asked %d times for %d sheets, want each once", times, keys)
		}

		for round := range 2 {
			for _, tenant := range tenants {
				ns.Deliver(writer, tenant, 0, fmt.Sprint(100+round))
				rig.WantUsers(t, reader.In(tenant), online, ns.Model.Everybody(tenant)...)
			}
			ns.Fold()
		}
		rig.WantUsers(t, reader.In("tenant:*"), online, ns.Model.Everybody("tenant:*")...)
		wantCounts(t, ns, reader, online, "tenant:*")
		if keys, _ := sheets.take(); keys > 0 {
			t.Errorf("other tenants and their pattern asked for %d sheets, want none", keys)
		}
	})
}

func TestCountingSomeUnrelatedEventsReadsNoOthers(t *testing.T) {
	t.Parallel()
	ns := rig.New(t, redistest.Mini(t), rig.Config{})
	writer, reader := ns.Start(), ns.Start()
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprintf("%c-event", 'a'+i))
		ns.Mark(writer, names[i], 0, "1")
	}
	ns.Deliver(writer, "other", 0, "2")
	other := watchKeys(reader, "other")
	wantCounts(t, ns, reader, aggregator.Last(time.Minute), names...)
	if keys, _ := other.take(); keys > 0 {
		t.Error("an event was read that nobody asked about")
	}
}

func TestCountsOfManyEventsAgreeWithThePlainMap(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	for seed, cacheBytes := range []int64{64 << 20, 40 << 10} {
		ns := rig.New(t, redistest.Real(t), rig.Config{Keep: aggregator.Keep{Minutes: 2 * time.Hour, Hours: 48 * time.Hour, Days: 7 * 24 * time.Hour}})
		random := rand.New(rand.NewPCG(uint64(seed), 8))
		writer, asker := ns.Start(), ns.Start(aggregator.WithCacheSize(cacheBytes))
		tenants := tenantsOfSlots(3, 50)
		users := append(testkit.Spaced(70_000, 50_000, 30), testkit.Names("user", 0, 10)...)
		ns.Deliver(writer, tenants[0], 0, rig.Crowd(70_000)...)
		for step := range 14 {
			for range 150 {
				marker := []*rig.Process{writer, writer, asker}[random.IntN(3)]
				ago := time.Duration(random.IntN(4)) * time.Minute
				ns.Mark(marker, tenants[random.IntN(1+random.IntN(len(tenants)))], ago, users[random.IntN(len(users))])
			}
			testkit.Must(t, writer.Flush(t.Context()))
			switch step % 5 {
			case 1:
				ns.Fold()
			case 2:
				ns.Pass(time.Minute)
			case 4:
				erased := users[random.IntN(len(users))]
				testkit.Must(t, asker.Forget(t.Context(), erased))
				ns.Model.Erase("", erased)
			}
			for _, window := range []aggregator.Window{aggregator.Last(2 * time.Minute), aggregator.Period("today")} {
				wantCounts(t, ns, asker, window, "tenant:*")
				wantCounts(t, ns, asker, window, tenants...)
				wantCounts(t, ns, asker, window, "tenant:1*", "tenant:12*", tenants[0], tenants[7], "unknown")
			}
		}
	}
}
