package live

import (
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

func only(ids ...string) StreamOptions { return StreamOptions{Filtered: true, IDs: ids} }

func uuids(from, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("123e4567-e89b-12d3-a456-%012d", from+i)
	}
	return ids
}

// heapBytes returns the bytes in use, and the number of allocations so far.
func heapBytes() (inUse, allocations int) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc), int(stats.Mallocs)
}

// slowConsumer has read the first part of its snapshot, and reads on only when it is told to.
type slowConsumer struct {
	first Change
	err   error
	next  func() (Change, error, bool)
	stop  func()
}

func startSlowly(t *testing.T, hub *Hub, view *View) *slowConsumer {
	c := &slowConsumer{}
	c.next, c.stop = iter.Pull2(hub.Changes(t.Context(), view, StreamOptions{}))
	t.Cleanup(c.stop)
	c.first, c.err, _ = c.next()
	return c
}

// snapshot reads the rest of the snapshot, and returns all its users in order.
func (c *slowConsumer) snapshot() []string {
	ids := c.first.Joined.Strings()
	for part := c.first; part.More; {
		part, _, _ = c.next()
		ids = append(ids, part.Joined.Strings()...)
	}
	slices.Sort(ids)
	return ids
}

func TestSlowConsumersShareOneSnapshotThoughEachBeginsAtAnotherChange(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		const size, step, clients = 30_000, 50, 12
		all := uuids(0, size+step*clients)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		engine.has(all[:size]...)
		view := load(hub, online)

		empty, _ := heapBytes()
		consumers := []*slowConsumer{startSlowly(t, hub, view)}
		afterOne, _ := heapBytes()
		for i := range clients - 1 {
			engine.has(all[(i+1)*step:][:size]...)
			pass(interval)
			consumers = append(consumers, startSlowly(t, hub, view))
		}
		afterAll, _ := heapBytes()
		if first, rest := afterOne-empty, afterAll-afterOne; first > 50*size || rest > first/2 {
			t.Errorf("the first consumer took %d bytes, and the other %d together %d", first, clients-1, rest)
		}
		if counted := hub.streams.memory.bytes; counted < (afterAll-empty)*3/4 {
			t.Errorf("the budget counts %d bytes of %d", counted, afterAll-empty)
		}

		for _, i := range []int{0, 1, clients - 1} {
			if got := consumers[i].snapshot(); !slices.Equal(got, slices.Sorted(slices.Values(all[i*step:][:size]))) {
				t.Errorf("consumer %d got %d users, who are not those of its moment", i, len(got))
			}
		}
		for _, c := range consumers {
			c.stop()
		}
		if left := hub.streams.memory.bytes; left != 0 || len(view.feed.whole) != 0 {
			t.Errorf("without streams, %d bytes are counted and %d queues are fed", left, len(view.feed.whole))
		}
	})
}

func TestPastTheBudgetOnlyAStreamThatNeedsALargeNewSnapshotIsRefused(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		hub.streams.memory.limit = 50_000
		ids := uuids(0, 2001)
		engine.has(ids[:2000]...)
		view := load(hub, online)
		first, same := startSlowly(t, hub, view), startSlowly(t, hub, view)
		wantError(t, first.err, nil)
		wantError(t, same.err, nil)

		engine.has(ids...)
		pass(interval)
		wantError(t, startSlowly(t, hub, view).err, fault.ErrBusy)
		followWith(t, hub, view, only(ids[0])).want("snapshot +" + ids[0])
		engine.has("ann")
		follow(t, hub, load(hub, termOf("small", online.Window))).want("snapshot +ann")

		first.stop()
		same.stop()
		wantError(t, startSlowly(t, hub, view).err, nil)
	})
}

func TestAThousandStreamsAtOnceShareOneSnapshotAndArePaced(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		const streams, size = 1000, 20_000
		ids := uuids(0, size+1)
		engine.has(ids[:size]...)
		view := load(hub, online)
		_, before := heapBytes()

		// While a large snapshot waits for its turn, the view's lock is free and its users change.
		if err := hub.streams.making.Acquire(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
		var sentBytes, finished atomic.Int64
		for range streams {
			go func() {
				got := 0
				for part, err := range hub.Changes(t.Context(), view, StreamOptions{}) {
					if err != nil {
						t.Error(err)
					}
					got += part.Joined.Len()
					sentBytes.Add(int64(part.Joined.textBytes()))
					if !part.More {
						break
					}
				}
				if got == size+1 {
					finished.Add(1)
				}
			}()
		}
		synctest.Wait()
		engine.has(ids...)
		pass(interval)
		hub.streams.making.Release(1)

		const moment = 10 * time.Millisecond
		pass(moment)
		allowed := 2 * moment.Seconds() * snapshotBytesPerCore * float64(runtime.GOMAXPROCS(0))
		if sent := sentBytes.Load(); sent == 0 || float64(sent) > allowed {
			t.Errorf("%d bytes were sent in %v, want at most %.0f", sent, moment, allowed)
		}
		pass(8 * time.Second / time.Duration(runtime.GOMAXPROCS(0)))
		if finished.Load() != streams {
			t.Errorf("%d streams got all users, want %d", finished.Load(), streams)
		}
		// Making a snapshot allocates for each user.
		if _, after := heapBytes(); after-before > 4*size+100*streams {
			t.Errorf("the streams made %d allocations", after-before)
		}
	})
}

func TestChangesPutRightASnapshotThatWasReadWhileTheyHappened(t *testing.T) {
	joinAndLeave := func(joined, left string) *notice {
		return &notice{raw: []eventChange{{joined: split([]string{joined}), left: split([]string{left})}}}
	}
	// The reading has seen that bob joined, but not that ann left, and has seen cat between her changes.
	read := map[string][]IDList{"": partsOf(split([]string{"ann", "bob", "cat", "dan"}))}
	events := withChanges(read, []*notice{joinAndLeave("bob", "ann"), joinAndLeave("cat", "eve"), joinAndLeave("eve", "cat")})
	if got := slices.Sorted(slices.Values(events[""][0].Strings())); !slices.Equal(got, []string{"bob", "dan", "eve"}) {
		t.Errorf("the snapshot has %q", got)
	}
}

func TestSnapshotsMadeFromOneAnotherEqualAPlainMap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	everybody := slices.Concat(numbered(0, 4000), kindsOfID[1:], []string{`a","b`, `\`, "<b>", "line\u2028break", "用户", "[]"})
	present := map[string]bool{}
	events := map[string][]IDList{}
	for round := range 40 {
		var joined, left []string
		share := []int{2, 10, 100, 1000}[random.IntN(4)]
		for i, id := range everybody {
			switch {
			case random.IntN(share) != 0 && i < 4000:
			case present[id]:
				left = append(left, id)
				delete(present, id)
			default:
				joined = append(joined, id)
				present[id] = true
			}
		}
		events = withChanges(events, []*notice{{raw: []eventChange{{event: "a", joined: split(joined), left: split(left)}}}})

		var got []string
		for _, part := range events["a"] {
			text := "[" + string(slices.Concat(slices.Collect(part.JSON())...)) + "]"
			if want, _ := json.Marshal(part.Strings()); text != string(want) {
				t.Fatalf("round %d: a part's text is %.200s, want %.200s", round, text, want)
			}
			got = append(got, part.Strings()...)
		}
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(maps.Keys(present))) {
			t.Fatalf("round %d: the snapshot has %d users, and the map %d others", round, len(got), len(present))
		}
	}
}

func TestAStreamOfSomeIDsHearsOnlyOfThem(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		engine.has("7", "ann", "stranger")
		view := load(hub, online)
		friends := followWith(t, hub, view, only("ann", "7", "bob", "ann", "007"))
		nobody := followWith(t, hub, view, only())
		friends.want("snapshot +7 +ann")
		nobody.want("snapshot")

		engine.has("7", "ann", "another")
		pass(interval)
		friends.want()

		engine.has("bob", "stranger")
		pass(interval)
		if friends.changes[0].Users != 1 {
			t.Errorf("the count is %d, want that of the friends", friends.changes[0].Users)
		}
		friends.want("+bob -7 -ann")
		nobody.want()

		engine.set(func() { engine.err = errDown })
		pass(interval)
		engine.set(func() { engine.err = nil })
		pass(interval)
		if friends.changes[1].Users != 1 {
			t.Errorf("after the trouble the count is %d", friends.changes[1].Users)
		}
		friends.want("error: Redis is down", "")
	})
}

func TestAStreamOfSomeIDsCostsTheSameInALargeView(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, engine *fakeEngine) {
		const streams = 1000
		ids := uuids(0, 10_000)
		engine.has(ids...)
		view := load(hub, online)
		bytesBefore, before := heapBytes()
		for i := range streams {
			followWith(t, hub, view, only(ids[i], ids[i+1]))
		}
		bytesAfter, after := heapBytes()
		if bytes, allocations := (bytesAfter-bytesBefore)/streams, (after-before)/streams; bytes > 4000 || allocations > 100 {
			t.Errorf("each stream took %d bytes and %d allocations", bytes, allocations)
		}

		engine.has(ids[:9999]...)
		pass(interval)
		if _, last := heapBytes(); last-after >= streams {
			t.Errorf("a change that concerns none of %d streams took %d allocations", streams, last-after)
		}
	})
}

func TestFiltersComeAndGoWithoutLosingAChangeOrLeavingAnythingBehind(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var f feed
	var open []*idFilter
	followedBy := map[*idFilter][]string{}
	everybody := numbered(0, 6)
	for range 300 {
		if len(open) > 0 && random.IntN(2) == 0 {
			at := random.IntN(len(open))
			f.removeFilter(open[at])
			open = slices.Delete(open, at, at+1)
		} else {
			ids := everybody[random.IntN(6):]
			added := f.addFilter(newNoticeQueue(), ids)
			open = append(open, added)
			followedBy[added] = ids
		}
		f.publish([]eventChange{{joined: split(everybody)}}, &viewStatus{})
		followed, listed := 0, 0
		for _, each := range open {
			ids := followedBy[each]
			followed += len(ids)
			if got, _ := each.queue.takeAll(); len(got) != 1 || !slices.Equal(got[0].changes()[0].joined.Strings(), ids) {
				t.Fatalf("a filter of %q got %d notices, or other users", ids, len(got))
			}
		}
		for _, of := range f.byID {
			listed += len(of.filters)
		}
		if listed > 2*followed {
			t.Fatalf("%d entries are kept for %d followed IDs", listed, followed)
		}
	}
}

func TestAStreamPastALimitIsRefused(t *testing.T) {
	withHub(t, func(t *testing.T, hub *Hub, _ *fakeEngine) {
		view := load(hub, online)
		firstError := func(options StreamOptions) error { return followWith(t, hub, view, options).errs[0] }
		wantError(t, firstError(only("ann", "")), fault.ErrBadID)
		wantError(t, firstError(only(numbered(0, MaxStreamIDs+1)...)), fault.ErrLimitExceeded)

		hub.streams.followedIDs.Add(maxFollowedIDs - 1)
		wantError(t, firstError(only("ann", "bob")), fault.ErrBusy)
		wantError(t, firstError(only("ann")), nil)

		hub.streams.open.Add(MaxStreams - 2)
		wantError(t, firstError(StreamOptions{}), nil)
		wantError(t, firstError(StreamOptions{}), fault.ErrBusy)
	})
}

func TestAQueueEndsPastEitherOfItsLimits(t *testing.T) {
	for name, c := range map[string]struct {
		notice   *notice
		caughtUp bool
		fit      int
	}{
		"changes":              {&notice{}, true, maxWaitingChanges},
		"changes at the start": {&notice{}, false, maxChangesAtStart},
		"users":                {&notice{users: maxWaitingUsers}, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			queue := newNoticeQueue()
			if c.caughtUp {
				_, _ = queue.pop()
			}
			for range c.fit {
				queue.push(c.notice)
			}
			_, err := queue.pop() // which makes room for one
			wantError(t, err, nil)
			queue.push(c.notice)
			wantError(t, queue.err, nil)

			queue.push(c.notice)
			_, err = queue.pop()
			wantError(t, err, fault.ErrBusy)
		})
	}
}
