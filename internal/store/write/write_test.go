package write_test

import (
	"errors"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAMarkLandsInItsMinuteHourAndDay(t *testing.T) {
	each(t, func(_ *testing.T, r *writing) {
		for range 2 { // sending twice is harmless
			r.wantOutcome(fates{landed: "7 983047 ada"}, rig.Marks("active", rig.Noon, "7", "983047", "ada"))
		}
		rig.WantStored(t, r.Store, "active", rig.Noon, "7", "983047", "ada")
	})
}

func TestTwoProcessesMergeIntoAClosedBucket(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		earlier := rig.Noon.Add(-time.Hour)
		r.wantOutcome(fates{landed: "1 ada"}, rig.Marks("active", earlier, "1", "ada"))
		open(t, r.Server).wantOutcome(fates{landed: "2 ada"}, rig.Marks("active", earlier, "2", "ada"))
		rig.WantStored(t, r.Store, "active", earlier, "1", "2", "ada")
	})
}

func TestABadKeyFailsOnlyTheUsersOfItsLane(t *testing.T) {
	for _, unlucky := range []struct{ id, others string }{{"983047", "7 ada"}, {"ada", "7 983047"}} {
		each(t, func(t *testing.T, r *writing) {
			key := r.Store.Keys.State(bitpage.LaneOf(unlucky.id))
			r.Server.Do("SET", key, "spoilt")
			outcome := r.wantOutcome(fates{landed: unlucky.others, failed: unlucky.id}, rig.Marks("active", rig.Noon, "7", "983047", "ada"))
			if redisrun.CauseOf(outcome.Err) != redisrun.BadKey {
				t.Errorf("error = %v, want a bad key", outcome.Err)
			}

			r.Server.Do("DEL", key)
			r.wantOutcome(fates{landed: unlucky.id}, outcome.Failed...)
			rig.WantStored(t, r.Store, "active", rig.Noon, "7", "983047", "ada")
		})
	}
}

func TestAFullRedisFailsEveryMarkAndRefusesNone(t *testing.T) {
	r := open(t, redistest.Real(t))
	r.Server.Do("CONFIG", "SET", "maxmemory", 1)
	outcome := r.wantOutcome(fates{failed: "7 ada"}, rig.Marks("active", rig.Noon, "7", "ada"))
	if redisrun.CauseOf(outcome.Err) != redisrun.Full {
		t.Errorf("error = %v, want a full Redis", outcome.Err)
	}
}

func TestAMarkOlderThanTheKeptDaysIsRefused(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		outcome := r.wantOutcome(fates{landed: "2", refused: "1"}, rig.Marks("active", rig.Noon.AddDate(0, 0, -8), "1"), rig.Marks("active", rig.Noon.AddDate(0, 0, -7), "2"))
		if err := outcome.Refused[0].Err; !errors.Is(err, fault.ErrTooOld) {
			t.Errorf("refusal = %v, want too old", err)
		}
	})
}

func TestAFullDictionaryRefusesOnlyNewNames(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		r.wantOutcome(fates{landed: "ada alan"}, rig.Marks("active", rig.Noon, "ada", "alan"))
		outcome := r.wantOutcome(fates{landed: "7 ada", refused: "grace"}, rig.Marks("active", rig.Noon, "7", "ada", "grace"))
		if err := outcome.Refused[0].Err; !errors.Is(err, fault.ErrLimitExceeded) {
			t.Errorf("refusal = %v, want a limit", err)
		}
		rig.WantStored(t, r.Store, "active", rig.Noon, "7", "ada", "alan")
	})
}

func TestAnEventPastTheLimitIsRefusedAndSyncNamesTheOthers(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		r.wantOutcome(fates{landed: "1"}, rig.Marks("review", rig.Noon, "1"))
		r.wantOutcome(fates{landed: "2 3", refused: "4 ada"}, rig.Marks("review", rig.Noon, "2"), rig.Marks("active", rig.Noon, "3"), rig.Marks("buy", rig.Noon, "4", "ada"))
		only := r.sync().OnlyEvents
		if _, listed := only["review"]; !listed || len(only) != 1 {
			t.Errorf("only events = %v, want review", only)
		}
	})
}

func TestKnownNamesAndPagesCostOneRoundTrip(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		r.wantOutcome(fates{landed: "7 ada"}, rig.Marks("active", rig.Noon, "7", "ada"))
		r.sent.Reset()
		r.wantOutcome(fates{landed: "8 ada"}, rig.Marks("active", rig.Noon.Add(time.Minute), "8", "ada"))
		if trips := r.sent.RoundTrips(); trips != 1 {
			t.Errorf("%d round trips, want 1", trips)
		}
	})
}
