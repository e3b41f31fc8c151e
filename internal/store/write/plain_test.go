package write_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func (r *writing) mark(event string, ids ...string) {
	r.t.Helper()
	testkit.Must(r.t, r.writer.Write(r.t.Context(), []buffer.Entry{rig.Marks(event, rig.Noon, ids...)}).Err)
}

func (r *writing) hasOwnKeys(event string) bool {
	return r.Server.Do("EXISTS", r.Store.Keys.Plain(rig.FirstPage(event, calendar.Day))).Val() == int64(1)
}

func TestEachWayToWriteABusyPageAddsItsUsersAndNoOthers(t *testing.T) {
	for operation, ids := range map[string][]string{
		"bits":        testkit.Spaced(2000, 9000, 20),
		"mergeBits":   testkit.Spaced(2000, 301, 100),
		"mergeRange":  testkit.Spaced(900_003, 3, 300),
		"mergeUpload": testkit.Spaced(2000, 401, 1000),
	} {
		t.Run(operation, func(t *testing.T) {
			each(t, func(t *testing.T, r *writing) {
				r.mark("login", rig.Crowd(0)...)
				// A script that failed half way has left this.
				scratch := r.Store.Keys.Scratch(0, "bits")
				r.Server.Do("SETBIT", scratch, 1500, 1)
				isUsed := false
				redistest.Intercept(r.Client).Set(func(commands []redis.Cmder, send func() error) error {
					for _, command := range commands {
						isUsed = isUsed || slices.Contains(command.Args(), any(operation))
					}
					return send()
				})
				r.mark("login", ids...)
				if !isUsed {
					t.Error("the users were written in another way")
				}
				if operation == "bits" || operation == "mergeUpload" { // these do not use it
					r.Server.Do("DEL", scratch)
				}
				rig.WantStored(t, r.Store, "login", rig.Noon, slices.Concat(rig.Crowd(0), ids)...)
				rig.WantTTLs(t, r.Client, rig.Week.Keep, rig.Noon)
			})
		})
	}
}

func TestAFlushSetsOnlyTheTTLsThatAreWrong(t *testing.T) {
	r := open(t, redistest.Real(t))
	r.mark("login", rig.Crowd(0)...)
	day := r.Store.Keys.Plain(rig.FirstPage("login", calendar.Day))
	hour := r.Store.Keys.Plain(rig.FirstPage("login", calendar.Hour))
	r.Server.Do("EXPIRE", day, 3600)
	r.Server.Do("EXPIRE", hour, int((100 * time.Hour).Seconds()))
	r.Server.Do("CONFIG", "RESETSTAT")
	r.mark("login", "2000")
	rig.WantTTLs(t, r.Client, rig.Week.Keep, rig.Noon)
	if stats := r.Server.Info("cmdstat_expire"); !strings.HasPrefix(stats, "calls=2,") {
		t.Errorf("EXPIRE has %s, want 2 calls", stats)
	}
}

func TestAWriterNoticesWithoutAFoldThatAPageHasBecomeBusy(t *testing.T) {
	each(t, func(t *testing.T, r *writing) {
		for range 3 {
			r.mark("login", testkit.Spaced(0, 7, 999)...)
		}
		if r.hasOwnKeys("login") {
			t.Error("999 users who came three times have made the page busy")
		}
		r.mark("login", testkit.Spaced(10_000, 7, 400)...)
		r.mark("login", "1")
		if !r.hasOwnKeys("login") {
			t.Error("1,399 users have not made the page busy")
		}
	})
}
