package store_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestALaterProcessAdoptsTheRecordedSettings(t *testing.T) {
	each(t, func(t *testing.T, first *rig) {
		first.survey()
		got, err := open(t, first.server, calendar.Calendar{}).Calendar(t.Context())
		if err != nil || got != week {
			t.Errorf("adopted %v, %v, want %v", got, err, week)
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
		if got := open(t, redistest.Mini(t), calendar.Calendar{Keep: set}).survey().Policy.Calendar.Keep; got != want {
			t.Errorf("%v became %v, want %v", set, got, want)
		}
	}
}

func TestAContradictingSettingIsAConflictThatNamesBothValues(t *testing.T) {
	each(t, func(t *testing.T, first *rig) {
		first.survey()
		_, err := open(t, first.server, calendar.Calendar{Keep: calendar.Keep{time.Hour}}).Calendar(t.Context())
		if !errors.Is(err, fault.ErrConflict) || !strings.Contains(err.Error(), "--keep-minutes is 1h but 2h is recorded") {
			t.Errorf("got %v, want a conflict of 1h with 2h", err)
		}
	})
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		r.survey()
		r.server.Do("HSET", r.Keys.Meta(), "format", "99")
		if _, err := r.ReadMetadata(t.Context()); !errors.Is(err, fault.ErrConflict) || !strings.Contains(err.Error(), "upgrade rollcall") {
			t.Errorf("got %v, want a conflict that asks for an upgrade", err)
		}
	})
}

func TestALostMetaIsPutBackWithItsSettingsAndTheTimeOfTheLoss(t *testing.T) {
	each(t, func(t *testing.T, first *rig) {
		before := first.survey()
		adopter := open(t, first.server, calendar.Calendar{})
		adopter.survey()
		first.server.Do("FLUSHALL")

		after := adopter.survey()
		if after.Meta.Epoch == before.Meta.Epoch || after.Policy.Calendar != week || after.Meta.LostAt != noon.Unix() {
			t.Errorf("meta = %v, want a new epoch, the same settings and a loss at noon", after.Meta)
		}
	})
}

func TestALanesFirstEpochIsNoLossButItsSecondIs(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		for i, want := range []int64{0, noon.Unix()} {
			found := r.survey()
			epoch := found.Meta.Epoch + store.NewToken()
			lostAt, err := r.NoteLane(t.Context(), found, 3, epoch)
			must(t, err)
			if after := r.survey(); lostAt != want || after.Meta.LostAt != want || after.Meta.LaneEpochs[3] != epoch {
				t.Errorf("epoch %d: lost at %d with meta %v, want %d", i+1, lostAt, after.Meta, want)
			}
		}
	})
}
