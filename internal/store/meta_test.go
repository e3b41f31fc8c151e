package store_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestALaterProcessAdoptsTheRecordedSettings(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, first *rig.Actor) {
		readMetadata(t, first)
		got, err := wanting(t, first.Server, calendar.Calendar{}).Store.Calendar(t.Context())
		if err != nil || got != rig.Week {
			t.Errorf("adopted %v, %v, want %v", got, err, rig.Week)
		}
	})
}

func TestADefaultRetentionGivesWayToOneThatWasSet(t *testing.T) {
	const day = 24 * time.Hour
	for set, want := range map[calendar.Keep]calendar.Keep{
		{}:               calendar.DefaultKeep,
		{0, 0, 3 * day}:  {2 * time.Hour, 3 * day, 3 * day},
		{10 * day, 0, 0}: {10 * day, 10 * day, 400 * day},
	} {
		if got := readMetadata(t, wanting(t, redistest.Mini(t), calendar.Calendar{Keep: set})).Policy.Calendar.Keep; got != want {
			t.Errorf("%v became %v, want %v", set, got, want)
		}
	}
}

func TestAContradictingSettingIsAConflictThatNamesBothValues(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, first *rig.Actor) {
		readMetadata(t, first)
		_, err := wanting(t, first.Server, calendar.Calendar{Keep: calendar.Keep{time.Hour}}).Store.Calendar(t.Context())
		if !errors.Is(err, fault.ErrConflict) || !strings.Contains(err.Error(), "--keep-minutes is 1h but 2h is recorded") {
			t.Errorf("got %v, want a conflict of 1h with 2h", err)
		}
	})
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		readMetadata(t, r)
		r.Server.Do("HSET", r.Store.Keys.Meta(), "format", "99")
		if _, err := r.Store.ReadMetadata(t.Context()); !errors.Is(err, fault.ErrConflict) || !strings.Contains(err.Error(), "upgrade rollcall") {
			t.Errorf("got %v, want a conflict that asks for an upgrade", err)
		}
	})
}

func TestALostMetaIsPutBackWithItsSettingsAndTheTimeOfTheLoss(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, first *rig.Actor) {
		before := readMetadata(t, first)
		adopter := wanting(t, first.Server, calendar.Calendar{})
		readMetadata(t, adopter)
		first.Server.Do("FLUSHALL")

		after := readMetadata(t, adopter)
		if after.Meta.Epoch == before.Meta.Epoch || after.Policy.Calendar != rig.Week || after.Meta.LostAt != rig.Noon.Unix() {
			t.Errorf("meta = %v, want a new epoch, the same settings and a loss at noon", after.Meta)
		}
	})
}

func TestALanesFirstEpochIsNoLossButItsSecondIs(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		for i, want := range []int64{0, rig.Noon.Unix()} {
			found := readMetadata(t, r)
			epoch := found.Meta.Epoch + store.NewToken()
			lostAt, err := r.Store.NoteLane(t.Context(), found, 3, epoch)
			testkit.Must(t, err)
			if after := readMetadata(t, r); lostAt != want || after.Meta.LostAt != want || after.Meta.LaneEpochs[3] != epoch {
				t.Errorf("epoch %d: lost at %d with meta %v, want %d", i+1, lostAt, after.Meta, want)
			}
		}
	})
}

// wanting returns an actor that asks for a zone and a retention of its own.
func wanting(t *testing.T, server *redistest.Server, wanted calendar.Calendar) *rig.Actor {
	a := rig.NewActor(t, server)
	a.Store.Wanted = wanted
	return a
}

func readMetadata(t *testing.T, r *rig.Actor, events ...string) store.Metadata {
	t.Helper()
	found, err := r.Store.ReadRepaired(t.Context(), store.MetadataScope{Events: events})
	testkit.Must(t, err)
	return found
}
