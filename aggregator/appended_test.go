package aggregator_test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// steadyTraffic is marks at an even rate, late in a day.
type steadyTraffic struct {
	events, usersEach int // one event has the whole range
	idRange           int
	uuids             bool
	perSecond         int
	seconds           int
}

// id returns an event's nth user. Those of one event are spread over the range.
func (s steadyTraffic) id(event, n int) string {
	user := (n*(s.idRange/s.usersEach) + event*7919) % s.idRange
	if s.uuids {
		return testkit.UUIDs(user, 1)[0]
	}
	return strconv.Itoa(user)
}

func tenantNumbered(event int) string { return "tenant:" + strconv.Itoa(event) }

// fillDay marks nine tenths of the users, so that the day's sheets are large and still grow.
// One event of integers gets only enough of them to make its pages busy.
func (s steadyTraffic) fillDay(t *testing.T, p *rig.Process, at time.Time) {
	users, stride := s.usersEach*9/10, 1
	if s.events == 1 && !s.uuids {
		users, stride = s.usersEach, min(500, s.usersEach/2000)
	}
	for event := range s.events {
		var ids []string
		for n := 0; n < users; n += stride {
			ids = append(ids, s.id(event, n))
		}
		testkit.Must(t, p.MarkBatch(aggregator.Marks{Event: tenantNumbered(event), At: at, IDs: ids}))
		if event%100 == 0 {
			testkit.Must(t, p.Flush(ctx))
		}
	}
	testkit.Must(t, p.Flush(ctx))
}

// bytesPerMark runs the traffic with the background work, and returns what Redis has appended for it.
func (s steadyTraffic) bytesPerMark(t *testing.T) int {
	server := redistest.Real(t, "--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-percentage", "0")
	appended := func() int { return testkit.Get(strconv.Atoi(server.Info("aof_current_size")))(t) }
	ns := rig.New(t, server, rig.Config{})
	p := ns.Start()
	s.fillDay(t, p, ns.Now().Add(-3*time.Hour))
	ns.Fold()
	compactor := ns.CompactorOn(ns.Client)
	random := rand.New(rand.NewPCG(1, 2))
	second := func(n int) {
		for range s.perSecond {
			event := random.IntN(s.events)
			testkit.Must(t, p.In(tenantNumbered(event)).MarkString(s.id(event, random.IntN(s.usersEach))))
		}
		testkit.Must(t, p.Flush(ctx))
		ns.Advance(time.Second)
		if n%5 == 0 {
			testkit.Must(t, compactor.FoldAll(ctx))
		}
		if n%60 == 30 {
			testkit.Must(t, compactor.Pack(ctx))
		}
	}
	const warmUp = 10 // seconds, in which the pages are registered
	for n := range warmUp {
		second(n)
	}
	before := appended()
	for n := range s.seconds {
		second(warmUp + n)
	}
	return (appended() - before) / (s.perSecond * s.seconds)
}

// The small events are a tenth of those in docs/performance.md, at a tenth of the rate.
func TestRedisAppendsFewBytesForAMark(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		traffic steadyTraffic
		most    int
	}{
		"events of 200":            {steadyTraffic{events: 500, usersEach: 200, idRange: 900_000, perSecond: 100, seconds: 100}, 200},
		"events of 200 UUIDs":      {steadyTraffic{events: 500, usersEach: 200, idRange: 5000, uuids: true, perSecond: 100, seconds: 100}, 200},
		"events of 2,000":          {steadyTraffic{events: 500, usersEach: 2000, idRange: 2_900_000, perSecond: 100, seconds: 240}, 500},
		"a busy event in 3 pages":  {steadyTraffic{events: 1, usersEach: 2_900_000, idRange: 2_900_000, perSecond: 1000, seconds: 60}, 150},
		"a busy event in 60 pages": {steadyTraffic{events: 1, usersEach: 59_000_000, idRange: 59_000_000, perSecond: 1000, seconds: 60}, 150},
		"a busy event of UUIDs":    {steadyTraffic{events: 1, usersEach: 50_000, idRange: 50_000, uuids: true, perSecond: 1000, seconds: 20}, 150},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := c.traffic.bytesPerMark(t)
			t.Logf("%d bytes", got)
			if got > c.most {
				t.Errorf("want at most %d", c.most)
			}
		})
	}
}
