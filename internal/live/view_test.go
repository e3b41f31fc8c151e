package live

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// kindsOfID has one ID of each kind that a view stores in its own way.
var kindsOfID = []string{"7", "9007199254740993", "123e4567-e89b-12d3-a456-426614174000", "ann@example.com/a long name"}

func markAt(t *testing.T, hub *Hub, event string, at time.Time, ids ...string) {
	t.Helper()
	marks := buffer.Marks{Event: event, IDs: ids, Timed: true, Minute: calendar.MinuteOf(at)}
	if err := hub.config.Buffer.MarkAll([]buffer.Marks{marks}); err != nil {
		t.Error(err)
	}
}

func mark(t *testing.T, hub *Hub, ids ...string) {
	t.Helper()
	markAt(t, hub, ident.DefaultEvent, time.Now(), ids...)
}

func wantUsers(t *testing.T, view *View, want ...string) {
	t.Helper()
	for _, id := range want {
		if has, _ := view.Has(id); !has {
			t.Errorf("the view lacks %s", id)
		}
	}
	if count, _ := view.Count(); count.Users != len(want) {
		t.Errorf("the view has %d users, want %q", count.Users, want)
	}
}

// consumer reads a view's changes as fast as they come.
type consumer struct {
	t       *testing.T
	changes []readChange
	errs    []error // one for each change
}

// readChange is a change with its lists as strings.
type readChange struct {
	Change
	Joined, Left []string
}

func follow(t *testing.T, hub *Hub, view *View) *consumer {
	return followWith(t, hub, view, StreamOptions{})
}

func followWith(t *testing.T, hub *Hub, view *View, options StreamOptions) *consumer {
	c := &consumer{t: t}
	go func() {
		for change, err := range hub.Changes(t.Context(), view, options) {
			c.changes = append(c.changes, readChange{change, change.Joined.Strings(), change.Left.Strings()})
			c.errs = append(c.errs, err)
		}
	}()
	synctest.Wait()
	return c
}

// want checks what has come since the last call. A change is spelt as in "+ann -bob".
func (c *consumer) want(want ...string) {
	c.t.Helper()
	synctest.Wait()
	var got []string
	for i, change := range c.changes {
		var words []string
		if change.Snapshot {
			words = append(words, "snapshot")
		}
		for _, id := range change.Joined {
			words = append(words, "+"+id)
		}
		for _, id := range change.Left {
			words = append(words, "-"+id)
		}
		if c.errs[i] != nil {
			words = append(words, "error: "+c.errs[i].Error())
		}
		got = append(got, strings.Join(words, " "))
	}
	c.changes, c.errs = nil, nil
	if !slices.Equal(got, want) {
		c.t.Errorf("changes = %q, want %q", got, want)
	}
}

func TestAViewSaysThatItIsNotLoadedUntilAPollSucceeds(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.err = errDown
		view := load(hub, online)
		changes := follow(t, hub, view)
		wantError(t, errorOf(view), fault.ErrUnavailable)
		changes.want("error: Redis is down")

		engine.set(func() { engine.err, engine.users = nil, []string{"ann"} })
		pass(interval)
		wantError(t, errorOf(view), nil)
		changes.want("snapshot +ann")
	})
}

func TestUsersOfEveryKindJoinAndLeaveWithThePolls(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		view := load(hub, online)
		changes := follow(t, hub, view)
		changes.want("snapshot")
		for _, id := range kindsOfID {
			engine.has(id)
			pass(3 * interval)
			wantUsers(t, view, id)

			engine.has()
			pass(interval)
			wantUsers(t, view)
			changes.want("+"+id, "-"+id)
		}
	})
}

func TestAnIntegerIsTheSameUserAsItsText(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("7", "-7", "9007199254740993")
		view := load(hub, online)
		for id, want := range map[int64]bool{7: true, -7: true, 9007199254740993: true, 8: false, 1<<32 + 7: false} {
			if has, _ := view.HasInt(id); has != want {
				t.Errorf("HasInt(%d) = %t, want %t", id, has, want)
			}
		}
		_, err := view.Has("")
		wantError(t, err, fault.ErrBadID)
	})
}

func TestOwnMarksShowAtOnceAndAreAnnouncedByTheNextPoll(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		view := load(hub, online)
		changes := follow(t, hub, view)

		mark(t, hub, "ann")
		wantUsers(t, view, "ann")
		changes.want("snapshot")
		follow(t, hub, view).want("snapshot")

		engine.has("ann")
		pass(interval)
		changes.want("+ann")
	})
}

func TestAMarkGoesOnlyToTheViewsOfItsEventAndMinute(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		course := load(hub, termOf("course:1", online.Window))
		courses := load(hub, termOf("course:*", calendar.Last(time.Hour)))

		markAt(t, hub, "course:1", time.Now().Add(-4*time.Minute), "ann")
		markAt(t, hub, "course:1", time.Now().Add(-10*time.Minute), "bob")
		markAt(t, hub, "course:2", time.Now(), "cy")
		markAt(t, hub, "review", time.Now(), "di")
		wantUsers(t, course, "ann")
		wantUsers(t, courses, "ann", "bob", "cy")
	})
}

func TestAPollCannotRemoveAUserWhoIsMarkedWhileItRuns(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann")
		view := load(hub, online)
		changes := follow(t, hub, view)

		engine.set(func() {
			engine.users = nil
			engine.duringPoll = func([]query.Question) { mark(t, hub, "ann", "bob") }
		})
		pass(interval)
		wantUsers(t, view, "ann", "bob")

		engine.set(func() { engine.users, engine.duringPoll = []string{"ann", "bob"}, nil })
		pass(interval)
		changes.want("snapshot +ann", "+bob")
	})
}

func TestAUserWhoIsMarkedAndErasedBetweenTwoPollsIsInNoChange(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		view := load(hub, online)
		changes := follow(t, hub, view)

		mark(t, hub, "ann")
		engine.erase("ann")
		pass(interval)
		wantUsers(t, view)
		changes.want("snapshot")
	})
}

func TestAfterEachSignOfALossOnlyErasedUsersLeaveForAWhile(t *testing.T) {
	signs := map[string]func(*testing.T, *Hub, *fakeEngine){
		"lost writes": func(_ *testing.T, _ *Hub, e *fakeEngine) {
			e.set(func() { e.lostWrites = true })
		},
		"an unexpired user": func(_ *testing.T, _ *Hub, e *fakeEngine) {
			e.set(func() { e.unexpired = true })
		},
		"an own mark is gone": func(t *testing.T, hub *Hub, _ *fakeEngine) {
			markAt(t, hub, online.Event, time.Now().Add(-5*time.Minute), "ann")
		},
		"an outage": func(_ *testing.T, _ *Hub, e *fakeEngine) {
			e.set(func() { e.err = errDown })
			pass(interval)
			e.set(func() { e.err = nil })
		},
	}
	for name, showSign := range signs {
		t.Run(name, func(t *testing.T) {
			withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
				pass(58 * time.Second) // so that the own mark expires after one poll
				engine.has("ann", "7", "bob")
				view := load(hub, online)

				showSign(t, hub, engine)
				engine.has()
				engine.erase("bob")
				pass(graceLength)
				wantUsers(t, view, "ann", "7")

				pass(interval)
				wantUsers(t, view)
			})
		})
	}
}

func TestAUserWhoComesBackInTheGracePeriodIsInNoChange(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann")
		changes := follow(t, hub, load(hub, online))

		engine.set(func() { engine.users, engine.lostWrites = nil, true })
		pass(3 * interval)
		engine.has("ann")
		pass(2 * graceLength)
		changes.want("snapshot +ann")
	})
}

func TestAnEraseBeforeAUserCameDoesNotExplainTheirAbsence(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.erase("ann")
		pass(time.Minute)
		engine.has("ann")
		view := load(hub, online)

		engine.set(func() { engine.users, engine.unexpired = nil, true })
		pass(interval)
		wantUsers(t, view, "ann")
	})
}

func TestFaultsInARowExtendTheGracePeriodOnlySoFar(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann")
		view := load(hub, online)

		for range longestGrace / interval {
			engine.set(func() { engine.users, engine.lostWrites = nil, true })
			pass(interval)
		}
		wantUsers(t, view, "ann")
		pass(interval)
		wantUsers(t, view)
	})
}

func TestAStreamHearsOfAnOutageOnceAndOfItsEnd(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann")
		view := load(hub, online)
		changes := follow(t, hub, view)

		engine.set(func() { engine.err = errDown })
		pass(5 * interval)
		wantUsers(t, view, "ann")
		wantError(t, errorOf(view), errDown)
		changes.want("snapshot +ann", "error: Redis is down")
		follow(t, hub, view).want("snapshot +ann", "error: Redis is down")

		engine.set(func() { engine.err = nil })
		pass(5 * interval)
		changes.want("")
	})
}

func TestANewWarningIsAChange(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		changes := follow(t, hub, load(hub, online))
		changes.want("snapshot")

		warnings := []query.Warning{{Code: "data_lost"}}
		engine.set(func() { engine.warnings = warnings })
		pass(3 * interval)
		if len(changes.changes) != 1 || !slices.Equal(changes.changes[0].Warnings, warnings) {
			t.Errorf("changes = %v, want one with %v", changes.changes, warnings)
		}
	})
}

func TestAnErrorThatWillNotPassEndsTheViewAndFreesItsUsers(t *testing.T) {
	for _, err := range []error{fault.ErrLimitExceeded, fault.ErrBadWindow, fault.ErrTooOld} {
		withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
			engine.has("ann")
			view := load(hub, online)
			changes := follow(t, hub, view)

			engine.set(func() { engine.err = err })
			pass(interval)
			engine.set(func() { engine.err = nil })
			mark(t, hub, "bob")
			pass(interval)
			wantUsers(t, view)
			wantError(t, errorOf(view), err)
			changes.want("snapshot +ann", "error: "+err.Error())
		})
	}
}

func TestALargeSnapshotComesInParts(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		users := append(numbered(0, 2*snapshotUsers), "ann")
		engine.has(users...)

		var got, parts []string
		for _, change := range follow(t, hub, load(hub, online)).changes {
			got = append(got, change.Joined...)
			parts = append(parts, fmt.Sprint(len(change.Joined), change.Snapshot, change.More, change.Users))
		}
		want := []string{"10000 true true 20001", "10000 true true 20001", "1 true false 20001"}
		if !slices.Equal(parts, want) || !slices.Equal(got, users) {
			t.Errorf("parts = %q, want %q, which hold the users in order", parts, want)
		}
	})
}

func TestEveryConsumersChangesAddUpToTheUsers(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		random := rand.New(rand.NewPCG(2, 3))
		everybody := append(numbered(100, 20), kindsOfID...)
		view := load(hub, online)
		var consumers []*consumer
		var users []string
		for round := range 400 {
			users = slices.DeleteFunc(slices.Clone(everybody), func(string) bool { return random.IntN(2) == 0 })
			engine.set(func() {
				engine.users = users
				engine.lostWrites = random.IntN(30) == 0
				engine.err = nil
				if random.IntN(30) == 0 {
					engine.err = errDown
				}
			})
			if round%50 == 0 {
				consumers = append(consumers, follow(t, hub, view))
			}
			pass(interval)
		}
		engine.set(func() { engine.err = nil })
		pass(2 * graceLength)

		wantUsers(t, view, users...)
		slices.Sort(users)
		for _, c := range consumers {
			if got := c.addUp(); !slices.Equal(got, users) {
				t.Errorf("the changes add up to %q, want %q", got, users)
			}
		}
	})
}

// addUp applies the changes to a plain map, and checks that each fits those before it.
func (c *consumer) addUp() []string {
	known := map[string]bool{}
	for i, change := range c.changes {
		before := len(known)
		for _, id := range change.Joined {
			known[id] = true
		}
		for _, id := range change.Left {
			delete(known, id)
		}
		if c.errs[i] == nil && (len(known) != change.Users || len(known) != before+len(change.Joined)-len(change.Left)) {
			c.t.Fatalf("change %d, %v, takes %d users to %d", i, change, before, len(known))
		}
	}
	return slices.Sorted(maps.Keys(known))
}
