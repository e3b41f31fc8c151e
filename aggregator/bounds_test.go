package aggregator_test

// These tests hold the bounds that the manual states for the commands
// and bytes of queries and of idling. None of them depends on time.

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// redisCost is what some work took from Redis.
type redisCost struct {
	roundTrips, commands int // that the client sent
	allCommands          int // with those inside scripts
	bytesRead            int
}

// costMeter measures one client under fake time, so that no background work falls into a query.
type costMeter struct {
	t        *testing.T
	client   *redis.Client // the one that is measured
	other    *redis.Client // for other processes, which must not run meanwhile
	recorder *redistest.Recorder
}

func withCostMeter(t *testing.T, test func(t *testing.T, m costMeter)) {
	withCostMeterOn(t, redistest.Real(t), test)
}

func withCostMeterOn(t *testing.T, server *redistest.Server, test func(t *testing.T, m costMeter)) {
	m := costMeter{client: server.Client(), other: server.Client()}
	m.recorder = redistest.RecordAll(m.client)
	redistest.UnderFakeTime(t, m.client, m.other).Run(func(t *testing.T) {
		m.t = t
		test(t, m)
	})
}

// start returns a process on the measured client that has finished starting.
func (m costMeter) start(options ...aggregator.Option) *rig.Process {
	p := rig.Start(m.t, m.client, options...)
	testkit.Get(p.Settings(m.t.Context()))(m.t)
	synctest.Wait()
	return p
}

// deliverElsewhere has a process on the other client deliver marks and end.
func (m costMeter) deliverElsewhere(marks ...aggregator.Marks) {
	p := rig.Start(m.t, m.other)
	testkit.Must(m.t, p.MarkBatchSync(m.t.Context(), marks...))
	testkit.Must(m.t, p.Close(m.t.Context()))
}

// costOf includes one reply to INFO, of about 2 kB, in the bytes.
func (m costMeter) costOf(work func()) redisCost {
	totals := func() (commands, bytes int) {
		info := m.other.InfoMap(m.t.Context(), "stats")
		commands = testkit.Get(strconv.Atoi(info.Item("Stats", "total_commands_processed")))(m.t)
		bytes = testkit.Get(strconv.Atoi(info.Item("Stats", "total_net_output_bytes")))(m.t)
		return commands, bytes
	}
	m.recorder.Reset()
	commandsBefore, bytesBefore := totals()
	work()
	commands, bytes := totals()
	return redisCost{m.recorder.RoundTrips(), len(m.recorder.Commands()), commands - commandsBefore - 1, bytes - bytesBefore}
}

func TestQueriesOverALongHistoryReadLittleOfIt(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	withCostMeter(t, func(t *testing.T, m costMeter) {
		const days, perDay, onlyOnTheFirstDay = 120, 8000, "7"
		ctx := t.Context()
		all := aggregator.Period("all")
		for ago := range days {
			marks := aggregator.Marks{At: time.Now().AddDate(0, 0, -ago), IDs: testkit.Spaced(100+ago%16, 16, perDay)}
			if ago == days-1 {
				marks.IDs = append(marks.IDs, onlyOnTheFirstDay)
			}
			m.deliverElsewhere(marks)
		}
		testkit.Must(t, rig.Compactor(m.other, time.Now).Fold(ctx, bitpage.AllLanes))

		// askAgain is the cost of a second answer, after another process has flushed 200 new users.
		newUsers := 200_000
		askAgain := func(ask func(*rig.Process)) (first, second redisCost) {
			p := m.start()
			first = m.costOf(func() { ask(p) })
			m.deliverElsewhere(aggregator.Marks{IDs: testkit.Numbers(newUsers, 200)})
			newUsers += 200
			return first, m.costOf(func() { ask(p) })
		}
		whole, again := askAgain(func(p *rig.Process) { testkit.Get(p.Count(ctx, all))(t) })
		if whole.bytesRead < days*perDay || again.bytesRead > 30_000 || again.roundTrips > 1 {
			t.Errorf("a count took %+v, and then %+v; want all the days, and then 30 kB in one round trip", whole, again)
		}
		_, again = askAgain(func(p *rig.Process) {
			testkit.Get(p.Retention(ctx, all, aggregator.RetentionOptions{OnlyNew: true}))(t)
		})
		if again.bytesRead > whole.bytesRead/10 {
			t.Errorf("a second table of new users took %+v, of a history of %d bytes", again, whole.bytesRead)
		}
		lastSeen, _ := askAgain(func(p *rig.Process) { testkit.Get(p.LastSeen(ctx, all, []string{onlyOnTheFirstDay}))(t) })
		if lastSeen.bytesRead > whole.bytesRead/50 {
			t.Errorf("last seen of a lapsed user took %+v, of a history of %d bytes", lastSeen, whole.bytesRead)
		}
		calendar, _ := askAgain(func(p *rig.Process) { testkit.Get(p.Activity(ctx, all, aggregator.Day, "100"))(t) })
		if calendar.bytesRead > whole.bytesRead/50 || calendar.roundTrips > 3 {
			t.Errorf("a user's calendar took %+v, of a history of %d bytes; want 3 round trips", calendar, whole.bytesRead)
		}
	})
}

func TestCountingThousandsOfEventsTakesFewRoundTrips(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	withCostMeter(t, func(t *testing.T, m costMeter) {
		const events = 3000
		var marks []aggregator.Marks
		for i := range events {
			marks = append(marks, aggregator.Marks{Event: "course:" + strconv.Itoa(i), IDs: testkit.Spaced(i, 500_000, 20)})
		}
		m.deliverElsewhere(marks...)
		testkit.Must(t, rig.Compactor(m.other, time.Now).Fold(t.Context(), bitpage.AllLanes))

		p := m.start()
		count := func() {
			counts := testkit.Get(p.CountEach(t.Context(), aggregator.Last(5*time.Minute), "course:*"))(t)
			if len(counts.Users) != events {
				t.Errorf("%d events were counted, want %d", len(counts.Users), events)
			}
		}
		cold := m.costOf(count)
		m.deliverElsewhere(aggregator.Marks{Event: "course:7", IDs: []string{"1"}})
		warm := m.costOf(count)
		if cold.roundTrips > 10 || warm.roundTrips > 1 {
			t.Errorf("the counts took %+v cold and %+v warm, want 10 round trips and 1", cold, warm)
		}
	})
}

// The bounds are a quarter above the figures in docs/operations.md, which the test logs.
func TestAnIdleProcessSendsFewCommands(t *testing.T) {
	redistest.Slow(t)
	oneLane := []string{"1"}
	allLanes := append(testkit.Spaced(0, 1_000_000, 16), testkit.UUIDs(0, 200)...)
	for name, c := range map[string]struct {
		ids       []string
		hasMarked bool
		sent, all float64 // commands a second
	}{
		"one lane, has marked":  {oneLane, true, 2.8, 19},
		"one lane, has not":     {oneLane, false, 0.5, 3.1},
		"all lanes, has marked": {allLanes, true, 12, 72},
		"all lanes, has not":    {allLanes, false, 1.6, 7.8},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withCostMeter(t, func(_ *testing.T, m costMeter) {
				p := m.start(aggregator.WithFlushInterval(time.Second))
				if c.hasMarked {
					p.Deliver(aggregator.DefaultEvent, c.ids...)
				} else {
					m.deliverElsewhere(aggregator.Marks{IDs: c.ids})
				}
				m.wantIdleRates(c.sent, c.all)
			})
		})
	}
}

// wantIdleRates bounds the commands a second, without and with those inside scripts, to a quarter above some figures.
func (m costMeter) wantIdleRates(wantSent, wantAll float64) {
	m.t.Helper()
	// What a process does only once, such as packing its first minute, is not idling.
	time.Sleep(2 * time.Minute)
	const seconds = 120
	cost := m.costOf(func() { time.Sleep(seconds * time.Second) })
	sent, all := float64(cost.commands)/seconds, float64(cost.allCommands)/seconds
	m.t.Logf("%.1f commands a second; %.1f with those inside scripts", sent, all)
	if sent > 1.25*wantSent || all > 1.25*wantAll {
		m.t.Errorf("want about %v and %v", wantSent, wantAll)
	}
}

func TestConnectionsThatStaySendFewCommandsHoweverManyTheyAre(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, users := range []int{1, 10_000} {
		t.Run(strconv.Itoa(users), func(t *testing.T) {
			withCostMeter(t, func(t *testing.T, m costMeter) {
				p := m.start(aggregator.WithFlushInterval(time.Second))
				for id := range users {
					p.Connect(int64(id))
				}
				m.wantIdleRates(3.3, 25)

				other := rig.Start(t, m.other)
				for _, window := range []aggregator.Window{aggregator.Connected(), aggregator.Last(time.Minute)} {
					if count := testkit.Get(other.Count(t.Context(), window))(t); count.Users != users {
						t.Errorf("another process counts %d users in %v, want %d", count.Users, window, users)
					}
				}
			})
		})
	}
}
