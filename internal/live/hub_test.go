package live

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
	"github.com/rollcall/rollcall/internal/store"
)

const interval = time.Second

var (
	online  = termOf(ident.DefaultEvent, calendar.Last(5*time.Minute))
	errDown = fault.New(fault.ErrUnavailable, "Redis is down")
)

// fakeEngine answers every question of a poll with the users that a test has set.
type fakeEngine struct {
	mu       sync.Mutex
	users    []string
	byEvent  map[string][]string // in place of users, for members by event
	reported map[*query.Members]map[string][]string
	erasures store.Erasures
	warnings []query.Warning
	err      error
	// The next good poll says that Redis has lost writes, or that the users who are gone had not expired.
	lostWrites, unexpired bool
	// duringPoll, if it is set, runs once a poll has read the users.
	duringPoll func(questions []query.Question)
	polls      [][]query.Question
	room       int

	// Every filter leaves out staff. The next check reports regrouped as changed, and checked has all whom checks have asked about.
	staff, regrouped, checked []string
	groupsErr                 error
}

// set changes the engine between two polls.
func (e *fakeEngine) set(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *fakeEngine) has(users ...string) { e.set(func() { e.users = users }) }

func (e *fakeEngine) erase(id string) {
	e.set(func() {
		e.users = without(e.users, []string{id})
		e.erasures.Note(0, store.EraseLogMember(id, ""), time.Now())
	})
}

// takePolls returns the questions of each poll since it was last called.
func (e *fakeEngine) takePolls() (polls [][]query.Question) {
	e.set(func() { polls, e.polls = e.polls, nil })
	return polls
}

func (e *fakeEngine) Poll(_ context.Context, questions []query.Question, room int) []query.PollResult {
	e.mu.Lock()
	e.polls = append(e.polls, questions)
	e.room = room
	results := make([]query.PollResult, len(questions))
	for i, question := range questions {
		results[i] = e.answer(question)
	}
	if e.err == nil {
		e.lostWrites, e.unexpired = false, false
	}
	duringPoll := e.duringPoll
	e.mu.Unlock()
	if duringPoll != nil {
		duringPoll(questions)
	}
	return results
}

func (e *fakeEngine) answer(question query.Question) (result query.PollResult) {
	if e.err != nil {
		return query.PollResult{Err: e.err}
	}
	result.Users = len(e.users)
	result.AsOf = time.Now()
	result.From = time.Now().Add(-question.Window.Length()).Truncate(time.Minute)
	result.Warnings = e.warnings
	if question.Members != nil {
		result.Deltas = e.deltas(question.Members)
		result.LostWrites = e.lostWrites
	}
	return result
}

func (e *fakeEngine) deltas(members *query.Members) (deltas []query.Delta) {
	before, now := e.reported[members], map[string][]string{"": e.users}
	if members.ByEvent {
		now = e.byEvent
	}
	e.reported[members] = now
	for _, event := range without(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(now)), nil) {
		delta := query.Delta{
			Event:   event,
			Removed: split(without(before[event], now[event])),
			Added:   split(without(now[event], before[event])),
		}
		if e.unexpired {
			delta.Unexpired = delta.Removed
		}
		if delta.Removed.Len()+delta.Added.Len() > 0 {
			deltas = append(deltas, delta)
		}
	}
	return deltas
}

func (e *fakeEngine) FollowGroups(_ context.Context, _ *query.KnownGroups, ids []string) (passage query.Passage, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.checked = append(e.checked, ids...)
	for _, id := range ids {
		passage.Passes = append(passage.Passes, !slices.Contains(e.staff, id))
	}
	passage.Changed, e.regrouped = e.regrouped, nil
	return passage, e.groupsErr
}

func (e *fakeEngine) Erasures(context.Context, time.Time) (erasures store.Erasures, err error) {
	e.set(func() { erasures = e.erasures })
	return erasures, nil
}

func without(ids, others []string) []string {
	rest := map[string]bool{}
	for _, id := range ids {
		rest[id] = true
	}
	for _, id := range others {
		delete(rest, id)
	}
	return slices.Sorted(maps.Keys(rest))
}

func split(users []string) (ids query.IDs) {
	for _, id := range users {
		if small, ok := ident.Small(id); ok {
			ids.Small = append(ids.Small, small)
		} else {
			ids.Names = append(ids.Names, id)
		}
	}
	return ids
}

func numbered(first, count int) (ids []string) {
	for i := range count {
		ids = append(ids, strconv.Itoa(first+i))
	}
	return ids
}

// withHub runs a test on fake time, with a hub whose minutes are kept for two hours.
func withHub(t *testing.T, test func(t *testing.T, hub *Hub, engine *fakeEngine)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		engine := &fakeEngine{reported: map[*query.Members]map[string][]string{}}
		hub := New(Config{
			Connected: &fakeConnected{}, Engine: engine, Buffer: buffer.New(time.Now, 1<<20, 10), Interval: interval, Now: time.Now,
			KeptMinutes: func() time.Duration { return 2 * time.Hour },
			Polled:      func(time.Duration, error) {},
		})
		defer hub.Close()
		test(t, hub, engine)
	})
}

// pass lets fake time go by, and the polls that fall into it finish.
func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func termOf(event string, window calendar.Window) query.FilteredTerm {
	return query.FilteredTerm{Term: query.Term{Event: event, Window: window}}
}

// load opens a view and waits for its first poll.
func load(hub *Hub, term query.FilteredTerm) *View {
	view, _ := hub.Open(term)
	synctest.Wait()
	return view
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("error = %v, want %v", err, want)
	}
}

func errorOf(view *View) error {
	_, err := view.Count()
	return err
}

func TestAnIdleHubDoesNotPoll(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		_, release := hub.Open(online)
		pass(interval)
		release()
		engine.takePolls()

		pass(time.Hour)
		if polls := engine.takePolls(); len(polls) != 0 {
			t.Errorf("%d polls after the last view was released, want none", len(polls))
		}
	})
}

func TestAViewIsSharedUntilItsLastCallerReleasesIt(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		first, releaseFirst := hub.Open(termOf(online.Event, query.DefaultWindow))
		second, releaseSecond := hub.Open(termOf(online.Event, calendar.Window{}))
		synctest.Wait()
		if first != second {
			t.Fatal("the default window has a view of its own")
		}

		releaseFirst()
		releaseFirst()
		wantError(t, errorOf(second), nil)
		releaseSecond()
		wantError(t, errorOf(second), fault.ErrClosed)
	})
}

func TestAViewNeedsASlidingWindowOfKeptMinutes(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		for length, want := range map[time.Duration]error{
			-time.Minute: fault.ErrBadWindow, 2 * time.Hour: nil, 2*time.Hour + time.Minute: fault.ErrBadWindow,
		} {
			wantError(t, errorOf(load(hub, termOf(online.Event, calendar.Last(length)))), want)
		}
	})
}

func TestAViewEndsWhenItsWindowTurnsOutTooLong(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		var kept time.Duration // unknown until Redis answers
		hub.config.KeptMinutes = func() time.Duration { return kept }
		engine.duringPoll = func([]query.Question) { kept = time.Minute }

		wantError(t, errorOf(load(hub, online)), fault.ErrBadWindow)
	})
}

func TestAnEndedViewIsReplacedAndItsReleaseSparesTheNewOne(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.err = fault.ErrLimitExceeded
		ended, release := hub.Open(online)
		synctest.Wait()
		engine.set(func() { engine.err = nil })

		view := load(hub, online)
		release()
		mark(t, hub, "ann")
		wantError(t, errorOf(ended), fault.ErrLimitExceeded)
		wantUsers(t, view, "ann")
	})
}

func TestSubscriptionsBegunAtDifferentTimesShareTheirPolls(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		load(hub, online)
		pass(300 * time.Millisecond)
		hub.Watch(online, 2700*time.Millisecond) // which is shortened to two intervals
		pass(700 * time.Millisecond)
		engine.takePolls()

		pass(4 * interval)
		var sizes []int
		for _, questions := range engine.takePolls() {
			sizes = append(sizes, len(questions))
		}
		if want := []int{2, 1, 2, 1}; !slices.Equal(sizes, want) {
			t.Errorf("questions in each poll = %v, want %v", sizes, want)
		}
	})
}

func TestASlowPollOfHistoryHoldsUpNoView(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		month := termOf(online.Event, calendar.Last(30*24*time.Hour))
		answered := make(chan struct{})
		defer close(answered)
		engine.duringPoll = func(questions []query.Question) {
			if questions[0].FilteredTerm == month {
				<-answered
			}
		}
		hub.Watch(month, interval)
		view := load(hub, online)

		engine.has("ann")
		pass(interval)
		wantUsers(t, view, "ann")
	})
}

func TestAPollHasTheRoomThatOtherViewsLeave(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		wantRoom := func(want int) {
			t.Helper()
			var room int
			engine.set(func() { room = engine.room })
			if room != want {
				t.Errorf("the last poll had room for %d users, want %d", room, want)
			}
		}
		engine.has("ann", "bob", "7")
		load(hub, online)

		load(hub, termOf("review", calendar.Window{})) // which is polled alone
		wantRoom(MaxUsers - 3)
		pass(interval)
		wantRoom(MaxUsers)
	})
}

func TestAWatcherKeepsItsLastGoodCountThroughAFailure(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("ann", "bob")
		watcher := hub.Watch(online, interval)
		<-watcher.Ready()
		counted := time.Now()

		engine.set(func() { engine.err = errDown })
		pass(3 * interval)
		count, err := watcher.Count()
		wantError(t, err, errDown)
		if count.Users != 2 || !count.AsOf.Equal(counted) {
			t.Errorf("count = %d as of %v, want 2 as of %v", count.Users, count.AsOf, counted)
		}

		watcher.Stop()
		_, err = watcher.Count()
		wantError(t, err, fault.ErrClosed)
	})
}

func TestRefreshViewsLeavesWatchersAlone(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		load(hub, termOf("view", calendar.Window{}))
		hub.Watch(termOf("watcher", calendar.Window{}), time.Hour)
		synctest.Wait()
		engine.takePolls()

		hub.Refresh(t.Context())
		hub.RefreshViews(t.Context())
		var events []string
		for _, question := range slices.Concat(engine.takePolls()...) {
			events = append(events, question.Event)
		}
		if want := []string{"view", "watcher", "view"}; !slices.Equal(events, want) {
			t.Errorf("polled %q, want %q", events, want)
		}
	})
}

func TestCloseEndsEverythingAndAllowsNothingNew(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		view := load(hub, online)
		watcher := hub.Watch(online, interval)
		changes := follow(t, hub, view)

		hub.Close()
		changes.want("snapshot", "error: "+fault.ErrClosed.Error())
		wantError(t, errorOf(view), fault.ErrClosed)
		wantError(t, errorOf(load(hub, online)), fault.ErrClosed)
		for _, w := range []*Watcher{watcher, hub.Watch(online, interval)} {
			_, err := w.Count()
			wantError(t, err, fault.ErrClosed)
		}
	})
}
