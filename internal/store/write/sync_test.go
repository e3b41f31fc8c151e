package write_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// loseReceipts does what a failover to a replica that lags does to them.
func (r *writing) loseReceipts() {
	r.t.Helper()
	keys, err := r.Server.Do("KEYS", r.Store.Keys.Receipt(0, "*")).StringSlice()
	testkit.Must(r.t, err)
	for _, key := range keys {
		r.Server.Do("DEL", key)
	}
}

func TestAWriterThatHasMissedALossMustSyncFirst(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		r.wantOutcome(fates{landed: "1"}, rig.Marks("active", rig.Noon, "1"))
		r.loseReceipts()
		outcome := r.wantOutcome(fates{failed: "2"}, rig.Marks("active", rig.Noon, "2"))
		if redisrun.CauseOf(outcome.Err) != redisrun.Stale {
			t.Errorf("error = %v, want it stale", outcome.Err)
		}
		if first, second := r.sync(), r.sync(); !first.Lost || second.Lost {
			t.Errorf("lost = %t and then %t, want it reported once", first.Lost, second.Lost)
		}
		r.wantOutcome(fates{landed: "2"}, outcome.Failed...)
	})
}

func TestALossIsRecordedOnlyIfItsMarksCannotBeSentAgain(t *testing.T) {
	for name, test := range map[string]struct {
		backfill, pushedOut bool
		age                 time.Duration
		recorded            bool
	}{
		"recent":               {age: store.ReplayWindow},
		"out of reach":         {age: store.ReplayWindow + time.Second, recorded: true},
		"a back-fill":          {backfill: true, recorded: true},
		"pushed out of memory": {pushedOut: true, recorded: true},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(t *testing.T, r *writing) {
				entry := rig.Marks("active", rig.Noon, "1")
				entry.Backfill = test.backfill
				r.wantOutcome(fates{landed: "1"}, entry)
				for _, pause := range []time.Duration{time.Minute, test.age} { // the age counts from the first Sync
					r.Clock.Advance(pause)
					r.sync()
				}
				if test.pushedOut {
					r.writer.LimitReplayWindow(0)
				}
				r.loseReceipts()

				result := r.sync()
				found, err := r.Store.ReadMetadata(t.Context())
				testkit.Must(t, err)
				if recorded := found.Meta.LostAt == r.Clock.Now().Unix(); !result.Lost || recorded != test.recorded {
					t.Errorf("lost = %t and recorded = %t, want true and %t", result.Lost, recorded, test.recorded)
				}
			})
		})
	}
}

func TestAnErasedNameIsNotWrittenFromTheCache(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		entry := rig.Marks("active", rig.Noon, "ada")
		r.wantOutcome(fates{landed: "ada"}, entry)
		testkit.Must(t, admin.New(r.Store, compact.New(r.Store)).Erase(t.Context(), "", nil, "ada"))
		pending := r.wantOutcome(fates{failed: "ada"}, entry).Failed
		if result := r.sync(); !result.Erased || len(result.Erasures.Scrub(pending)) > 0 {
			t.Errorf("result = %+v, want the erase of ada", result)
		}

		// Under the old ordinal she would now be stored without a name.
		r.wantOutcome(fates{landed: "ada"}, rig.Marks("active", rig.Noon, "ada"))
		rig.WantStored(t, r.Store, "active", rig.Noon, "ada")
	})
}
