package arrival_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/arrival"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestSettingsAreTheGroupsOrAConflict(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		settings := arrival.Settings{Event: "review", Gap: 5 * time.Minute, Lease: time.Hour}
		c := w.start(settings)
		w.markIn("review", 0, "1")
		for other, word := range map[arrival.Settings]string{
			{Event: "login"}: `"login"`, {Gap: time.Minute}: "gap 1m", {Lease: time.Second}: "lease 1s",
		} {
			_, err := c.Take(t.Context(), group, other, nil, 1, 0)
			testkit.WantError(t, err, fault.ErrBadRequest, `event "review", gap 5m and lease 1h`, word)
		}
		if taken := w.consumer().take(1); len(taken) != 1 || taken[0].Lease != time.Hour {
			t.Errorf("without settings, took %+v", taken)
		}
		if groups := testkit.Get(c.List(t.Context()))(t); len(groups) != 1 || groups[0].Settings != settings {
			t.Errorf("groups = %+v", groups)
		}
	})
}

func TestBadInputIsRefusedAndCreatesNothing(t *testing.T) {
	w := newWorld(t, redistest.Mini(t))
	c := w.consumer()
	refuse := func(word, name string, settings arrival.Settings, ack []string, limit int, wait time.Duration) {
		t.Helper()
		_, err := c.Take(t.Context(), name, settings, ack, limit, wait)
		testkit.WantError(t, err, fault.ErrBadRequest, word)
	}
	for _, name := range []string{"", "a{b}", "a\nb", "a*"} {
		refuse("cannot name", name, arrival.Settings{}, nil, 1, 0)
	}
	for _, token := range []string{"", "1", "1-1", "+", "1-99999999999999999999", "1-1000000000000001001\n"} {
		refuse("token", group, arrival.Settings{}, []string{token}, 1, 0)
	}
	refuse("pattern", group, arrival.Settings{Event: "a*b"}, nil, 1, 0)
	refuse("whole minutes", group, arrival.Settings{Gap: 90 * time.Second}, nil, 1, 0)
	refuse("whole minutes", group, arrival.Settings{Gap: -time.Minute}, nil, 1, 0)
	refuse("lease", group, arrival.Settings{Lease: time.Millisecond}, nil, 1, 0)
	refuse("lease", group, arrival.Settings{Lease: 25 * time.Hour}, nil, 1, 0)
	refuse("limit", group, arrival.Settings{}, nil, 0, 0)
	refuse("limit", group, arrival.Settings{}, nil, arrival.MaxLimit+1, 0)
	refuse("wait", group, arrival.Settings{}, nil, 1, -time.Second)
	if keys := w.groupKeys(); len(keys) > 0 {
		t.Errorf("refused calls have left %q", keys)
	}
}

func TestTheNumberOfGroupsIsLimited(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.consumer()
	create := func(name string) error {
		_, err := c.Take(t.Context(), name, arrival.Settings{}, nil, 1, 0)
		return err
	}
	for i := range arrival.MaxGroups {
		testkit.Must(t, create(fmt.Sprint("équipe ", i)))
	}
	testkit.WantError(t, create(group), fault.ErrLimitExceeded, "64", "delete")
	testkit.Must(t, create("équipe 0"))
	testkit.Must(t, c.Delete(t.Context(), "équipe 0"))
	testkit.Must(t, create(group))
}

func TestAnArrivalComesAgainOnlyWhenItsLeaseHasRunOut(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		a, b := w.start(arrival.Settings{}), w.consumer()
		w.mark("1", "2", "3", "4")
		taken := a.take(10)
		b.want()

		testkit.Must(t, a.Release(t.Context(), group, tokensOf(taken[:1])))
		b.want("1")

		w.expireLeases()
		a.ack(taken[1])
		testkit.Must(t, a.Renew(t.Context(), group, tokensOf(taken[:3])))
		if again := b.take(10); len(again) != 1 || again[0] != taken[3] {
			t.Fatalf("took %v, want %v again", again, taken[3])
		}

		testkit.Get(b.Take(t.Context(), group, arrival.Settings{}, tokensOf(taken), 1, 0))(t)
		consumers := testkit.Get(w.Client.XInfoConsumers(t.Context(), w.key("stream"), "rollcall").Result())(t)
		if left := w.inStream(); len(left) > 0 || len(consumers) != 1 || consumers[0].Pending != 0 {
			t.Errorf("the stream still has %q, and the consumers %+v", left, consumers)
		}
	})
}

func TestALeaseRunsOutByRedissClock(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	c := w.start(arrival.Settings{Lease: 50 * time.Millisecond})
	w.mark("1")
	first := c.take(1)
	again := testkit.Get(c.Take(t.Context(), group, arrival.Settings{}, nil, 1, time.Minute))(t)
	if len(first) != 1 || !slices.Equal(first, again) {
		t.Errorf("took %v and then %v", first, again)
	}
}

func TestArrivalsThatAlwaysFailStarveNobody(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.start(arrival.Settings{})
		w.mark("1", "2", "3")
		c.take(3)
		w.mark("4", "5")
		var handled []string
		for range 7 {
			w.expireLeases()
			taken := c.take(1)
			if id := taken[0].ID; id != "1" && id != "2" {
				c.ack(taken...)
				handled = append(handled, id)
			}
		}
		testkit.Must(t, testkit.SameUsers(handled, []string{"3", "4", "5"}))
	})
}

func TestADeletedGroupLeavesNoKeyAndItsTokensAreStale(t *testing.T) {
	eachWorld(t, func(t *testing.T, w *world) {
		c := w.start(arrival.Settings{})
		w.mark("1")
		old := c.take(1)
		for range 2 {
			testkit.Must(t, c.Delete(t.Context(), group))
			c.ack(old...)
			testkit.Must(t, c.Release(t.Context(), group, tokensOf(old)))
			if keys := w.groupKeys(); len(keys) > 0 {
				t.Fatalf("a deleted group has left %q", keys)
			}
		}
		w.Pass(15 * time.Minute)
		c.want()
		w.mark("2")
		c.take(1)
		c.ack(old...)
		w.expireLeases()
		c.want("2")
	})
}

type taken struct {
	arrivals []arrival.Arrival
	err      error
}

// startWaiting has some callers wait, and returns once each has read the group.
func (c *consumer) startWaiting(ctx context.Context, callers int) <-chan taken {
	results := make(chan taken, callers)
	for range callers {
		go func() {
			arrivals, err := c.Take(ctx, group, arrival.Settings{}, nil, 1, time.Minute)
			results <- taken{arrivals, err}
		}()
	}
	redistest.Eventually(c.t, time.Minute, func() error {
		if waiting := c.Callers(); waiting != callers {
			return fmt.Errorf("%d callers are waiting", waiting)
		}
		return nil
	})
	return results
}

func TestWaitingCallersShareOnePollAndHoldNoConnection(t *testing.T) {
	const callers = 50
	server := redistest.Real(t)
	w := newWorld(t, server)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 2})
	t.Cleanup(func() { _ = client.Close() })
	c := w.consumerOn(client)
	c.want()
	results := c.startWaiting(t.Context(), callers)

	var trips atomic.Int64
	began := time.Now()
	c.hook.Set(func(_ []redis.Cmder, send func() error) error {
		trips.Add(1)
		return send()
	})
	redistest.Eventually(t, time.Minute, func() error {
		if trips.Load() < 20 {
			return fmt.Errorf("only %d round trips", trips.Load())
		}
		return nil
	})
	const pollEvery, tripsEach = 20 * time.Millisecond, 4
	if made, most := trips.Load(), tripsEach*(2+int64(time.Since(began)/pollEvery)); made > most {
		t.Errorf("%d round trips, want at most the %d of one poller", made, most)
	}

	ids := testkit.Numbers(1, callers)
	w.mark(ids...)
	var got []string
	for range callers {
		result := <-results
		testkit.Must(t, result.err)
		got = append(got, idsOf(result.arrivals)...)
	}
	testkit.Must(t, testkit.SameUsers(got, ids))
}

func TestAWaitEndsWithItsContextItsGroupOrClose(t *testing.T) {
	w := newWorld(t, redistest.Mini(t))
	c := w.start(arrival.Settings{})

	ctx, cancel := context.WithCancel(t.Context())
	results := c.startWaiting(ctx, 2)
	cancel()
	for range 2 {
		testkit.WantError(t, (<-results).err, context.Canceled)
	}

	results = c.startWaiting(t.Context(), 2)
	testkit.Must(t, c.Delete(t.Context(), group))
	for range 2 {
		testkit.Must(t, (<-results).err)
	}
	if keys := w.groupKeys(); len(keys) > 0 {
		t.Errorf("waiting callers have brought back %q", keys)
	}

	results = c.startWaiting(t.Context(), 2)
	c.Close()
	for range 2 {
		testkit.WantError(t, (<-results).err, fault.ErrClosed)
	}
}

func TestOneProcessFindsAndAnotherTakesOverWhenItDies(t *testing.T) {
	server := redistest.Mini(t)
	now := time.Now()
	server.Mini.SetTime(now) // so the turn lasts until the test ends it
	w := newWorld(t, server)
	finder, other := w.start(arrival.Settings{}), w.consumer()
	var trips atomic.Int64
	other.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "{meta}") {
			t.Error("a waiting process has read the marks while another had the turn")
		}
		trips.Add(1)
		return send()
	})
	w.mark("1")
	results := other.startWaiting(t.Context(), 1)
	redistest.Eventually(t, time.Minute, func() error {
		if trips.Load() < 6 {
			return fmt.Errorf("only %d round trips", trips.Load())
		}
		return nil
	})

	other.hook.Clear()
	finder.Close()
	server.Mini.SetTime(now.Add(time.Second))
	result := <-results
	testkit.Must(t, result.err)
	testkit.Must(t, testkit.SameUsers(idsOf(result.arrivals), []string{"1"}))
}

func TestEachArrivalGoesToOneOfSeveralProcesses(t *testing.T) {
	w := newWorld(t, redistest.Real(t))
	w.start(arrival.Settings{})
	ids := slices.Concat(testkit.Numbers(1, 1000), testkit.UUIDs(1, 1000))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	var mu sync.Mutex
	var got []string
	var consumers sync.WaitGroup
	for _, wait := range []time.Duration{0, time.Millisecond, time.Second} {
		c := w.consumer()
		consumers.Go(func() {
			var ack []string
			for ctx.Err() == nil {
				arrivals, err := c.Take(ctx, group, arrival.Settings{}, ack, 100, wait)
				if err != nil && ctx.Err() == nil {
					t.Error(err)
				}
				ack = tokensOf(arrivals)
				mu.Lock()
				got = append(got, idsOf(arrivals)...)
				if len(got) >= len(ids) {
					cancel()
				}
				mu.Unlock()
			}
		})
	}
	for some := range slices.Chunk(ids, 100) {
		w.mark(some...)
	}
	consumers.Wait()
	testkit.Must(t, testkit.SameUsers(got, ids))
}
