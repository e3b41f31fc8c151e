package aggregator_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var shortKeep = aggregator.Keep{Minutes: 20 * time.Minute, Hours: 6 * time.Hour, Days: 4 * day}

// forBackups returns a namespace whose hours and days are not those of UTC.
func forBackups(t testing.TB, on redistest.Redis) *rig.Namespace {
	t.Helper()
	// Near Redis's date, so that an erase or a backup has few days to look through.
	now := rig.Noon.Add(7 * time.Minute)
	return rig.New(t, on, rig.Config{Now: now, Zone: testkit.Get(time.LoadLocation("Asia/Kathmandu"))(t), Keep: shortKeep})
}

var archivedEvents = []string{aggregator.DefaultEvent, "tenant:1", "tenant:2"}

// fillForBackup leaves marks in packed and plain pages, in sheets, in the journal and in the buffer.
func fillForBackup(t testing.TB, ns *rig.Namespace, agg *rig.Process, seed uint64) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 14))
	some := func() {
		for range 12 {
			ago := time.Duration(random.Int64N(int64([]time.Duration{15 * time.Minute, 5 * time.Hour, 3 * day}[random.IntN(3)])))
			ns.Mark(agg, archivedEvents[random.IntN(3)], ago, strconv.Itoa(random.IntN(3)*134_217_700+random.IntN(20)), fmt.Sprint("user-é", random.IntN(12)))
		}
	}
	some()
	ns.Mark(agg, "tenant:1", 2*day, testkit.Spaced(5, 7, 1100)...)
	ns.Mark(agg, "tenant:2", 0, testkit.Spaced(3, 2, 1100)...)
	testkit.Must(t, agg.Flush(ctx))
	ns.Fold()
	some()
	testkit.Must(t, agg.Flush(ctx))
	some()
}

func backupOf(t testing.TB, agg *rig.Process) []byte {
	t.Helper()
	var file bytes.Buffer
	testkit.Must(t, agg.Backup(ctx, &file))
	return file.Bytes()
}

// pipeOf can be read only once.
func pipeOf(file []byte) io.Reader { return io.MultiReader(bytes.NewReader(file)) }

func restore(t testing.TB, agg *rig.Process, file []byte) aggregator.Restored {
	t.Helper()
	return testkit.Get(agg.Restore(ctx, pipeOf(file)))(t)
}

// writerFunc lets a test act while a backup runs.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(bytes []byte) (int, error) { return f(bytes) }
