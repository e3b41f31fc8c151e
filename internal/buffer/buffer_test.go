package buffer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/testkit"
)

var epoch = time.Unix(1_800_000_000, 0)

func atEpoch() time.Time { return epoch }

func TestTheLimitIsInRealHeap(t *testing.T) {
	testkit.InChildProcess(t, func(liveHeap func() int64) {
		const limit = 4 << 20
		random := rand.New(rand.NewPCG(1, 1))
		for name, next := range map[string]func(i int) (minute int, id string){
			"scattered IDs":     func(i int) (int, string) { return i / 1000, strconv.Itoa(random.IntN(ident.SmallLimit)) },
			"crowded minutes":   func(i int) (int, string) { return i / 100_000, strconv.Itoa(random.IntN(10_000_000)) },
			"one ID a minute":   func(i int) (int, string) { return i, "7" },
			"UUIDs":             func(i int) (int, string) { return i / 5000, fmt.Sprintf("%036d", i) },
			"one name a minute": func(i int) (int, string) { return i, "ann" },
		} {
			b, before := New(atEpoch, limit, 1), liveHeap()
			for i := 0; ; i++ {
				minute, id := next(i)
				err := b.MarkAll([]Marks{{Event: ident.DefaultEvent, IDs: []string{id}, Timed: true, Minute: int64(minute) * 60}})
				if errors.Is(err, fault.ErrBufferFull) {
					break
				}
				if i%1000 == 999 { // as failed flushes do
					sealed := b.Seal()
					b.Replace(sealed, Compact(sealed))
				}
			}
			ratio := float64(liveHeap()-before) / limit
			t.Logf("%s: the heap is %.2f of the limit", name, ratio)
			if ratio < 0.6 || ratio > 1.25 {
				t.Fail()
			}
			runtime.KeepAlive(b)
		}
	})
}

func TestNoMarkIsLostWhileMinutesTurnAndFlushesSeal(t *testing.T) {
	var minute, clock atomic.Int64
	minute.Store(epoch.Unix())
	clock.Store(epoch.Unix())
	b := New(func() time.Time { return time.Unix(clock.Load(), 0) }, 1<<30, 1)
	event := b.Event(ident.DefaultEvent)

	// A mark belongs to a minute between the last whole tick before it and the next after it.
	type made struct {
		id       string
		from, to int64
	}
	marks := make([][]made, 4)
	var markers sync.WaitGroup
	for g := range marks {
		markers.Go(func() {
			for i := range 20_000 {
				small, from := uint32(i%50*70_000), minute.Load()
				id := strconv.Itoa(int(small))
				var err error
				if i%2 == 1 {
					id = "n" + strconv.Itoa(i%700)
					if !event.SeenName(id) {
						err = event.MarkName(id)
					}
				} else if !event.Seen(small) {
					err = event.Mark(small)
				}
				if err != nil {
					t.Error(err)
				}
				marks[g] = append(marks[g], made{id, from, minute.Load() + 60})
			}
		})
	}
	delivered := map[int64]*ident.Users{}
	deliver := func() {
		sealed := b.Seal()
		for _, entry := range sealed {
			if delivered[entry.Minute] == nil {
				delivered[entry.Minute] = &ident.Users{}
			}
			delivered[entry.Minute].Or(entry.Users)
		}
		b.Replace(sealed, nil)
	}
	var done atomic.Bool
	go func() { markers.Wait(); done.Store(true) }()
	for !done.Load() {
		clock.Add(60)
		b.Tick()
		minute.Add(60)
		deliver()
		runtime.Gosched()
	}
	deliver()

	for _, some := range marks {
		for _, mark := range some {
			at := mark.from
			for at <= mark.to && (delivered[at] == nil || !delivered[at].Has(mark.id)) {
				at += 60
			}
			if at > mark.to {
				t.Fatalf("%+v is in none of its minutes", mark)
			}
		}
	}
	if pending := b.Stats().Pending; pending != (Amount{}) {
		t.Errorf("pending = %+v after everything was delivered", pending)
	}
}

func TestARefusedMarkIsNotRememberedAsSeen(t *testing.T) {
	b := New(atEpoch, 1, 1)
	event := b.Event(ident.DefaultEvent)
	if first, second := event.Mark(1), event.Mark(2); first != nil || !errors.Is(second, fault.ErrBufferFull) {
		t.Fatalf("marks gave %v and %v", first, second)
	}
	if !event.Seen(1) || event.Seen(2) {
		t.Error("only the accepted mark should be seen")
	}
}

func TestRecentKeepsHealthyTimeWithinItsBytes(t *testing.T) {
	entry := func(minute int64, backfill bool) Entry {
		return Entry{Event: "e", Minute: minute, Users: ident.UsersOf("1"), Backfill: backfill}
	}
	recent := NewRecent(5*time.Minute, 3*entry(0, false).HeapBytes())
	recent.Add([]Entry{entry(0, false), entry(60, false), entry(120, true)})
	recent.Age(4 * time.Minute)
	recent.Add([]Entry{entry(60, false)})
	recent.Age(2 * time.Minute)
	if left := recent.Drain(); len(left) != 1 || left[0].Minute != 60 {
		t.Errorf("after six minutes: %+v", left)
	}
	recent.Add([]Entry{entry(0, false), entry(60, false), entry(120, false), entry(180, false)})
	if left := recent.Drain(); len(left) != 3 || left[0].Minute != 60 {
		t.Errorf("past the byte limit: %+v", left)
	}
}

func TestTheFilterKnowsExactlyItsNamesUntilItsBudgetIsSpent(t *testing.T) {
	name := func(i int) string { return fmt.Sprintf("%0*d", 256-i%250, i) }
	left := budget(1 << 20)
	f, remembered := &filter{budget: &left}, 0
	for i := 0; i < 40_000; i += 2 {
		f.addName(name(i))
	}
	for i := range 40_000 {
		if f.hasName(name(i)) && i%2 == 1 || f.hasName(name(i)[:len(name(i))-1]+"x") || (i < 1000 && i%2 == 0 && !f.hasName(name(i))) {
			t.Fatalf("wrong about name %d", i)
		}
		if f.hasName(name(i)) {
			remembered++
		}
	}
	if remembered == 20_000 || left < 0 {
		t.Errorf("%d names remembered, %d bytes left", remembered, left)
	}
}

func TestSmallIDsAreSorted(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	ids := []uint32{ident.SmallLimit - 1, 0}
	for range 5000 {
		ids = append(ids, random.Uint32N(ident.SmallLimit))
	}
	if want := slices.Sorted(slices.Values(ids)); !slices.Equal(sortSmall(ids), want) {
		t.Error("out of order")
	}
}

func TestMarksAfterAPauseLandInTheirOwnMinute(t *testing.T) {
	for name, mark := range map[string]func(*Buffer) error{
		"a small ID": func(b *Buffer) error { return b.Event(ident.DefaultEvent).Mark(2) },
		"a name":     func(b *Buffer) error { return b.Event(ident.DefaultEvent).MarkName("ann") },
		"a batch":    func(b *Buffer) error { return b.MarkAll([]Marks{{Event: ident.DefaultEvent, IDs: []string{"1"}}}) },
	} {
		now := epoch
		b := New(func() time.Time { return now }, 1<<20, 1)
		err := b.Event(ident.DefaultEvent).Mark(1)
		before := b.Seal()
		now = now.Add(65 * time.Second) // and no Tick
		if err := errors.Join(err, mark(b)); err != nil {
			t.Fatal(err)
		}
		if after := b.Seal()[len(before):]; len(after) != 1 || after[0].Minute != epoch.Unix()+60 {
			t.Errorf("%s went into %+v, want the minute %d", name, after, epoch.Unix()+60)
		}
	}
}
