package upkeep_test

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/store/upkeep"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// lowPage holds the lowest small IDs.
var lowPage = bitpage.SmallBit(1).Page

// actor is a process that keeps its cache, does no work by itself, and lets a test come between any two of its scripts.
// Its clock starts at noon.
type actor struct {
	Store     *store.Store
	Compactor *upkeep.Compactor
	Admin     *upkeep.Admin
	Reader    *read.Reader
	Server    *redistest.Server
	Clock     *config.ManualClock

	t *testing.T
	// around, if set, decides when and whether a script is sent.
	around func(script redis.Cmder, send func())
}

func newActor(t *testing.T, server *redistest.Server) *actor {
	client := server.Client()
	s, clock := storetest.Open(client)
	compactor := upkeep.NewCompactor(s)
	a := &actor{
		Store:     s,
		Compactor: compactor,
		Admin:     upkeep.NewAdmin(s, compactor),
		Reader:    read.New(s, 1<<20),
		Server:    server,
		Clock:     clock,
		t:         t,
	}
	client.AddHook(redistest.PipelineHook(a.sendOneByOne))
	return a
}

// eachActor runs a test with one actor on each kind of server.
func eachActor(t *testing.T, test func(t *testing.T, a *actor)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, newActor(t, server)) })
}

// eachPair runs a test with two actors on each kind of server.
func eachPair(t *testing.T, test func(t *testing.T, a, b *actor)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, newActor(t, server), newActor(t, server)) })
}

// realPair returns two actors on a real Redis.
func realPair(t *testing.T) (a, b *actor) {
	server := redistest.Real(t)
	return newActor(t, server), newActor(t, server)
}

func (a *actor) sendOneByOne(ctx context.Context, commands []redis.Cmder, next redis.ProcessPipelineHook) error {
	isScript := commands[0].Name() == "evalsha" || commands[0].Name() == "eval"
	if a.around == nil || !isScript {
		return next(ctx, commands)
	}
	for _, command := range commands {
		send := func() { _ = next(ctx, []redis.Cmder{command}) } // the command keeps its error
		if a.around == nil {
			send()
		} else {
			a.around(command, send)
		}
	}
	return nil
}

// at hands the next script that has the argument to do. The test fails if there is none.
func (a *actor) at(arg string, do func(script redis.Cmder, send func())) {
	reached := false
	a.t.Cleanup(func() {
		if !reached {
			a.t.Errorf("no script had the argument %q", arg)
		}
	})
	a.around = func(script redis.Cmder, send func()) {
		if !slices.ContainsFunc(script.Args(), func(have any) bool { return have == any(arg) }) {
			send()
			return
		}
		reached = true
		a.around = nil
		do(script, send)
	}
}

// before calls do just before the next script that has the argument.
func (a *actor) before(arg string, do func()) {
	a.at(arg, func(_ redis.Cmder, send func()) {
		do()
		send()
	})
}

// cutAt breaks the connection of some work at a script, and returns that script.
func (a *actor) cutAt(arg string, work func() error) (unsent []any) {
	a.t.Helper()
	a.at(arg, func(script redis.Cmder, _ func()) {
		unsent = script.Args()
		a.around = func(script redis.Cmder, _ func()) { script.SetErr(io.EOF) }
		script.SetErr(io.EOF)
	})
	if work() == nil {
		a.t.Fatalf("work that was cut at %q reported success", arg)
	}
	a.around = nil
	return unsent
}

// mark writes marks at noon.
func (a *actor) mark(event string, ids ...string) {
	a.t.Helper()
	storetest.Write(a.t, a.Store, marks(event, noon, ids...))
}

// tryFold folds every lane.
func (a *actor) tryFold() error { return a.Compactor.Fold(a.t.Context(), bitpage.AllLanes) }

// fold is tryFold, and ends the test at an error.
func (a *actor) fold() {
	a.t.Helper()
	must(a.t, a.tryFold())
}

// eraser returns a function that erases a user from all events.
func (a *actor) eraser(id string) func() error {
	return func() error { return a.Admin.Erase(a.t.Context(), "", nil, id) }
}

// lagReplica returns a failover to a replica that has copied nothing from now on.
func (a *actor) lagReplica() (failOver func()) {
	ctx := a.t.Context()
	client := a.Server.Client()
	dumps := map[string]string{}
	for _, key := range client.Keys(ctx, "*").Val() {
		dumps[key] = client.Dump(ctx, key).Val()
	}
	return func() {
		err := client.FlushAll(ctx).Err()
		for key, dump := range dumps {
			if err == nil {
				err = client.Restore(ctx, key, 0, dump).Err()
			}
		}
		must(a.t, err)
	}
}

// wantAnswer checks noon's minute, hour and day through the actor's cache, and returns when data was lost.
func (a *actor) wantAnswer(event string, want ...string) (lostAt int64) {
	a.t.Helper()
	return storetest.WantAnswer(a.t, a.Reader, event, noon, want...)
}

// sheetKey is the key of the event's sheet for lowPage, in the bucket of a tier that holds noon.
func (a *actor) sheetKey(event string, tier calendar.Tier) string {
	sheet := store.Ref{Event: event, Page: lowPage, Bucket: week.Buckets(noon.Unix())[tier], Sheet: true}
	return a.Store.Keys.Packed(sheet.Location())
}

// wantInSheet checks what a sheet itself holds, whatever the journal has and whoever is being erased.
func (a *actor) wantInSheet(event string, tier calendar.Tier, want ...uint32) {
	a.t.Helper()
	var got []uint32
	if value, _ := a.Server.Do("GET", a.sheetKey(event, tier)).Text(); value != "" {
		sheet, err := bitpage.DecodeSheet(value)
		must(a.t, err)
		got = sheet.Users(event).Bitmap().ToArray()
	}
	if !slices.Equal(got, want) {
		a.t.Errorf("the %s's sheet has %v for %s, want %v", tier, got, event, want)
	}
}
