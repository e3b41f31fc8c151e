package store_test

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// Users of the second page of lane i0, and of lane i1.
const highUser, otherLanesUser = "15728640", "983040"

func wantSheetPages(t *testing.T, a *rig.Actor, want string) {
	t.Helper()
	if got, _ := a.Server.Do("HGET", a.Store.Keys.Meta(), "sheets").Text(); got != want {
		t.Errorf("the meta lists the pages %q, want %q", got, want)
	}
}

func TestTheListOfSheetPagesIsRebuiltFromTheLanes(t *testing.T) {
	for name, damage := range map[string][]any{
		"lost":           {"HDEL", "sheets"},
		"garbled":        {"HSET", "sheets", "oops"},
		"a page garbled": {"HSET", "sheets", "3 i0:0 i1:1 i0:x"},
		"a lane missing": {"HSET", "sheets", "3 i0:0 i0:16"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
				b.Mark("login", "1", otherLanesUser)
				b.Fold()
				b.Mark("login", highUser) // which only the journal has
				b.Server.Do(append([]any{damage[0], b.Store.Keys.Meta()}, damage[1:]...)...)
				if a.WantAnswer("login", "1", highUser, otherLanesUser) != 0 {
					t.Error("a loss was recorded, though nothing is missing")
				}
				wantSheetPages(t, a, "3 i0:0 i1:1 i0:16")
			})
		})
	}
}

func TestANewPageDoesNotMakeALostListLookWhole(t *testing.T) {
	rig.EachPair(t, func(_ *testing.T, a, b *rig.Actor) {
		b.Mark("login", "1")
		b.Before("i1:1", func() { b.Server.Do("HDEL", b.Store.Keys.Meta(), "sheets") })
		b.Mark("login", otherLanesUser)
		a.WantAnswer("login", "1", otherLanesUser)
	})
}

func TestAWriterPutsBackAPageThatWasListedButNotWrittenAtARebuild(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		w := rig.NewWriter(t, b.Store)
		b.Before("unfolded", func() {
			b.Server.Do("HDEL", b.Store.Keys.Meta(), "sheets")
			a.WantAnswer("login")
		})
		testkit.Must(t, w.Write(t.Context(), []buffer.Entry{rig.Marks("login", rig.Noon, "1")}).Err)
		_, err := w.Sync(t.Context(), false)
		testkit.Must(t, err)
		a.WantAnswer("login", "1")
	})
}

func TestLosingTheListAndALanesStateIsALoss(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		a.Server.Breaks(redistest.WholeJournal)
		b.Mark("login", "1", otherLanesUser)
		b.Server.Do("HDEL", b.Store.Keys.Meta(), "sheets")
		b.Server.Do("DEL", b.Store.Keys.State(1))
		if a.WantAnswer("login", "1") == 0 || b.WantAnswer("login", "1") == 0 {
			t.Error("a user is missing without a warning")
		}
	})
}

func TestAListIsNotRebuiltWithoutALaneThatCannotBeRead(t *testing.T) {
	rig.EachPair(t, func(t *testing.T, a, b *rig.Actor) {
		a.Server.Breaks(redistest.WholeJournal, redistest.KnownKeys)
		b.Mark("login", "1", otherLanesUser)
		b.Server.Do("DEL", b.Store.Keys.Meta(), b.Store.Keys.State(1))
		b.Server.Do("RPUSH", b.Store.Keys.State(1), "oops")
		if _, err := a.Store.ReadRepaired(t.Context(), store.MetadataScope{Events: []string{"login"}}); redisrun.CauseOf(err) != redisrun.BadKey {
			t.Errorf("got %v, want an error about the lane's state", err)
		}
	})
}

func TestAProcessThatFoundNoMetaKeepsTheSheetPagesOfOneThatCameFirst(t *testing.T) {
	server := redistest.Mini(t)
	first, client := rig.NewActor(t, server), server.Client()
	hook := redistest.Intercept(client)
	hook.Set(func(commands []redis.Cmder, send func() error) error {
		err := send()
		if commands[0].Err() == nil { // the meta has been read, and is missing
			hook.Clear()
			testkit.Get(first.Store.ReadRepaired(t.Context(), store.MetadataScope{}))(t)
			server.Do("HSET", first.Store.Keys.Meta(), "sheets", "1 i0:0") // as a writer does before it writes
		}
		return err
	})

	late := store.New(client, store.Config{Prefix: first.Store.Prefix, Now: first.Clock.Now})
	testkit.Get(late.ReadRepaired(t.Context(), store.MetadataScope{}))(t)
	wantSheetPages(t, first, "1 i0:0")
}
