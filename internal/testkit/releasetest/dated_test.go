package releasetest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestTheReleaseReadsErasesAndBacksUpMarksForADate(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := serverSite(t, redistest.Real(t))
	// In UTC-12, the date of UTC+14 has never begun.
	release := releasetest.Serve(t, append(s.flags, "--zone", "Etc/GMT+12", "--keep-days", "60d")...)
	past, ahead := time.Now().UTC().Add(-2*day), time.Now().UTC().Add(14*time.Hour)
	wantListed := func(want []string, window ...string) {
		t.Helper()
		listed := release.Run(append([]string{"list", "--event", "studied"}, window...)...)
		testkit.Must(t, testkit.SameUsers(strings.Fields(listed), want))
	}
	release.Run("mark", "1", "--event", "studied", "--sync")
	wantListed([]string{"1"}, "--period", "all") // so that its cache is warm

	users := append(rig.Crowd(10), "5000000", "5000001", "ann", "bob")
	p := open(t, s.Connect())
	for _, date := range []time.Time{past, ahead} {
		testkit.Must(t, p.MarkBatchSync(t.Context(), aggregator.Marks{Event: "studied", On: date, IDs: users}))
	}
	wantListed(users, "--period", past.Format(time.DateOnly))
	wantListed([]string{"1"}, "--last", "1h")

	// The erase has the release fold the journals, too.
	erased := []string{"10", "5000000", "ann"}
	release.Run(append([]string{"forget"}, erased...)...)
	file := filepath.Join(t.TempDir(), "backup")
	release.Run("backup", file)
	if finer := redistest.Keys(t, s.Connect(), "*:[mh]20*:5:*"); len(finer) > 0 {
		t.Errorf("the release's fold has written %v", finer)
	}

	later := rig.WithClock(config.NewManualClock(time.Now().Add(3 * day)))
	restored := open(t, s.Connect(), later, aggregator.WithPrefix("restored"))
	backup := testkit.Get(os.Open(file))(t)
	defer backup.Close()
	testkit.Get(restored.Restore(t.Context(), backup))(t)
	for _, reader := range []*rig.Process{open(t, s.Connect(), later), restored} {
		for _, date := range []time.Time{past, ahead} {
			rig.WantUsers(t, reader.In("studied"), aggregator.Period(date.Format(time.DateOnly)), testkit.Without(users, erased)...)
		}
	}
	if strings.Contains(release.Logged(), `"error"`) {
		t.Errorf("the release has logged:\n%s", release.Logged())
	}
}
