package aggregator_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

// archive is a plain map of marks, and the settings of the namespaces that should hold them.
type archive struct {
	clock *config.ManualClock
	zone  *time.Location
	marks map[archived]bool
}

type archived struct {
	event, id string
	minute    int64
}

var shortKeep = aggregator.Keep{Minutes: 20 * time.Minute, Hours: 6 * time.Hour, Days: 4 * day}

func newArchive(t testing.TB) *archive {
	t.Helper()
	// Near Redis's date, so that a sweep or a backup has few days to look through.
	noon := time.Now().UTC().Truncate(day).Add(12*time.Hour + 7*time.Minute)
	return &archive{config.NewManualClock(noon), got(time.LoadLocation("Asia/Kathmandu"))(t), map[archived]bool{}}
}

func (a *archive) open(t testing.TB, rdb redis.UniversalClient, opts ...aggregator.Option) *aggregator.Aggregator {
	t.Helper()
	clock := func(c *config.Config) { c.Clock = a.clock }
	return start(t, rdb, append([]aggregator.Option{clock, aggregator.WithZone(a.zone), aggregator.WithKeep(shortKeep)}, opts...)...)
}

func (a *archive) mark(t testing.TB, agg *aggregator.Aggregator, event string, ago time.Duration, ids ...string) {
	t.Helper()
	when := a.clock.Now().Add(-ago)
	must(t, agg.MarkBatch(aggregator.Marks{Event: event, At: when, IDs: ids}))
	for _, id := range ids {
		a.marks[archived{event, id, when.Truncate(time.Minute).Unix()}] = true
	}
}

// remove takes out a user's marks of an event. "" stands for all of either.
func (a *archive) remove(event, id string) {
	for m := range a.marks {
		if (event == "" || m.event == event) && (id == "" || m.id == id) {
			delete(a.marks, m)
		}
	}
}

var archivedEvents = []string{aggregator.DefaultEvent, "tenant:1", "tenant:2"}

// fill leaves marks in packed and plain pages, in sheets, in the journal and in the buffer.
func (a *archive) fill(t testing.TB, agg *aggregator.Aggregator, rdb redis.UniversalClient, seed uint64) {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 14))
	some := func() {
		for range 12 {
			ago := time.Duration(random.Int64N(int64([]time.Duration{15 * time.Minute, 5 * time.Hour, 3 * day}[random.IntN(3)])))
			a.mark(t, agg, archivedEvents[random.IntN(3)], ago, strconv.Itoa(random.IntN(3)*134_217_700+random.IntN(20)), fmt.Sprint("user-é", random.IntN(12)))
		}
	}
	some()
	a.mark(t, agg, "tenant:1", 2*day, spaced(5, 7, 1100)...)
	a.mark(t, agg, "tenant:2", 0, spaced(3, 2, 1100)...)
	must(t, agg.Flush(ctx))
	foldNow(t, rdb, a.clock.Now)
	some()
	must(t, agg.Flush(ctx))
	some()
}

// want checks the count of every minute, hour and day that is kept, and the users of those that have any.
func (a *archive) want(t testing.TB, agg *aggregator.Aggregator) {
	t.Helper()
	spans := map[aggregator.Step]time.Duration{aggregator.Minute: 18 * time.Minute, aggregator.Hour: 5 * time.Hour, aggregator.Day: 3 * day}
	for _, name := range archivedEvents {
		event := got(agg.Event(name))(t)
		for step, span := range spans {
			series := got(event.Series(ctx, aggregator.Last(span), step))(t)
			if len(series.Points) < 3 || slices.ContainsFunc(series.Warnings, func(w aggregator.Warning) bool { return w.Code != "unknown_event" }) {
				t.Fatalf("%s by %s: %d points, warnings %v", name, step, len(series.Points), series.Warnings)
			}
			for _, point := range series.Points {
				users := map[string]bool{}
				for m := range a.marks {
					if m.event == name && point.From.Unix() <= m.minute && m.minute < point.To.Unix() {
						users[m.id] = true
					}
				}
				if point.Users != len(users) {
					t.Fatalf("%s has %d users in the %s from %s, want %d", name, point.Users, step, point.From, len(users))
				} else if len(users) > 0 {
					wantUsers(t, event, aggregator.Between(point.From, point.To), keysOf(users)...)
				}
			}
		}
	}
}

func backupOf(t testing.TB, agg *aggregator.Aggregator) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, agg.Backup(ctx, &file))
	return file.Bytes()
}

// pipeOf can be read only once.
func pipeOf(file []byte) io.Reader { return io.MultiReader(bytes.NewReader(file)) }

func restore(t testing.TB, agg *aggregator.Aggregator, file []byte) aggregator.Restored {
	t.Helper()
	return got(agg.Restore(ctx, pipeOf(file)))(t)
}

// writerFunc lets a test act while a backup runs.
type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(bytes []byte) (int, error) { return f(bytes) }

func warningCodes(t testing.TB, q querier, window aggregator.Window) (codes []string) {
	t.Helper()
	for _, warning := range got(q.Count(ctx, window))(t).Warnings {
		codes = append(codes, warning.Code)
	}
	return codes
}
