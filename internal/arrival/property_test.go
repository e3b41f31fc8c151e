package arrival_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// visit is a user and a minute, counted from the Unix epoch.
type visit struct {
	id     string
	minute int64
}

// plainGroup is a group as plain maps.
type plainGroup struct {
	position  int64
	announced map[visit]bool
	// unacknowledged says of each arrival whether it is leased.
	unacknowledged map[visit]bool
}

func (g plainGroup) clone() plainGroup {
	return plainGroup{g.position, maps.Clone(g.announced), maps.Clone(g.unacknowledged)}
}

func hasBetween(visits map[visit]bool, id string, first, last int64) bool {
	for minute := first; minute <= last; minute++ {
		if visits[visit{id, minute}] {
			return true
		}
	}
	return false
}

func (g *plainGroup) find(marks map[visit]bool, users []string, gap, now int64) {
	for minute := g.position - 10; minute <= now; minute++ {
		for _, id := range users {
			v := visit{id, minute}
			if marks[v] && !hasBetween(marks, id, minute-gap, minute-1) && !hasBetween(g.announced, id, minute-gap, minute+gap) {
				g.announced[v] = true
				g.unacknowledged[v] = false
			}
		}
	}
	g.position = now
	// Only the minutes that can still get late marks are remembered.
	maps.DeleteFunc(g.announced, func(v visit, _ bool) bool { return v.minute < now-10 })
}

func TestRandomHistoriesAgreeWithAPlainMap(t *testing.T) {
	redistest.Slow(t)
	for seed, gap := range []int64{1, 4, 30} {
		t.Run(fmt.Sprint("gap ", gap), func(t *testing.T) {
			runHistory(t, rand.New(rand.NewPCG(uint64(seed), 25)), gap)
		})
	}
}

func runHistory(t *testing.T, random *rand.Rand, gap int64) {
	w := newWorld(t, redistest.Real(t))
	now := func() int64 { return w.Now().Unix() / 60 }
	users := slices.Concat(testkit.Spaced(1, 400_000, 20), testkit.UUIDs(1, 20))
	consumers := []*consumer{
		w.start(arrival.Settings{Event: "course:*", Gap: time.Duration(gap) * time.Minute, Lease: time.Hour}), w.consumer(), w.consumer(),
	}
	marks := map[visit]bool{}
	model := plainGroup{position: now(), announced: map[visit]bool{}, unacknowledged: map[visit]bool{}}
	var failOver func()
	var replica plainGroup
	delivered := 0

	for step := range 250 {
		id := users[random.IntN(len(users))]
		switch roll := random.IntN(100); {
		case roll < 40:
			ago := max(random.Int64N(30)-15, 0)
			ids := []string{id, users[random.IntN(len(users))], users[random.IntN(len(users))]}
			w.markIn(fmt.Sprint("course:", random.IntN(3)), time.Duration(ago)*time.Minute, ids...)
			for _, id := range ids {
				marks[visit{id, now() - ago}] = true
			}
		case roll < 55:
			w.Pass(time.Duration(random.IntN(240)) * time.Second)
		case roll < 58:
			testkit.Must(t, w.marker.Forget(t.Context(), id))
			for _, visits := range []map[visit]bool{marks, model.announced, model.unacknowledged, replica.announced, replica.unacknowledged} {
				maps.DeleteFunc(visits, func(v visit, _ bool) bool { return v.id == id })
			}
		case roll < 62 && failOver == nil:
			failOver, replica = w.lagReplica("{arrivals}:*"), model.clone()
		case roll < 65 && failOver != nil && now()-replica.position < 60:
			failOver()
			model, failOver, replica = replica, nil, plainGroup{}
		case roll < 68:
			consumers[random.IntN(3)] = w.consumer()
		case roll < 73:
			w.expireLeases()
			for v := range model.unacknowledged {
				model.unacknowledged[v] = false
			}
		default:
			c, limit := consumers[random.IntN(3)], 1+random.IntN(6)
			taken := c.take(limit)
			model.find(marks, users, gap, now())
			for _, a := range taken {
				v := visit{a.ID, a.At.Unix() / 60}
				if isLeased, exists := model.unacknowledged[v]; isLeased || !exists {
					t.Fatalf("step %d: took %v, which exists: %v, and is leased: %v", step, a, exists, isLeased)
				}
				model.unacknowledged[v] = true
				if random.IntN(4) > 0 {
					c.ack(a)
					delete(model.unacknowledged, v)
				}
			}
			delivered += len(taken)
			if len(taken) < limit && slices.Contains(slices.Collect(maps.Values(model.unacknowledged)), false) {
				t.Fatalf("step %d: took only %v of %v", step, taken, model.unacknowledged)
			}
		}
	}
	if delivered < 50 {
		t.Errorf("only %d arrivals were delivered", delivered)
	}
}
