package store_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/write"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// allocate gives names their ordinals, as another process would, and returns their places.
func allocate(t *testing.T, a *rig.Actor, names []string) []bitpage.Bit {
	t.Helper()
	w := write.New(a.Store, write.Config{Limits: write.Limits{Names: 1 << 20, Events: 1}, OldestMark: time.Now()})
	testkit.Get(w.Sync(t.Context(), true))(t)
	bits := make([]bitpage.Bit, len(names))
	for i, ordinal := range testkit.Get(w.Ordinals(t.Context(), names))(t) {
		bits[i] = bitpage.BitIn(bitpage.NameLane(names[i]), ordinal)
	}
	return bits
}

// dictionaryNow returns the dictionary as a query's script would find it, which tells no cache of it.
func dictionaryNow(t *testing.T, a *rig.Actor) *store.Dictionary {
	t.Helper()
	dictionary, _, err := rig.NewActor(t, a.Server).Store.LookUp(t.Context(), nil)
	testkit.Must(t, err)
	return &dictionary
}

func wantPlaces(t *testing.T, a *rig.Actor, dictionary *store.Dictionary, names []string, want ...bitpage.Bit) {
	t.Helper()
	bits := make([]bitpage.Bit, len(names))
	later, err := a.Store.Places(t.Context(), dictionary, names, bits)
	if err != nil || later != nil || !slices.Equal(bits, want) {
		t.Fatalf("the places of %s are %v, %v, by a later dictionary: %t; want %v", testkit.Some(names), bits, err, later != nil, want)
	}
}

func wantNames(t *testing.T, a *rig.Actor, dictionary *store.Dictionary, bits []bitpage.Bit, want ...string) {
	t.Helper()
	names := make([]string, len(bits))
	if err := a.Store.NamesAt(t.Context(), dictionary, bits, names); err != nil || !slices.Equal(names, want) {
		t.Fatalf("the names are %s, %v, want %s", testkit.Some(names), err, testkit.Some(want))
	}
}

// traffic counts an actor's round trips, and the bytes of the texts in their replies.
type traffic struct{ trips, bytes int }

func watchTraffic(a *rig.Actor) *traffic {
	seen := &traffic{}
	a.Client.AddHook(redistest.PipelineHook(func(ctx context.Context, commands []redis.Cmder, send redis.ProcessPipelineHook) error {
		err := send(ctx, commands)
		if commands[0].Name() == "evalsha" {
			seen.trips++
			for _, command := range commands {
				seen.bytes += len(fmt.Sprint(command.(*redis.Cmd).Val()))
			}
		}
		return err
	}))
	return seen
}

// of returns the traffic of some work.
func (s *traffic) of(work func()) traffic {
	*s = traffic{}
	work()
	return *s
}

func TestAProcessThatKeepsAskingSoonNeedsNoIOAndOneThatAsksOnceLoadsLittle(t *testing.T) {
	a, b := rig.RealPair(t)
	names := testkit.UUIDs(0, 24_000)
	bits := allocate(t, b, names)
	dictionary := dictionaryNow(t, a)
	seen := watchTraffic(a)
	ask := func(round int) {
		known := 20 * round
		asked := slices.Concat(names[known:known+20], testkit.Names("stranger-", 10*round, 10), []string{"7"})
		want := slices.Concat(bits[known:known+20], slices.Repeat([]bitpage.Bit{store.NoPlace}, 10))
		wantPlaces(t, a, dictionary, asked, append(want, bitpage.SmallBit(7))...)
	}

	if first := seen.of(func() { ask(0) }); first.trips != 1 || first.bytes > 2000 {
		t.Errorf("the first question took %+v, want one trip and no blocks", first)
	}
	if again := seen.of(func() { ask(0) }); again.trips != 0 {
		t.Errorf("the same names, known and unknown, took %+v", again)
	}
	for round := 1; round < 8; round++ {
		if cost := seen.of(func() { ask(round) }); cost.trips > 1 || cost.bytes > 600_000 {
			t.Errorf("question %d took %+v", round, cost)
		}
	}
	warm := seen.of(func() {
		ask(1000)
		wantNames(t, a, dictionary, bits, names...)
	})
	if warm.trips != 0 {
		t.Errorf("names that were never asked about took %+v", warm)
	}
	asked, places := []string{names[5], "stranger"}, make([]bitpage.Bit, 2)
	if allocs := testing.AllocsPerRun(10, func() { _, _ = a.Store.Places(t.Context(), dictionary, asked, places) }); allocs > 0 {
		t.Errorf("a look-up made %v allocations", allocs)
	}
}

func TestTheNamesOfAllLanesTakeOneRoundTrip(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := testkit.UUIDs(0, 100)
		bits := allocate(t, b, names)
		dictionary := dictionaryNow(t, a)
		if cost := watchTraffic(a).of(func() { wantNames(t, a, dictionary, bits, names...) }); cost.trips != 1 {
			t.Errorf("the names took %+v", cost)
		}
	})
}

func TestTheCacheServesOlderAndNewerDictionaries(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := testkit.UUIDs(0, 120)
		var dictionaries []*store.Dictionary
		var bits []bitpage.Bit
		seen := watchTraffic(a)
		wantAsOf := func(step int) {
			known := 40 * (step + 1)
			unknown := slices.Repeat([]bitpage.Bit{store.NoPlace}, len(names)-known)
			wantPlaces(t, a, dictionaries[step], names, slices.Concat(bits[:known], unknown)...)
			wantNames(t, a, dictionaries[step], bits[:known], names[:known]...)
		}
		grow := func() {
			bits = append(bits, allocate(t, b, names[len(bits):len(bits)+40])...)
			dictionaries = append(dictionaries, dictionaryNow(t, a))
		}
		grow()
		wantAsOf(0)
		grow()
		if cost := seen.of(func() { wantAsOf(1) }); cost.trips != 1 {
			t.Errorf("a dictionary that has grown took %+v", cost)
		}
		grow()
		catchUp := func() { testkit.Must(t, a.Store.CatchUpNames(t.Context(), dictionaries[2])) }
		if cost := seen.of(catchUp); cost.trips != 1 {
			t.Errorf("catching up took %+v", cost)
		}
		cost := seen.of(func() {
			catchUp()
			wantAsOf(2)
			wantAsOf(1)
			wantAsOf(0)
		})
		if cost.trips != 0 {
			t.Errorf("after catching up, the three dictionaries took %+v", cost)
		}
	})
}

func TestADictionaryThatIsTooLargeIsNotLoadedButItsBusyNamesAreKept(t *testing.T) {
	a, b := rig.RealPair(t)
	const laneBytes = 1 << 20
	var names []string
	for i := 0; len(names) < 10_000; i++ {
		if name := fmt.Sprint(strings.Repeat("long", 60), i); bitpage.NameLane(name) == bitpage.PartitionLane(0) {
			names = append(names, name)
		}
	}
	bits := allocate(t, b, names)
	dictionary := dictionaryNow(t, a)
	seen := watchTraffic(a)
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		i := random.IntN(len(names))
		if cost := seen.of(func() { wantNames(t, a, dictionary, bits[i:i+1], names[i]) }); cost.bytes > 10_000 {
			t.Fatalf("one name took %+v", cost)
		}
		again := seen.of(func() {
			wantNames(t, a, dictionary, bits[i:i+1], names[i])
			wantPlaces(t, a, dictionary, names[i:i+1], bits[i])
		})
		if again.trips != 0 {
			t.Fatalf("the same name took %+v", again)
		}
	}
	if bytes := a.Store.NameCache.SharedBytes(); bytes > 60*500 {
		t.Errorf("60 names take %d bytes, as if their blocks were kept", bytes)
	}
	wantNames(t, a, dictionary, bits, names...)
	wantPlaces(t, a, dictionary, names, bits...)
	if bytes := a.Store.NameCache.SharedBytes(); bytes > laneBytes || bytes < laneBytes/2 {
		t.Errorf("the lane takes %d bytes of its %d", bytes, laneBytes)
	}
}

func TestAnErasedNameLeavesTheCache(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(2)
		bits := allocate(t, b, names)
		before := dictionaryNow(t, a)
		wantPlaces(t, a, before, names, bits...)

		// The cache loads the lane while Redis still has the name. The erase version does not change again.
		b.Before("finish", func() { wantNames(t, a, dictionaryNow(t, a), bits[1:], names[1]) })
		testkit.Must(t, b.Eraser(names[0])())
		after := dictionaryNow(t, a)
		wantPlaces(t, a, after, names, store.NoPlace, bits[1])
		wantNames(t, a, after, bits, "", names[1])
		wantNames(t, a, before, bits, "", names[1])

		places := make([]bitpage.Bit, 1)
		later, err := a.Store.Places(t.Context(), before, names[:1], places)
		if err != nil || later == nil || !later.SameErasures(after, bits[0].Page.Lane) || places[0] != store.NoPlace {
			t.Errorf("the dictionary from before the erase gave %v, %v, want a later dictionary", places, err)
		}
		back := allocate(t, b, names[:1])
		wantPlaces(t, a, dictionaryNow(t, a), names, back[0], bits[1])
	})
}

func TestAnOldDictionaryDoesNotNameAUserWhoHasBeenErasedSince(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(2)
		bits := allocate(t, b, names)
		dictionary := dictionaryNow(t, a)
		wantNames(t, a, dictionary, bits, names...)
		testkit.Must(t, b.Eraser(names[0])())
		got := make([]string, 2)
		if err := a.Store.PresentNamesAt(t.Context(), dictionary, bits, got); err != nil || !slices.Equal(got, []string{"", names[1]}) {
			t.Errorf("the names are %q, %v", got, err)
		}
	})
}

func TestAProcessThatOnlyWritesForgetsAnErasedName(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		w := rig.NewWriter(t, a.Store)
		testkit.Must(t, w.Write(t.Context(), []buffer.Entry{rig.Marks("active", rig.Noon, "ada")}).Err)
		held := a.Store.NameCache.SharedBytes()
		testkit.Must(t, b.Eraser("ada")())
		testkit.Get(w.Sync(t.Context(), false))(t)
		if left := a.Store.NameCache.SharedBytes(); held == 0 || left > 0 {
			t.Errorf("the cache had %d bytes, and has %d", held, left)
		}
	})
}

func TestAReclaimedNameLeavesTheCache(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(2)
		bits := allocate(t, b, names)
		b.Mark("active", names[1])
		// Removing the name changes no erase version.
		b.Before("remove", func() { wantPlaces(t, a, dictionaryNow(t, a), names, bits...) })
		testkit.Get(b.Admin.Reclaim(t.Context()))(t)
		wantPlaces(t, a, dictionaryNow(t, a), names, store.NoPlace, bits[1])
	})
}

func TestAFailoverThatGivesOrdinalsToOthersEmptiesTheCache(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(4)
		allocate(t, b, names[:1])
		failOver := b.LagReplica()
		lost := allocate(t, b, names[1:2])
		byName, byOrdinal := a, rig.NewActor(t, a.Server)
		wantPlaces(t, byName, dictionaryNow(t, a), names[1:2], lost...)
		wantNames(t, byOrdinal, dictionaryNow(t, a), lost, names[1])

		failOver()
		heirs := allocate(t, rig.NewActor(t, a.Server), names[2:3])
		if !slices.Equal(heirs, lost) {
			t.Fatalf("the new name is at %v, and the lost one was at %v", heirs, lost)
		}
		wantPlaces(t, byName, dictionaryNow(t, a), names[1:3], store.NoPlace, lost[0])
		allocate(t, rig.NewActor(t, a.Server), names[3:])
		dictionary := dictionaryNow(t, a)
		wantNames(t, byOrdinal, dictionary, lost, names[2])
		if again := watchTraffic(byOrdinal).of(func() { wantNames(t, byOrdinal, dictionary, lost, names[2]) }); again.trips > 0 {
			t.Errorf("the cache has not filled again: the same name took %+v", again)
		}
	})
}

func TestALateReplyFromBeforeAFailoverIsNotKept(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(6)
		allocate(t, b, names[:1])
		failOver := b.LagReplica()
		lost := allocate(t, b, names[1:4])
		dictionary := dictionaryNow(t, a)
		var after *store.Dictionary
		a.At(a.Store.Keys.Reclaiming(lost[0].Page.Lane), func(_ redis.Cmder, send func()) {
			send()
			failOver()
			allocate(t, rig.NewActor(t, a.Server), names[4:5])
			after = dictionaryNow(t, a)
			wantPlaces(t, a, after, names[4:5], bitpage.BitIn(lost[0].Page.Lane, 1))
		})
		wantNames(t, a, dictionary, lost, names[1:4]...)
		wantPlaces(t, a, after, names[1:4], store.NoPlace, store.NoPlace, store.NoPlace)
		if err := a.Store.NamesAt(t.Context(), dictionary, lost, make([]string, len(lost))); !redisrun.IsStale(err) {
			t.Errorf("the names of the lost dictionary gave %v, want it stale", err)
		}
		heirs := allocate(t, rig.NewActor(t, a.Server), names[5:])
		wantNames(t, a, dictionaryNow(t, a), heirs, names[5])
	})
}

func TestAFlushUsesTheNamesThatQueriesHaveLoaded(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(3)
		b.Mark("review", names[:2]...)
		a.WantAnswer("review", names[:2]...)
		testkit.Get(a.Store.Places(t.Context(), dictionaryNow(t, a), names[:1], make([]bitpage.Bit, 1)))(t)
		w := rig.NewWriter(t, a.Store)
		seen := watchTraffic(a)
		flush := func(names ...string) traffic {
			return seen.of(func() {
				testkit.Must(t, w.Write(t.Context(), []buffer.Entry{rig.Marks("active", rig.Noon, names...)}).Err)
			})
		}
		flush(names[2])
		if cost := flush(names[1:]...); cost.trips != 1 {
			t.Errorf("a name that another process has added, and one of its own, took %+v", cost)
		}
		b.WantAnswer("active", names[1:]...)
	})
}

func TestAFlushDoesNotUseACachedNameThatAReclaimIsAboutToRemove(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(2)
		bits := allocate(t, b, names)
		b.Mark("active", names[1])
		b.Before("remove", func() {
			wantPlaces(t, a, dictionaryNow(t, a), names, bits...)
			a.Mark("active", names[0])
		})
		testkit.Get(b.Admin.Reclaim(t.Context()))(t)
		b.WantAnswer("active", names...)
	})
}

func TestAFlushDoesNotUseAnErasedOrdinalThatALateReplyHasBroughtBack(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		bits := allocate(t, b, []string{"ada"})
		dictionary := dictionaryNow(t, a)
		var w *write.Writer
		a.At(a.Store.Keys.Reclaiming(bits[0].Page.Lane), func(_ redis.Cmder, send func()) {
			send()
			testkit.Must(t, b.Eraser("ada")())
			w = rig.NewWriter(t, a.Store)
		})
		wantNames(t, a, dictionary, bits, "ada")
		testkit.Must(t, w.Write(t.Context(), []buffer.Entry{rig.Marks("active", rig.Noon, "ada")}).Err)
		b.WantAnswer("active", "ada")
	})
}

func TestAFlushDoesNotUseACachedOrdinalThatAFailoverHasGivenAway(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		names := neighbours(3)
		b.Mark("review", names[0])
		failOver := b.LagReplica()
		lost := allocate(t, b, names[1:2])
		wantPlaces(t, a, dictionaryNow(t, a), names[1:2], lost...)
		failOver()
		allocate(t, rig.NewActor(t, a.Server), names[2:])

		w := rig.NewWriter(t, a.Store)
		marks := []buffer.Entry{rig.Marks("active", rig.Noon, names[1])}
		if w.Write(t.Context(), marks).Err == nil {
			t.Fatal("a mark was written under a lost ordinal")
		}
		testkit.Get(w.Sync(t.Context(), true))(t)
		testkit.Must(t, w.Write(t.Context(), marks).Err)
		rig.NewActor(t, a.Server).WantAnswer("active", names[1])
	})
}

func TestAReplyFromBeforeAnEraseDoesNotPutTheNameBack(t *testing.T) {
	a, b := rig.RealPair(t)
	names := neighbours(2)
	bits := allocate(t, b, names)
	before := dictionaryNow(t, a)
	lane := bitpage.NameLane(names[0])
	done := false
	a.Client.AddHook(redistest.PipelineHook(func(ctx context.Context, c []redis.Cmder, send redis.ProcessPipelineHook) error {
		err := send(ctx, c)
		if !done && c[0].Name() == "evalsha" && c[0].Err() == nil {
			done = true
			testkit.Must(t, b.Eraser(names[0])())
			a.Store.NameCache.NoteEraseVersion(lane, a.Client.HGet(ctx, a.Store.Keys.State(lane), "erased").Val())
		}
		return err
	}))
	wantPlaces(t, a, before, names, bits...)
	got := make([]string, 1)
	testkit.Must(t, a.Store.NamesAt(t.Context(), before, bits[:1], got))
	if got[0] != "" {
		t.Errorf("the cache still has %q", got[0])
	}
}
