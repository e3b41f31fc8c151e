package rig

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// LowPage holds the lowest small IDs.
var LowPage = bitpage.SmallBit(1).Page

// Actor is a process that keeps its cache, does no work by itself, and lets a test come between any two of its scripts.
// It is the parts of the store without an aggregator. It wants Week, and has a clock of its own, which starts at Noon.
type Actor struct {
	Store     *store.Store
	Compactor *compact.Compactor
	Admin     *admin.Admin
	Reader    *read.Reader
	Server    *redistest.Server
	Client    *redis.Client // of Store
	Clock     *config.ManualClock

	t *testing.T
	// around, if set, decides when and whether a script is sent. An operation sends those of several lanes at once.
	around atomic.Pointer[func(script redis.Cmder, send func())]
}

// NewActor returns an actor with a client of its own.
func NewActor(t *testing.T, server *redistest.Server) *Actor {
	client := server.Client()
	ns := New(t, server, Config{Prefix: "app"})
	s := ns.StoreOn(client)
	s.Wanted = Week
	compactor := compact.New(s)
	a := &Actor{
		Store:     s,
		Compactor: compactor,
		Admin:     admin.New(s, compactor),
		Reader:    read.New(s, 16<<20),
		Server:    server,
		Client:    client,
		Clock:     ns.Clock,
		t:         t,
	}
	client.AddHook(redistest.PipelineHook(a.sendOneByOne))
	return a
}

// EachActor runs a test with one actor on each kind of server.
func EachActor(t *testing.T, test func(t *testing.T, a *Actor)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, NewActor(t, server)) })
}

// EachPair runs a test with two actors on each kind of server.
func EachPair(t *testing.T, test func(t *testing.T, a, b *Actor)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, NewActor(t, server), NewActor(t, server)) })
}

// RealPair returns two actors on a real Redis.
func RealPair(t *testing.T) (a, b *Actor) {
	server := redistest.Real(t)
	return NewActor(t, server), NewActor(t, server)
}

func (a *Actor) sendOneByOne(ctx context.Context, commands []redis.Cmder, next redis.ProcessPipelineHook) error {
	isScript := commands[0].Name() == "evalsha" || commands[0].Name() == "eval"
	if a.around.Load() == nil || !isScript {
		return next(ctx, commands)
	}
	for _, command := range commands {
		send := func() { _ = next(ctx, []redis.Cmder{command}) } // the command keeps its error
		if around := a.around.Load(); around == nil {
			send()
		} else {
			(*around)(command, send)
		}
	}
	return nil
}

// At hands the next script that has the argument to do. The test fails if there is none.
func (a *Actor) At(arg string, do func(script redis.Cmder, send func())) {
	var reached atomic.Bool
	a.t.Cleanup(func() {
		if !reached.Load() {
			a.t.Errorf("no script had the argument %q", arg)
		}
	})
	a.around.Store(new(func(script redis.Cmder, send func()) {
		hasArg := slices.ContainsFunc(script.Args(), func(have any) bool { return have == any(arg) })
		if !hasArg || reached.Swap(true) {
			send()
			return
		}
		a.around.Store(nil)
		do(script, send)
	}))
}

// Before calls do just before the next script that has the argument.
func (a *Actor) Before(arg string, do func()) {
	a.At(arg, func(_ redis.Cmder, send func()) {
		do()
		send()
	})
}

// CutAt breaks the connection of some work at a script, and returns that script.
func (a *Actor) CutAt(arg string, work func() error) (unsent []any) {
	a.t.Helper()
	a.At(arg, func(script redis.Cmder, _ func()) {
		unsent = script.Args()
		a.around.Store(new(func(script redis.Cmder, _ func()) { script.SetErr(io.EOF) }))
		script.SetErr(io.EOF)
	})
	if work() == nil {
		a.t.Fatalf("work that was cut at %q reported success", arg)
	}
	a.around.Store(nil)
	return unsent
}

// Mark writes marks at noon.
func (a *Actor) Mark(event string, ids ...string) {
	a.t.Helper()
	Write(a.t, a.Store, Marks(event, Noon, ids...))
}

// TryFold folds every lane.
func (a *Actor) TryFold() error { return a.Compactor.Fold(a.t.Context(), bitpage.AllLanes) }

// Fold is TryFold, and ends the test at an error.
func (a *Actor) Fold() {
	a.t.Helper()
	testkit.Must(a.t, a.TryFold())
}

// Eraser returns a function that erases a user from all events.
func (a *Actor) Eraser(id string) func() error {
	return func() error { return a.Admin.Erase(a.t.Context(), "", nil, id) }
}

// LagReplica returns a failover to a replica that has copied nothing from now on.
func (a *Actor) LagReplica() (failOver func()) {
	client := a.Server.Client()
	keys := testkit.Get(redistest.Dump(client, "*"))(a.t)
	return func() {
		a.Server.Do("FLUSHALL")
		testkit.Must(a.t, redistest.Load(client, keys))
	}
}

// WantAnswer checks noon's minute, hour and day through the actor's cache, and returns when data was lost.
func (a *Actor) WantAnswer(event string, want ...string) (lostAt int64) {
	a.t.Helper()
	return WantAnswer(a.t, a.Reader, event, Noon, want...)
}

// SheetKey is the key of the event's sheet for LowPage, in the bucket of a tier that holds noon.
func (a *Actor) SheetKey(event string, tier calendar.Tier) string {
	sheet := store.Ref{Event: event, Page: LowPage, Bucket: Week.Buckets(Noon.Unix())[tier], Sheet: true}
	return a.Store.Keys.Packed(sheet.Location())
}

// WantInSheet checks what a sheet itself holds, whatever the journal has and whoever is being erased.
func (a *Actor) WantInSheet(event string, tier calendar.Tier, want ...uint32) {
	a.t.Helper()
	var got []uint32
	if value, _ := a.Server.Do("GET", a.SheetKey(event, tier)).Text(); value != "" {
		sheet, err := bitpage.DecodeSheet(value)
		testkit.Must(a.t, err)
		got = sheet.Users(event).Bitmap().ToArray()
	}
	if !slices.Equal(got, want) {
		a.t.Errorf("the %s's sheet has %v for %s, want %v", tier, got, event, want)
	}
}

// FirstPage is where an event's lowest IDs of noon are in a tier.
func FirstPage(event string, tier calendar.Tier) store.Location {
	return store.Ref{Event: event, Bucket: Week.Buckets(Noon.Unix())[tier]}.Location()
}
