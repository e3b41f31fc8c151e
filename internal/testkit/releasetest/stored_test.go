package releasetest_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/cli"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// TestMain lets the test binary stand in for today's rollcall command.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

// The embedded store never meets old keys, since it starts from a backup.
func TestTheKeysAndTheSpoolOfEachReleaseOpenWhole(t *testing.T) {
	t.Parallel()
	eachFixture(t, keysFile, func(t *testing.T, f fixture) {
		redistest.Slow(t)
		server := redistest.Real(t)
		openKeysAndSpool(t, f, server.Client())
		serverSite(t, server).wantFormat("2")
	})
}

// The tests stop the process's clock, but not Redis's or the machine's.
func TestAFixtureStillOpensInThirtyYears(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	eachFixture(t, backupFile, func(t *testing.T, f fixture) {
		rdb, later := redistest.Real(t).Client(), f.answers(t, answersFile).Now.AddDate(30, 0, 0)
		redistest.ScriptClock(rdb)
		redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
			time.Sleep(time.Until(later))
			openKeysAndSpool(t, f, rdb)
			testkit.Must(t, rdb.FlushAll(t.Context()).Err())
			restoreBackup(t, f, rdb)
		})
	})
}

// openKeysAndSpool checks every answer of a fixture, and then goes on using its namespace.
func openKeysAndSpool(t *testing.T, f fixture, rdb redis.UniversalClient) {
	want, ctx := f.load(t, rdb), t.Context()
	warm := open(t, rdb, clockOf(want))
	testkit.Must(t, want.check(ctx, warm))

	want, spool := f.answers(t, spoolAnswersFile), f.copyOf(t, spoolFolder)
	heir := open(t, rdb, clockOf(want), aggregator.WithSpool(spool))
	testkit.Must(t, heir.Flush(ctx))
	testkit.Must(t, want.check(ctx, warm))
	testkit.Must(t, filepath.WalkDir(spool, func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(filepath.Base(path), ".spool") {
			t.Errorf("%s is left in the spool", path)
		}
		return err
	}))

	changeEverything(t, heir, want)
	testkit.Must(t, want.check(ctx, warm))

	var backup bytes.Buffer
	testkit.Must(t, heir.Backup(ctx, &backup))
	restored := open(t, rdb, clockOf(want), aggregator.WithPrefix("restored"), aggregator.WithZone(zone), aggregator.WithKeep(want.Keep))
	_, err := restored.Restore(ctx, &backup)
	testkit.Must(t, err)
	testkit.Must(t, want.check(ctx, restored))
}

// changeEverything marks, erases, drops and reclaims in a namespace that holds the history.
func changeEverything(t *testing.T, agg *rig.Process, want *oracle) {
	ctx := t.Context()
	batch := []aggregator.Marks{
		{Event: "active", At: want.Now, IDs: []string{"2", "16000001", "ann", "today"}},
		{Event: "active", At: want.Now.Add(-3 * day), IDs: slices.Concat(testkit.Numbers(990_000, 1100), []string{"user-1"})},
		{Event: "review", At: want.Now.Add(-time.Hour), IDs: []string{"500", "today"}},
		{Event: "Paid Up", At: want.Now, IDs: []string{"7", "zoë"}},
	}
	testkit.Must(t, agg.MarkBatchSync(ctx, batch...))
	want.mark(batch...)

	// They are in plain pages, packed pages and sheets.
	everywhere, fromReview := []string{"1", "7", "983050", "ann", "old", "user-2"}, []string{"4", "user-3"}
	review, err := agg.Event("review")
	testkit.Must(t, err)
	testkit.Must(t, errors.Join(agg.ForgetMany(ctx, everywhere), review.Forget(ctx, fromReview...), agg.DropEvent(ctx, "course:7")))
	want.forget("", everywhere...)
	want.forget("review", fromReview...)
	want.drop("course:7")
	if removed, err := agg.Reclaim(ctx); removed != 1 || err != nil {
		t.Errorf("Reclaim = %d, %v; want the one name that was only in the dropped course", removed, err)
	}
}

func TestTheBackupOfEachReleaseIsRestoredWhole(t *testing.T) {
	t.Parallel()
	eachFixture(t, backupFile, func(t *testing.T, f fixture) {
		redistest.Slow(t)
		redistest.Each(t, func(t *testing.T, server *redistest.Server) { restoreBackup(t, f, server.Client()) })
	})
}

func restoreBackup(t *testing.T, f fixture, rdb redis.UniversalClient) {
	backup, err := os.ReadFile(f.path(backupFile))
	testkit.Must(t, err)
	want := f.answers(t, answersFile)
	agg := open(t, rdb, clockOf(want), aggregator.WithZone(zone), aggregator.WithKeep(want.Keep))
	_, err = agg.Restore(t.Context(), bytes.NewReader(backup))
	testkit.Must(t, err)
	testkit.Must(t, want.check(t.Context(), agg))
	changeEverything(t, agg, want)
	testkit.Must(t, want.check(t.Context(), agg))
}

func TestTheDataFolderOfEachReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	eachFixture(t, dataFolder, func(t *testing.T, f fixture) {
		redistest.Slow(t)
		today, err := os.Executable()
		testkit.Must(t, err)
		// A sidecar goes by the machine's clock, so only the days are sure to be kept.
		want, folder := f.answers(t, answersFile), f.copyOf(t, dataFolder)
		want.Keep.Minutes, want.Keep.Hours = 0, 0
		s := releasetest.ServeBinary(t, today, "--data", folder)
		testkit.Must(t, want.checkSidecar(s))

		// Each save looks at every day that is kept, and the folder keeps a century of them.
		needed := int(time.Since(want.Now)/day) + 60
		s.Run("settings", "--keep-days", fmt.Sprint(needed, "d"), "--discard")

		late := []aggregator.Marks{{Event: "review", At: want.Now.Add(-3 * day), IDs: []string{"500", "today"}}}
		mark(t, s, late)
		s.Run("forget", "7", "ann")
		s.Stop()
		want.mark(late...)
		want.forget("", "7", "ann")
		testkit.Must(t, want.checkSidecar(releasetest.ServeBinary(t, today, "--data", folder)))
	})
}
