package aggregator_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// sizingCase is traffic whose memory the rule in docs/performance.md should predict.
type sizingCase struct {
	days, perDay       int // of marks before today, over all events
	minutes, perMinute int
	events             int // each user belongs to one
	users              int
	idRange            int // of integer IDs; with 0 they are UUIDs
}

func TestTheSizingRuleIsWithinAQuarter(t *testing.T) {
	redistest.Slow(t)
	for name, c := range map[string]sizingCase{
		"a busy event":           {minutes: 20, perMinute: 2000, events: 1, users: 2_000_000, idRange: 2_000_000},
		"ten times as busy":      {minutes: 4, perMinute: 20_000, events: 1, users: 2_000_000, idRange: 2_000_000},
		"only just busy":         {minutes: 12, perMinute: 600, events: 1, users: 2_000_000, idRange: 2_000_000},
		"not yet busy":           {minutes: 3, perMinute: 600, events: 1, users: 2_000_000, idRange: 2_000_000},
		"days with summaries":    {days: 40, perDay: 1800, events: 1, users: 2000, idRange: 900_000},
		"UUIDs":                  {minutes: 20, perMinute: 1000, events: 1, users: 30_000},
		"small events":           {minutes: 15, perMinute: 1000, events: 1000, users: 3_000_000, idRange: 3_000_000},
		"days of small events":   {days: 10, perDay: 3000, events: 500, users: 100_000, idRange: 3_000_000},
		"tenants of UUIDs":       {minutes: 30, perMinute: 500, events: 200, users: 2000},
		"days of tenants' UUIDs": {days: 12, perDay: 3000, events: 100, users: 5000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// It ends in the middle of a minute, when the one before has closed.
			n := rig.New(t, redistest.Real(t), rig.Config{Now: rig.Noon.Add(45 * time.Second)})
			c.mark(t, n)
			var measured float64
			for _, key := range n.Keys("*") {
				if !strings.HasSuffix(key, ":journal") { // which does not grow with the history
					measured += float64(n.Client.MemoryUsage(t.Context(), key, 0).Val())
				}
			}
			predicted := c.predict(n.Model, n.Clock.Now())
			t.Logf("measured %.0f bytes, predicted %.0f", measured, predicted)
			if measured > 1.25*predicted || predicted > 1.25*measured {
				t.Error("the rule is off by more than a quarter")
			}
		})
	}
}

func (c sizingCase) mark(t *testing.T, n *rig.Namespace) {
	random := rand.New(rand.NewPCG(1, 1))
	deliver := func(p *rig.Process, marks int, ago time.Duration) {
		byEvent := map[string][]string{}
		for range marks {
			user := random.IntN(c.users)
			id := testkit.UUIDs(user, 1)[0]
			if c.idRange > 0 {
				id = strconv.Itoa(user * (c.idRange / c.users))
			}
			event := "tenant:" + strconv.Itoa(user%c.events)
			byEvent[event] = append(byEvent[event], id)
		}
		for event, ids := range byEvent {
			n.Mark(p, event, ago, ids...)
		}
		testkit.Must(t, p.Flush(t.Context()))
	}
	p := n.Start()
	for ago := c.days; ago > 0; ago-- {
		deliver(p, c.perDay, time.Duration(ago)*24*time.Hour)
	}
	for range c.minutes {
		n.Advance(time.Minute)
		deliver(p, c.perMinute, 0)
		if c.events == 1 {
			// A process learns within seconds which pages a fold has found busy, and a new one at once.
			n.Fold()
			testkit.Must(t, p.Close(t.Context()))
			p = n.Start()
		}
	}
	n.Fold()
	compactor := n.CompactorOn(n.Client)
	testkit.Must(t, compactor.Pack(t.Context()))
	testkit.Must(t, compactor.Summarize(t.Context()))
}

// filled is how many of some places are taken if things fall into them at random.
func filled(things, places float64) float64 { return places * (1 - math.Exp(-things/places)) }

// predict is the sizing rule, in bytes.
func (c sizingCase) predict(model *testkit.Model, now time.Time) float64 {
	const day = 24 * time.Hour
	events := float64(c.events)
	total := 130 * events
	idRange := float64(c.idRange)
	pages := math.Ceil(idRange / 1e6)
	if c.idRange == 0 {
		idRange = float64(len(model.Everybody("*")))
		pages = 8
		total += 105 * idRange
	}
	// usersIn returns the users of an average event in each bucket that is kept.
	usersIn := func(bucketOf func(time.Time) time.Time, kept time.Duration) map[time.Time]float64 {
		seen := map[testkit.Mark]bool{}
		users := map[time.Time]float64{}
		for _, mark := range model.Marks("*", now.Add(-kept), testkit.Forever) {
			if mark.Minute = bucketOf(mark.Minute); !seen[mark] {
				seen[mark] = true
				users[mark.Minute] += 1 / events
			}
		}
		return users
	}
	by := func(length time.Duration) func(time.Time) time.Time {
		return func(at time.Time) time.Time { return at.Truncate(length) }
	}
	days := usersIn(by(day), 400*day)
	isBusyOn := func(at time.Time) bool { return days[at.Truncate(day)] >= 1000*pages }
	closedBucket := func(users float64) float64 { return events * (min(2*users, idRange/8) + 200*pages) }

	for length, kept := range map[time.Duration]time.Duration{time.Minute: 2 * time.Hour, time.Hour: 8 * day, day: 400 * day} {
		for start, users := range usersIn(by(length), kept) {
			switch {
			case !isBusyOn(start):
				entries := events * filled(users, pages)
				total += 3*users*events + 6*entries + 100*filled(entries, 64*pages)
			case start.Add(length).After(now):
				total += events * idRange / 8
			default:
				total += closedBucket(users)
			}
		}
	}
	monthOf := func(at time.Time) time.Time { return at.Truncate(day).AddDate(0, 0, 1-at.Day()) }
	for _, users := range usersIn(monthOf, 400*day) {
		if c.days > 0 && isBusyOn(now.Add(-day)) {
			total += closedBucket(users)
		}
	}
	return 1.15 * total // for the allocator
}
