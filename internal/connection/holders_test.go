package connection

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// holdersRig is the holders of one namespace. Their leases go by its clock, and only the test clears them.
type holdersRig struct {
	*Holders
	t      testing.TB
	clock  *config.ManualClock
	hook   *redistest.Interceptor
	server *redistest.Server
	admin  *redis.Client
	keys   store.Keys
}

func newHoldersRig(t testing.TB, server *redistest.Server) *holdersRig {
	r := &holdersRig{t: t, server: server, clock: config.NewManualClock(time.Now()), admin: server.Client()}
	r.use(server.Client())
	return r
}

func (r *holdersRig) use(client *redis.Client) {
	r.hook = redistest.Intercept(client)
	settings := config.Default().Connections
	settings.ManualLeases = true
	r.Holders = NewHolders(store.New(client, store.Config{Prefix: "rollcall", Now: r.clock.Now}), settings)
	r.Close() // so that no loop starts
	r.keys = r.store.Keys
}

// other returns the view of another process.
func (r *holdersRig) other() *holdersRig {
	other := *r
	other.use(r.server.Client())
	return &other
}

func (r *holdersRig) join(holder string, lease time.Duration, pairs ...Pair) Applied {
	r.t.Helper()
	return testkit.Get(r.Apply(r.t.Context(), Batch{Holder: holder, Lease: lease, Join: pairs}))(r.t)
}

func (r *holdersRig) wantConnected(want ...Pair) {
	r.t.Helper()
	var have, texts []string
	for _, event := range r.admin.ZRange(r.t.Context(), r.keys.ConnectedEvents(), 0, -1).Val() {
		for _, user := range r.admin.SMembers(r.t.Context(), r.keys.Connected(event)).Val() {
			have = append(have, Pair{event, user}.String())
		}
	}
	for _, pair := range want {
		texts = append(texts, pair.String())
	}
	testkit.Must(r.t, testkit.SameUsers(have, texts))
}

func (r *holdersRig) entries() []redis.XMessage {
	r.t.Helper()
	return testkit.Get(r.admin.XRange(r.t.Context(), r.keys.ConnectionChanges(), "-", "+").Result())(r.t)
}

// replay follows the whole stream, and fails at an entry that does not fit those before it.
func (r *holdersRig) replay() []Pair {
	r.t.Helper()
	connected := map[Pair]bool{}
	previous := "0-0"
	for i, message := range r.entries() {
		if message.Values["prev"] != previous || !strings.HasSuffix(message.ID, fmt.Sprint("-", i+1)) {
			r.t.Fatalf("entry %d is %s and follows %s, want it to follow %s", i+1, message.ID, message.Values["prev"], previous)
		}
		previous = message.ID
		for field, joins := range map[string]bool{"joined": true, "left": false} {
			for line := range strings.Lines(message.Values[field].(string)) {
				pair := ParsePair(strings.TrimSuffix(line, "\n"))
				if connected[pair] == joins {
					r.t.Fatalf("entry %s has %v as %s, which is no change", message.ID, pair, field)
				}
				connected[pair] = joins
			}
		}
	}
	maps.DeleteFunc(connected, func(_ Pair, is bool) bool { return !is })
	return slices.Collect(maps.Keys(connected))
}

// wantOnlyState checks that no key is left but a small state, and a stream that is about to expire.
func (r *holdersRig) wantOnlyState() {
	r.t.Helper()
	ctx := r.t.Context()
	for _, key := range redistest.Keys(r.t, r.admin, "*") {
		expires := key == r.keys.ConnectionChanges() && r.admin.TTL(ctx, key).Val() > 0
		isSmallState := key == r.keys.ConnectionState() && r.admin.HLen(ctx, key).Val() <= 15
		if !expires && !isSmallState {
			r.t.Errorf("%s is left", key)
		}
	}
}

func numberedPairs(count, events int) []Pair {
	pairs := make([]Pair, count)
	for i := range pairs {
		pairs[i] = Pair{Event: fmt.Sprint("room:", i%events), User: fmt.Sprint("user-", i)}
	}
	return pairs
}

var annPair, bobPair, eviePair = Pair{"room:1", "ann"}, Pair{"room:1", "bob"}, Pair{"Salle d'été", "évie: 7"}

func TestHoldersAgreeWithAMapThoughEveryScriptRunsTwice(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		r := newHoldersRig(t, server)
		r.hook.Set(func(_ []redis.Cmder, send func() error) error {
			_ = send()
			return send()
		})
		type modelHolder struct {
			pairs map[Pair]bool
			calls int64
			end   time.Time
		}
		model := map[string]*modelHolder{}
		random := rand.New(rand.NewPCG(25, 1))
		all := append(numberedPairs(12, 4), eviePair)
		some := func() (pairs []Pair) {
			for range random.IntN(5) {
				pairs = append(pairs, all[random.IntN(len(all))])
			}
			return pairs
		}

		for range 80 {
			name := fmt.Sprint("holder ", random.IntN(4))
			switch random.IntN(8) {
			case 0:
				testkit.Must(t, r.Release(t.Context(), name))
				delete(model, name)
			case 1:
				r.clock.Advance(20 * time.Second)
				testkit.Must(t, r.clearOverdue(t.Context()))
				maps.DeleteFunc(model, func(_ string, h *modelHolder) bool { return !h.end.After(r.clock.Now()) })
			default:
				batch := Batch{Holder: name, Lease: time.Duration(1+random.IntN(50)) * time.Second, Join: some(), Leave: some()}
				if model[name] == nil {
					model[name] = &modelHolder{pairs: map[Pair]bool{}}
				}
				h := model[name]
				h.calls++
				h.end = r.clock.Now().Add(batch.Lease)
				for _, pair := range batch.Leave {
					delete(h.pairs, pair)
				}
				for _, pair := range batch.Join {
					h.pairs[pair] = true
				}
				want := Applied{New: h.calls == 1, Seq: h.calls, Pairs: len(h.pairs)}
				if got := testkit.Get(r.Apply(t.Context(), batch))(t); got != want {
					t.Fatalf("applied %+v, want %+v", got, want)
				}
			}
			union := map[Pair]bool{}
			for _, h := range model {
				maps.Copy(union, h.pairs)
			}
			r.wantConnected(slices.Collect(maps.Keys(union))...)
			r.wantConnected(r.replay()...)
		}

		var names []string
		for page, err := range r.Names(t.Context()) {
			testkit.Must(t, err)
			names = append(names, page...)
		}
		testkit.Must(t, testkit.SameUsers(names, slices.Collect(maps.Keys(model))))
		r.clock.Advance(time.Minute)
		testkit.Must(t, r.clearOverdue(t.Context()))
		r.wantOnlyState()
	})
}

// keepScript returns a function that runs the next script with a text in it again, as the network may long afterwards.
func (r *holdersRig) keepScript(text string) (runAgain func()) {
	var kept []any
	r.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if kept == nil && redistest.Touches(commands, text) {
			kept = commands[0].Args()
		}
		return send()
	})
	return func() { testkit.Must(r.t, r.admin.Do(r.t.Context(), kept...).Err()) }
}

func TestALateScriptUndoesNoLaterCall(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	joinAgain := r.keepScript("ann")
	r.join("s", time.Minute, annPair)
	testkit.Get(r.Apply(t.Context(), Batch{Holder: "s", Lease: time.Minute, Join: []Pair{bobPair}, Leave: []Pair{annPair}}))(t)
	joinAgain()
	r.wantConnected(bobPair)

	releaseAgain := r.keepScript("bob")
	testkit.Must(t, r.Release(t.Context(), "s"))
	r.join("s", time.Minute, bobPair)
	releaseAgain()
	r.wantConnected(bobPair)
}

func TestALargeCallIsSentAgainIfRedisLosesItsBeginning(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	pairs := numberedPairs(3*scriptPairs, 7)
	var once sync.Once
	r.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, pairs[len(pairs)-1].User) {
			once.Do(func() { r.admin.FlushAll(t.Context()) })
		}
		return send()
	})
	if got, want := r.join("s", time.Minute, pairs...), (Applied{New: true, Seq: 1, Pairs: len(pairs)}); got != want {
		t.Errorf("applied %+v, want %+v", got, want)
	}
	r.wantConnected(pairs...)
}

func TestABatchPastALimitChangesNothing(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	pairs := numberedPairs(2000, 3)
	apply := func(holder string, join, leave []Pair) error {
		limits := Limits{Holders: 2, Pairs: 1200, AllPairs: 1500}
		_, err := r.Apply(t.Context(), Batch{Holder: holder, Lease: time.Minute, Join: join, Leave: leave, Limits: limits})
		return err
	}
	testkit.WantError(t, apply("a", pairs[:1201], nil), ErrHolderFull)
	r.wantConnected()
	testkit.Must(t, apply("a", pairs[:1200], nil))
	testkit.Must(t, apply("a", pairs[:1200], nil))
	testkit.Must(t, apply("a", pairs[1200:1201], pairs[:1]))
	testkit.WantError(t, apply("b", pairs[1201:1502], nil), ErrTooManyPairs)
	testkit.Must(t, apply("b", nil, nil))
	testkit.WantError(t, apply("c", nil, nil), ErrTooManyHolders)
	r.wantConnected(pairs[1:1201]...)
}

func TestTwoProcessesClearALargeHolderInSmallScripts(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		first := newHoldersRig(t, server)
		pairs := numberedPairs(5000, 100)
		if server.Mini != nil {
			pairs = pairs[:1100]
		}
		first.join("dead", time.Second, pairs...)
		first.join("alive", time.Hour, pairs[:10]...)
		first.clock.Advance(time.Second)

		var clearers sync.WaitGroup
		for _, r := range []*holdersRig{first, first.other()} {
			clearers.Go(func() {
				if err := r.clearOverdue(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		clearers.Wait()
		first.wantConnected(pairs[:10]...)
		first.wantConnected(first.replay()...)
		for _, message := range first.entries() {
			if left := strings.Count(message.Values["left"].(string), "\t"); left > scriptPairs {
				t.Errorf("one script took out %d pairs", left)
			}
		}
	})
}

func TestASmallDeadHolderDoesNotWaitForALargeOne(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	const large = 20_000
	r.join("large", time.Second, numberedPairs(large, 100)...)
	r.join("small", 2*time.Second, eviePair)
	r.clock.Advance(time.Second)
	size := func(holder string) int64 { return r.admin.HLen(t.Context(), r.keys.HeldBy(holder)).Val() }
	trips, hasOvertaken := 0, false
	r.hook.Set(func(_ []redis.Cmder, send func() error) error {
		trips++
		if left := size("large"); left > 0 && left < large {
			r.clock.Advance(time.Second)
			hasOvertaken = hasOvertaken || size("small") == 0
		}
		return send()
	})
	testkit.Must(t, r.clearOverdue(t.Context()))
	r.wantConnected()
	if !hasOvertaken || trips > large/scriptPairs {
		t.Errorf("the clearing took %d round trips, and the small holder was first: %v", trips, hasOvertaken)
	}
}

func TestAHolderThatRenewsJustBeforeItIsClearedStays(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	other := r.other()
	r.join("s", time.Second, annPair)
	r.clock.Advance(time.Minute)
	renewed := false
	r.hook.Set(func(commands []redis.Cmder, send func() error) error {
		if !renewed && redistest.Touches(commands, "ann") {
			renewed = other.join("s", time.Second).Seq == 2
		}
		return send()
	})
	testkit.Must(t, r.clearOverdue(t.Context()))
	if !renewed {
		t.Fatal("the holder was not renewed while its pairs were on their way out")
	}
	r.wantConnected(annPair)
}

func TestAHolderThatComesBackWhileItIsClearedStartsAnew(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	other := r.other()
	pairs := numberedPairs(roundPairs+scriptPairs, 7)
	r.join("s", time.Second, pairs...)
	r.clock.Advance(time.Minute)
	var applied Applied
	r.hook.Set(func(commands []redis.Cmder, send func() error) error {
		hasBegun := r.admin.HLen(t.Context(), r.keys.HeldBy("s")).Val() < int64(len(pairs))
		if hasBegun && applied.Seq == 0 && redistest.Touches(commands, "user-") {
			applied = other.join("s", time.Second, pairs[:scriptPairs]...)
		}
		return send()
	})
	testkit.Must(t, r.clearOverdue(t.Context()))
	if want := (Applied{New: true, Seq: 1, Pairs: scriptPairs}); applied != want {
		t.Errorf("applied %+v, want %+v", applied, want)
	}
	r.wantConnected(pairs[:scriptPairs]...)
}

func TestARemovalSparesAPairThatHasJoinedAgain(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Mini(t))
	r.server.Mini.SetTime(time.Now())
	r.join("s", time.Minute, annPair, bobPair)
	for page, err := range r.Pairs(t.Context(), "s") {
		testkit.Must(t, err)
		r.server.Mini.SetTime(time.Now().Add(time.Second))
		r.join("s", time.Minute, bobPair)
		testkit.Must(t, r.store.Redis.RunAll(t.Context(), r.removeCalls("s", page)))
	}
	r.wantConnected(bobPair)
	if seq := r.join("s", time.Minute).Seq; seq != 3 {
		t.Errorf("seq = %d after three calls and a removal", seq)
	}
}

func TestTheStreamKeepsAnEntryForHalfAMinuteToAMinute(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Mini(t))
	start := time.Now()
	for second := 0; second <= 90; second += 3 {
		r.server.Mini.SetTime(start.Add(time.Duration(second) * time.Second))
		switch second {
		case 0:
			r.join("s", time.Hour)
		case 27:
			r.join("s", time.Hour, annPair)
		default:
			testkit.Must(t, r.clearOverdue(t.Context()))
		}
		age := second - 27
		if kept := len(r.entries()) == 1; (age >= 0 && age <= 30 && !kept) || (age > 60 && kept) {
			t.Fatalf("after %d s, kept = %v", age, kept)
		}
	}
}

func TestTheStreamIsBoundedInBytes(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	r := newHoldersRig(t, redistest.Real(t))
	pairs := numberedPairs(scriptPairs, 1)
	for i := range pairs {
		pairs[i].User += strings.Repeat("x", 240)
	}
	r.join("other", time.Hour, annPair)
	for range 75 { // 19 MB
		r.join("s", time.Hour, pairs...)
		testkit.Get(r.Apply(t.Context(), Batch{Holder: "s", Lease: time.Hour, Leave: pairs}))(t)
	}
	bytes := 0
	for _, message := range r.entries() {
		bytes += len(message.Values["joined"].(string)) + len(message.Values["left"].(string))
	}
	if bytes == 0 || bytes > 2*trimBytes {
		t.Errorf("the stream has %d bytes", bytes)
	}
}

func TestAFullRedisRefusesOnlyJoins(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	r.join("renewed", time.Minute, annPair, bobPair)
	r.join("released", time.Hour, Pair{"room:2", "released"})
	r.join("dead", time.Minute, Pair{"room:2", "dead"})
	r.server.Do("CONFIG", "SET", "maxmemory", 1)

	for _, holder := range []string{"renewed", "new"} {
		_, err := r.Apply(t.Context(), Batch{Holder: holder, Lease: time.Hour, Join: []Pair{eviePair}, Leave: []Pair{bobPair}})
		testkit.WantError(t, err, fault.ErrUnavailable, "maxmemory")
	}
	testkit.Must(t, r.Release(t.Context(), "released"))
	r.clock.Advance(2 * time.Minute)
	testkit.Must(t, r.clearOverdue(t.Context()))
	r.wantConnected(annPair)
	if seq := r.join("renewed", time.Hour, annPair).Seq; seq != 2 {
		t.Errorf("seq = %d, want the refused call not to count", seq)
	}
	r.server.Do("CONFIG", "SET", "maxmemory", 0)
}

func TestAfterAnyKeyIsEvictedNobodyStaysForGood(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	r := newHoldersRig(t, server)
	for _, key := range []string{
		r.keys.ConnectionState(), r.keys.Leases(), r.keys.ConnectedEvents(), r.keys.SharedPairs(),
		r.keys.Connected("room:1"), r.keys.HeldBy("dead"), r.keys.HeldBy("alive"), r.keys.ConnectionChanges(),
	} {
		t.Log("without", key)
		server.Do("FLUSHALL")
		r.join("dead", time.Second, annPair, bobPair)
		r.join("alive", time.Hour, annPair, eviePair)
		server.Do("DEL", key)

		r.clock.Advance(time.Minute)
		testkit.Must(t, r.clearOverdue(t.Context()))
		if r.join("alive", time.Hour).New {
			r.join("alive", time.Hour, annPair, eviePair)
		}
		r.wantConnected(annPair, eviePair)
	}
}

func TestAUserWithoutStreamsChangesNothing(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	r.join("dead", time.Second, annPair)
	r.server.Do("ACL", "SETUSER", "old", "on", ">secret", "~*", "+@all", "-@stream")
	client := redis.NewClient(&redis.Options{Addr: r.server.Addr, Username: "old", Password: "secret"})
	defer client.Close()
	r.use(client)

	r.clock.Advance(time.Minute)
	_, err := r.Apply(t.Context(), Batch{Holder: "s", Lease: time.Minute, Join: []Pair{bobPair}})
	testkit.WantError(t, err, fault.ErrUnavailable, "redis.acl")
	if err := r.clearOverdue(t.Context()); redisrun.CauseOf(err) != redisrun.Denied {
		t.Errorf("clearing: %v, want it denied", err)
	}
	r.wantConnected(annPair)
}

func TestLookingForHoldersCreatesNoKey(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Real(t))
	testkit.Must(t, r.Look(t.Context()))
	testkit.Must(t, r.clearOverdue(t.Context()))
	testkit.Must(t, r.Release(t.Context(), "unknown"))
	if keys := redistest.Keys(t, r.admin, "*"); len(keys) > 0 {
		t.Errorf("the keys are %v", keys)
	}
}

func TestAnOutageTakesNoMemoryForEachChange(t *testing.T) {
	t.Parallel()
	r := newHoldersRig(t, redistest.Mini(t))
	r.settings.Grace = 0
	p := NewProcess(r.Holders, ProcessConfig{Clock: r.clock, Mark: func(string, int64, time.Time, []string) {}})
	defer p.stop()
	r.hook.CutAll()
	for _, pair := range numberedPairs(20_000, 5000) {
		testkit.Get(p.Connect(pair))(t)()
		p.catchUp()
	}
	p.stop()
	// Only those that a failed script carried may be in Redis.
	if kept := len(p.rooms) + len(p.unsentJoins) + len(p.unsentLeaves) + p.inGrace.Len(); kept > scriptPairs {
		t.Errorf("%d things are kept of 20,000 connections that have ended", kept)
	}
}

func BenchmarkClearingHalfAMillionPairs(b *testing.B) {
	r := newHoldersRig(b, redistest.Real(b))
	pairs := numberedPairs(500_000, 10_000)
	for b.Loop() {
		b.StopTimer()
		r.join("dead", time.Second, pairs...)
		r.clock.Advance(time.Second)
		b.StartTimer()
		testkit.Must(b, r.clearOverdue(context.Background()))
	}
	r.wantOnlyState()
}

// BenchmarkABatchOfSixteenChanges reports Redis's time for what each of 20 processes with a
// million connections between them sends in a batch, if a connection lasts ten minutes.
func BenchmarkABatchOfSixteenChanges(b *testing.B) {
	r := newHoldersRig(b, redistest.Real(b))
	pairs := numberedPairs(400_000, 9973)
	held := len(pairs) / 2
	r.join("p", time.Hour, pairs[:held]...)
	r.server.Do("CONFIG", "RESETSTAT")
	first := 0
	for b.Loop() {
		next := step{holder: "p", knownErased: anyErased}
		for range 8 {
			next.leaves = append(next.leaves, pairs[first%len(pairs)])
			next.joins = append(next.joins, pairs[(first+held)%len(pairs)])
			first++
		}
		testkit.Get(r.run(context.Background(), next))(b)
	}
	var calls, micros float64
	_, err := fmt.Sscanf(r.server.Info("cmdstat_evalsha"), "calls=%f,usec=%f", &calls, &micros)
	testkit.Must(b, err)
	b.ReportMetric(micros/calls, "redis-µs/op")
}
