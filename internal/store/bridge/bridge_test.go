package bridge_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/bridge"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var thisMinute, anHourAgo = rig.Noon.Unix(), rig.Noon.Unix() - 3600

// open returns a store that keeps two hours of minutes, as the other service does.
func open(t *testing.T, server *redistest.Server, zone *time.Location) *store.Store {
	s := rig.NewActor(t, server).Store
	s.Wanted = calendar.Calendar{Zone: zone, Keep: calendar.Keep{2 * time.Hour, 2 * time.Hour, 24 * time.Hour}}
	return s
}

// bridged is a bridge on a store.
type bridged struct {
	*bridge.Intake
	t      *testing.T
	server *redistest.Server
	store  *store.Store
	keys   *bridge.MinuteKeys
}

func each(t *testing.T, test func(*testing.T, *bridged)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s := open(t, server, time.UTC)
		keys, err := bridge.New(s, "online", bridge.DefaultFormat)
		if err != nil {
			t.Fatal(err)
		}
		test(t, &bridged{bridge.NewIntake(keys), t, server, s, keys})
	})
}

// set marks users as the other service does.
func (r *bridged) set(minute int64, ids ...int) {
	for _, id := range ids {
		r.server.Do("SETBIT", r.keys.Key(minute), id, 1)
	}
}

// wantTakenIn checks each minute's users, written as "{small IDs} [names]".
func (r *bridged) wantTakenIn(want map[int64]string) {
	r.t.Helper()
	got := map[int64]string{}
	err := r.TakeIn(r.t.Context(), func(entries []buffer.Entry) error {
		for _, entry := range entries {
			got[entry.Minute] = fmt.Sprint(&entry.Users.Small, slices.Sorted(maps.Keys(entry.Users.Names)))
		}
		return nil
	})
	if err != nil || !maps.Equal(got, want) {
		r.t.Errorf("took in %v, %v, want %v", got, err, want)
	}
}

func TestKeysAreNamedInTheNamespacesZone(t *testing.T) {
	keys, err := bridge.New(open(t, redistest.Mini(t), time.FixedZone("", 8*3600)), "online", bridge.DefaultFormat)
	if err != nil {
		t.Fatal(err)
	}
	if got, want := keys.Key(time.Date(2026, 3, 8, 17, 5, 0, 0, time.UTC).Unix()), "online:2026-03-09T01:05:00"; got != want {
		t.Errorf("key = %q, want %q", got, want)
	}
}

func TestABridgeNeedsAZoneAndAFormatThatTellsMinutesApart(t *testing.T) {
	server := redistest.Mini(t)
	for format, zone := range map[string]*time.Location{bridge.DefaultFormat: nil, "%Y%m%d%H": time.UTC, "%M": time.UTC} {
		if _, err := bridge.New(open(t, server, zone), "online", format); !errors.Is(err, fault.ErrBadRequest) {
			t.Errorf("format %q in zone %v: got %v, want a refusal", format, zone, err)
		}
	}
}

func TestOnlyLiveSmallIDsOfTheDefaultEventAreMirrored(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		failed, err := r.Mirror(t.Context(), []buffer.Entry{
			{Event: "active", Minute: anHourAgo, Users: ident.UsersOf("0", "9", "ada")},
			{Event: "review", Minute: thisMinute, Users: ident.UsersOf("1")},
			{Event: "active", Minute: thisMinute - 3*3600, Users: ident.UsersOf("2")},
		})
		if err != nil || len(failed) > 0 {
			t.Fatal(failed, err)
		}
		key := r.keys.Key(anHourAgo)
		keys, _ := r.server.Do("KEYS", "*").StringSlice()
		bits, _ := r.server.Do("GET", key).Text()
		ttl, _ := r.server.Do("TTL", key).Int()
		if !slices.Equal(keys, []string{key}) || bits != "\x80\x40" || ttl < 3600 || ttl > 3660 {
			t.Errorf("keys = %q with bits %x and a TTL of %d, want one with 8040 for 61 minutes", keys, bits, ttl)
		}
	})
}

func TestMirroringReturnsTheMarksThatItCouldNotCopy(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		r.server.Do("SADD", r.keys.Key(anHourAgo), "spoilt")
		failed, err := r.Mirror(t.Context(), []buffer.Entry{
			{Event: "active", Minute: anHourAgo, Users: ident.UsersOf("1", "ada")},
			{Event: "active", Minute: thisMinute, Users: ident.UsersOf("2")},
		})
		if err == nil || len(failed) != 1 || failed[0].Users.Len() != 1 || !failed[0].Users.Has("1") {
			t.Errorf("failed = %v, %v, want user 1 and an error", failed, err)
		}
	})
}

func TestAllMinutesAreTakenInOnceAndThenOnlyWhatIsNew(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		r.set(anHourAgo, 1)
		r.set(thisMinute, 2, 1_000_000)
		r.wantTakenIn(map[int64]string{anHourAgo: "{1} []", thisMinute: "{2,1000000} []"})

		r.set(thisMinute, 3)
		if _, err := r.Mirror(t.Context(), []buffer.Entry{{Event: "active", Minute: thisMinute, Users: ident.UsersOf("4")}}); err != nil {
			t.Fatal(err)
		}
		r.wantTakenIn(map[int64]string{thisMinute: "{3} []"}) // our own 4 does not come back

		r.StartOver()
		r.wantTakenIn(map[int64]string{anHourAgo: "{1} []", thisMinute: "{2,3,4,1000000} []"})
	})
}

func TestAnIDPastTheSmallOnesIsTakenInAsAName(t *testing.T) {
	server := redistest.Real(t)
	keys, err := bridge.New(open(t, server, time.UTC), "online", bridge.DefaultFormat)
	if err != nil {
		t.Fatal(err)
	}
	r := &bridged{Intake: bridge.NewIntake(keys), t: t, server: server, keys: keys}
	r.set(thisMinute, ident.SmallLimit-1, ident.SmallLimit)
	r.wantTakenIn(map[int64]string{thisMinute: "{268435455} [268435456]"})
}

func TestTakingInGoesOnFromTheMinuteThatFailed(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		r.set(anHourAgo-60, 1)
		r.set(anHourAgo, 2)
		down := errors.New("down")
		err := r.TakeIn(t.Context(), func(entries []buffer.Entry) error {
			if entries[0].Minute == anHourAgo {
				return down
			}
			return nil
		})
		if !errors.Is(err, down) || !r.Due() {
			t.Errorf("got %v and due = %t, want the write's error and another read due", err, r.Due())
		}
		r.wantTakenIn(map[int64]string{anHourAgo: "{2} []"})
	})
}

func TestAnErasedUserIsNotTakenIn(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		began := time.Now()
		r.set(thisMinute, 7, 8)
		eraseErr := admin.New(r.store, compact.New(r.store)).Erase(t.Context(), "", nil, "7") // by a process without a bridge
		erasures, err := r.store.ErasuresSince(t.Context(), began)
		if err = errors.Join(eraseErr, err); err != nil {
			t.Fatal(err)
		}
		r.NoteErasures(erasures)
		r.wantTakenIn(map[int64]string{thisMinute: "{8} []"})
	})
}

func TestClearingTouchesOnlyTheUsersOwnBit(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		r.set(thisMinute, 0, 6, 7)
		for _, id := range []string{"7", "06", "ada", "5000"} {
			if err := r.keys.Clear(t.Context(), []string{id}, []int64{anHourAgo, thisMinute}); err != nil {
				t.Fatal(err)
			}
		}
		keys, _ := r.server.Do("DBSIZE").Int()
		if bits, _ := r.server.Do("GET", r.keys.Key(thisMinute)).Text(); bits != "\x82" || keys != 1 {
			t.Errorf("bits = %x in %d keys, want 82 in 1", bits, keys)
		}
	})
}
