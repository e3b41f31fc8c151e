package live

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
)

func (t *userTable[ID]) set(id ID, state userState, keep bool) {
	t.update(id, func(userState, bool) (userState, bool) { return state, keep })
}

func (t *userTable[ID]) room() (slots int) {
	t.eachShard(func(s *tableShard[ID]) { slots += s.slots.Load().len() })
	return slots
}

func TestTableEqualsAPlainMapAsItGrowsAndShrinks(t *testing.T) {
	const ids = 3000
	random, users, want := rand.New(rand.NewPCG(1, 2)), &userTable[uint32]{}, map[uint32]userState{}
	for round, keptShare := range []float64{0.1, 0.9, 0.5, 0.05, 0, 1, 0.3} {
		if round == 6 {
			users.clear()
			clear(want)
		}
		for range 4 * ids {
			id, state, keep := random.Uint32N(ids), userState{marked: random.Uint32(), announced: random.IntN(2) == 0}, random.Float64() < keptShare
			users.set(id, state, keep)
			if keep {
				want[id] = state
			} else {
				delete(want, id)
			}
		}
		for id := range uint32(ids) {
			wantState, isThere := want[id]
			if state, found := users.load(id); state != wantState || found != isThere || users.has(id) != isThere {
				t.Fatalf("round %d, user %d: load = %v, %t and has = %t, want %v, %t", round, id, state, found, users.has(id), wantState, isThere)
			}
		}
		if users.size() != len(want) || users.room() > 4*len(want) {
			t.Errorf("round %d: %d users in %d slots, want %d in at most 4 each", round, users.size(), users.room(), len(want))
		}
		announced := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(id uint32) bool { return !want[id].announced })
		got := users.where(func(state userState) bool { return state.announced })
		slices.Sort(got)
		if !slices.Equal(got, announced) {
			t.Errorf("round %d: announced = %v, want %v", round, got, announced)
		}
	}
}

func TestUsersWithOneTagAreToldApart(t *testing.T) {
	const lastTag = 1<<32 - 1 // its search wraps around
	var s tableShard[string]
	s.add("ann", lastTag, userState{})
	s.add("bob", lastTag, userState{})
	at, _ := s.slots.Load().find("ann", lastTag)
	s.remove(at)
	for id, want := range map[string]bool{"ann": false, "bob": true, "cy": false} {
		if _, found := s.slots.Load().find(id, lastTag); found != want {
			t.Errorf("found %s = %t, want %t", id, found, want)
		}
	}
}

func TestLookUpsAreRightWhileOthersComeAndGo(t *testing.T) {
	const regulars, visitors = 200, 2000
	users := &userTable[string]{}
	for i := range regulars {
		users.set("regular"+strconv.Itoa(i), userState{}, true)
	}
	var writers sync.WaitGroup
	for _, prefix := range []string{"a", "b"} {
		writers.Go(func() {
			for i := range 10 * visitors {
				users.set(prefix+strconv.Itoa(i%visitors), userState{}, i/visitors%2 == 0)
			}
		})
	}
	for i := range 100 * regulars {
		if number := strconv.Itoa(i % regulars); !users.has("regular"+number) || users.has("stranger"+number) {
			t.Errorf("look-up %d lacks a regular, or has a stranger", i)
			break
		}
	}
	writers.Wait()
	if users.size() != regulars {
		t.Errorf("size = %d, want %d", users.size(), regulars)
	}
}
