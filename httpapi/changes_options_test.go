package httpapi_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestAStreamByEventIsSpelledAsDocumented(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		expect := func(f *follower, name, start string) {
			t.Helper()
			if got := f.next(name).data; !strings.HasPrefix(got, start) {
				t.Errorf("the %s is %s, want %s", name, got, start)
			}
		}
		s.markAll("room:1", "ann", "bob")
		s.markAll("room:[]", "ann")
		s.offer("/rooms", httpapi.Scope{User: "ann", Pattern: "room:*", ByEvent: true, Everybody: true})
		streams := []*follower{s.follow("event=room:*&by=event"), s.followAt("/rooms")}
		for _, f := range streams {
			expect(f, "snapshot", `{"ids":["ann","bob"],"more":false,"event":"room:1","reset":true}`)
			expect(f, "snapshot", `{"ids":["ann"],"more":false,"event":"room:[]","complete":true}`)
		}
		expect(s.follow("event=room:1&by=event"), "snapshot",
			`{"ids":["ann","bob"],"more":false,"event":"room:1","reset":true,"complete":true}`)
		cat := s.follow("event=room:*&by=event&id=cat")
		expect(cat, "snapshot", `{"ids":[],"more":false,"event":"room:*","reset":true,"complete":true}`)

		s.peer.markAll("room:1", "cat")
		for _, f := range streams {
			expect(f, "change", `{"joined":["cat"],"left":[],"event":"room:1","count":3,`)
		}
		expect(cat, "change", `{"joined":["cat"],"left":[],"event":"room:1","count":1,`)
	})
}

// eventSets is the set of each event, or of "", kept only from a stream.
type eventSets struct {
	mu   sync.Mutex
	sets map[string]map[string]bool
}

// apply reports whether the change fits those before it.
func (m *eventSets) apply(change aggregator.Change) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.sets[change.Event] == nil {
		m.sets[change.Event] = map[string]bool{}
	}
	set := m.sets[change.Event]
	want := len(set) + len(change.Joined) - len(change.Left)
	for _, id := range change.Joined {
		set[id] = true
	}
	for _, id := range change.Left {
		delete(set, id)
	}
	return len(set) == want && (change.Snapshot || change.Users == want)
}

func (m *eventSets) pairs() (pairs []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for event, set := range m.sets {
		for id := range set {
			pairs = append(pairs, event+"/"+id)
		}
	}
	slices.Sort(pairs)
	return pairs
}

// streamKind is one combination of a stream's options.
type streamKind struct{ inGo, connected, byEvent, filtered bool }

var followedIDs = []string{"1", "007", `"`, "用户", "never"}

// open starts a stream of that kind for room:*, and keeps its sets.
func (k streamKind) open(s *site) *eventSets {
	m := &eventSets{sets: map[string]map[string]bool{}}
	apply := func(change aggregator.Change, err error) bool {
		if err == nil && !m.apply(change) {
			s.t.Errorf("%+v: %+v does not fit the changes before it", k, change)
		}
		return err == nil
	}
	query, window := url.Values{"event": {"room:*"}}, aggregator.Last(5*time.Minute)
	if k.connected {
		query.Set("connected", "true")
		window = aggregator.Connected()
	}
	if k.byEvent {
		query.Set("by", "event")
	}
	if k.filtered {
		query["id"] = followedIDs
	}

	rooms, _ := s.agg.Matching("room:*")
	switch ctx := s.t.Context(); {
	case !k.inGo:
		f := s.follow(query.Encode())
		go func() {
			for e, err := f.read(); err == nil; e, err = f.read() {
				apply(aggregator.Change{
					Joined: slices.Concat(e.IDs, e.Joined), Left: e.Left, Event: e.Event, Users: e.Count, Snapshot: e.name != "change",
				}, nil)
			}
		}()
	case k.byEvent && k.filtered:
		go rooms.ChangesByEventOf(ctx, window, followedIDs)(apply)
	case k.byEvent:
		go rooms.ChangesByEvent(ctx, window)(apply)
	case k.filtered:
		go rooms.Live(window).ChangesOf(ctx, followedIDs)(apply)
	default:
		go rooms.Live(window).Changes(ctx)(apply)
	}
	return m
}

// sees returns what a stream of that kind should have of some pairs of an event and a user.
func (k streamKind) sees(pairs [][2]string) []string {
	seen := map[string]bool{}
	for _, pair := range pairs {
		if !k.byEvent {
			pair[0] = ""
		}
		if !k.filtered || slices.Contains(followedIDs, pair[1]) {
			seen[pair[0]+"/"+pair[1]] = true
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

func TestAStreamTakesFilters(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		s.markAll("room:1", "ann", "bob", "cat")
		s.markAll("plan:pro", "ann", "bob")
		s.markAll("staff", "ann")
		f := s.follow("event=room:*&only=plan:*&except=staff,bot:*")
		got := f.next("snapshot").data
		if !strings.HasPrefix(got, `{"ids":["bob"],`) || !strings.Contains(got, `"unknown_event"`) {
			t.Errorf("the snapshot is %s, want bob and a warning that there are no bots", got)
		}
		s.peer.markAll("staff", "bob")
		if got := f.next("change").data; !strings.HasPrefix(got, `{"joined":[],"left":["bob"],"count":0,`) {
			t.Errorf("the change is %s, want bob to leave", got)
		}
		s.expect(400, "GET /v1/active/changes?except=", "")
		s.expect(400, "GET /v1/active/changes?only=staff,", "")
	})
}

func TestEveryKindOfStreamAgreesWithAPlainMap(t *testing.T) {
	redistest.Slow(t)
	ids := []string{"1", "2", "007", "18446744073709551616", `"`, "<b>", "用户"}
	redistest.Each(t, func(t *testing.T, store *redistest.Server) {
		onSite(t, store, http1, func(t *testing.T, s *site) {
			random := rand.New(rand.NewPCG(7, 8))
			connected := map[[2]string]func(){}
			var marked [][2]string
			streams := map[*eventSets]streamKind{}
			for round := range 4 {
				for bits := 0; bits < 16 && round%2 == 0; bits++ {
					kind := streamKind{bits&1 > 0, bits&2 > 0, bits&4 > 0, bits&8 > 0}
					streams[kind.open(s)] = kind
				}
				for range 12 {
					pair := [2]string{fmt.Sprint("room:", random.IntN(3)), ids[random.IntN(len(ids))]}
					if disconnect := connected[pair]; disconnect != nil {
						disconnect()
						delete(connected, pair)
						continue
					}
					room, _ := []*service{s.service, s.peer}[random.IntN(2)].agg.Event(pair[0])
					connected[pair] = room.ConnectString(pair[1])
					marked = append(marked, pair)
				}
				time.Sleep(7 * time.Second) // past the grace of a closed connection
				synctest.Wait()
				for m, kind := range streams {
					want := kind.sees(marked)
					if kind.connected {
						want = kind.sees(slices.Collect(maps.Keys(connected)))
					}
					if got := m.pairs(); !slices.Equal(got, want) {
						t.Errorf("round %d: %+v has %q, want %q", round, kind, got, want)
					}
				}
			}
		})
	})
}
