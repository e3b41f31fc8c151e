package compact_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const oneDay = 24 * time.Hour

// month is an actor whose namespace keeps thirteen days, and whose clock is at noon on the 14th of last month.
// So it has one summary for each busy page, of the 1st to the 12th.
type month struct {
	*rig.Actor
	t *testing.T
}

// fourteenth is in the past, so that the slower of the two clocks is the actor's.
var fourteenth = time.Date(rig.Noon.Year(), rig.Noon.Month()-1, 14, 12, 0, 0, 0, time.UTC)

func newMonth(t *testing.T, server *redistest.Server) month {
	a := rig.NewActor(t, server)
	a.Store.Wanted.Keep[calendar.Day] = 13 * oneDay
	a.Clock.Advance(fourteenth.Sub(rig.Noon))
	return month{a, t}
}

func dayOf(day int) time.Time { return fourteenth.AddDate(0, 0, day-14) }

// regulars is enough users for a page to be busy. They are far apart, so that they take two bytes each.
func regulars(first int) (ids []string) {
	for i := range bitpage.BusyUsers {
		ids = append(ids, fmt.Sprint(first+3*i))
	}
	return ids
}

// fill gives an event the regulars on each of the twelve days.
func (m month) fill(event string) {
	var entries []buffer.Entry
	for day := 1; day <= 12; day++ {
		entries = append(entries, rig.Marks(event, dayOf(day), regulars(1000)...))
	}
	rig.Write(m.t, m.Store, entries...)
}

func (m month) backFill(event string, day int, ids ...string) {
	rig.Write(m.t, m.Store, rig.Marks(event, dayOf(day), ids...))
}

// summarize runs the background task as if its next period had come.
func (m month) summarize() {
	m.t.Helper()
	m.Server.Do("HDEL", m.Store.Keys.Meta(), "summary_lease")
	testkit.Must(m.t, m.Compactor.SummarizeInTurnAt(m.t.Context(), m.Store.Now()))
}

func (m month) summaryKey(event string) string {
	summary := store.Summary{Event: event, Page: rig.LowPage, Days: calendar.Days{First: calendar.DateOf(fourteenth)}}
	return m.Store.Keys.Packed(store.SummaryAt(rig.LowPage.Lane, summary.Name()))
}

// want checks that the event's summary holds the regulars and some more.
func (m month) want(event string, more ...string) {
	m.t.Helper()
	value, _ := m.Server.Do("GET", m.summaryKey(event)).Text()
	if value == "" {
		m.t.Fatalf("%s has no summary", event)
	}
	got := strings.Fields(strings.Trim(fmt.Sprint(testkit.Get(bitpage.DecodePacked(value))(m.t).Users.ToArray()), "[]"))
	testkit.Must(m.t, testkit.SameUsers(got, slices.Concat(regulars(1000), more)))
}

func (m month) wantNone(event string) {
	m.t.Helper()
	if exists, _ := m.Server.Do("EXISTS", m.summaryKey(event)).Bool(); exists {
		m.t.Fatalf("%s has a summary", event)
	}
}

func TestASummaryFollowsTheBackFillsOfItsDays(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		m := newMonth(t, server)
		m.fill("review")
		m.backFill("review", 13, "1") // yesterday is no part of it
		m.summarize()
		m.want("review")

		m.backFill("review", 2, append(regulars(1000), "2")...)
		m.summarize()
		m.want("review", "2")

		// This one changes a sheet, and only once it is folded.
		m.backFill("review", 3, "3")
		m.summarize()
		m.want("review", "2")
		m.Fold()
		m.summarize()
		m.want("review", "2", "3")
	})
}

func TestASummaryStandsForTheKeptAndClosedDaysAndGoesWithTheFirst(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.backFill("review", 1, append(regulars(1000), "1")...)
	onThe13th := rig.Marks("review", dayOf(13), append(regulars(1000), "13")...)
	onThe13th.Minute, onThe13th.Dated = calendar.MidnightOf(dayOf(13)), true
	m.Clock.Advance(-time.Hour) // while UTC-12 still has that date, so that the page is plain
	rig.Write(t, m.Store, onThe13th)
	m.Clock.Advance(time.Hour)
	wantTTL := func(want time.Duration) {
		t.Helper()
		seconds, _ := m.Server.Do("TTL", m.summaryKey("review")).Int()
		if ttl := time.Duration(seconds) * time.Second; (ttl - want - calendar.Grace).Abs() > 5*time.Second {
			t.Errorf("the TTL is %v, want %v and the grace", ttl, want)
		}
	}
	m.summarize()
	m.want("review", "1")
	wantTTL(12 * time.Hour)

	m.Clock.Advance(oneDay)
	m.summarize()
	m.wantNone("review") // until the 13th is packed
	testkit.Must(t, m.Compactor.Pack(t.Context()))
	m.summarize()
	m.want("review", "13")
	wantTTL(12 * time.Hour)

	testkit.Must(t, m.Admin.SetKeep(t.Context(), calendar.Keep{calendar.Day: 12 * oneDay}, true))
	m.summarize()
	wantTTL(12 * time.Hour)
	testkit.Must(t, m.Admin.SetKeep(t.Context(), calendar.Keep{calendar.Day: 14 * oneDay}, false))
	m.summarize()
	wantTTL(12 * time.Hour) // that of the 1st, which is kept again though it is empty

	m.Clock.Advance(9 * oneDay)
	m.summarize()
	m.wantNone("review")
	m.wantListed()
}

func (m month) wantListed(events ...string) {
	m.t.Helper()
	var listed []string
	for _, field := range m.Client.HKeys(m.t.Context(), m.Store.Keys.Summaries(rig.LowPage.Lane)).Val() {
		if !strings.HasPrefix(field, "checked_") {
			listed = append(listed, store.EventOfSummary(field))
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, events) {
		m.t.Errorf("the list has %q, want %q", listed, events)
	}
}

// calls returns how often Redis runs a command during some work, also inside scripts.
func (m month) calls(command string, work func()) int {
	m.Server.Do("CONFIG", "RESETSTAT")
	work()
	_, stats, _ := strings.Cut(m.Server.Do("INFO", "commandstats").String(), "cmdstat_"+command+":calls=")
	var count int
	_, _ = fmt.Sscanf(stats, "%d", &count) // it stays 0 for a command that was not run
	return count
}

func TestASummaryThatSavesLittleIsNeitherStoredNorMadeAgain(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	for day := 1; day <= 12; day++ {
		m.backFill("trial", day, regulars(3000*(day%3))...) // each user comes on four days
	}
	m.summarize()
	m.wantNone("trial")
	m.wantListed("trial")
	const receiptReads = 4
	if gets := m.calls("get", func() { testkit.Must(t, m.Compactor.Summarize(t.Context())) }); gets > receiptReads {
		t.Errorf("a check has read %d values", gets)
	}
}

func TestAPassChecksOnlyTheSummariesThatHaveNews(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.fill("login")
	m.summarize()

	recorder := redistest.Record(m.Client)
	testkit.Must(t, m.Compactor.SummarizeInTurnAt(t.Context(), fourteenth))
	if commands := recorder.Commands(); len(commands) != 2 {
		t.Errorf("a process whose turn it is not has sent %q, want scripts for the meta and the lease", commands)
	}
	recorder.Reset()
	m.summarize()
	if commands := recorder.Commands(); len(commands) != 3 {
		t.Errorf("an idle pass has sent %q, want scripts for the lease, the meta and the lane", commands)
	}

	m.backFill("review", 13, regulars(1000)...)
	if headers := m.calls("getrange", m.summarize); headers != 0 {
		t.Errorf("after marks of today, a pass has read %d headers", headers)
	}
	m.backFill("review", 5, append(regulars(1000), "5")...)
	m.Server.Do("DEL", m.summaryKey("login"))
	m.summarize()
	m.want("review", "5")
	m.wantNone("login") // until all are checked

	// Where the journal has been trimmed, any day may have changed.
	m.backFill("review", 6, append(regulars(1000), "6")...)
	m.Server.Do("DEL", m.Store.Keys.Journal(rig.LowPage.Lane))
	m.backFill("review", 13, "13")
	m.summarize()
	m.want("review", "5", "6")
	m.want("login")
}

func TestEventsThatShareTheirSheetsGetSummariesOfTheirOwn(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	var other string
	for i := 0; other == "" || bitpage.SlotOf(other) != bitpage.SlotOf("review"); i++ {
		other = fmt.Sprint("other", i)
	}
	m.fill("review")
	m.fill(other)
	m.backFill("review", 4, "1")
	m.Fold()
	m.summarize()
	m.backFill(other, 4, "2")
	m.Fold()
	m.summarize()
	m.want("review", "1")
	m.want(other, "2")
	if stale := m.calls("set", func() { testkit.Must(t, m.Compactor.Summarize(t.Context())) }); stale != 0 {
		t.Errorf("%d summaries were stale after a change of their sheet", stale)
	}
}

// beforeStoring calls do just before the next script that stores a summary.
func (m month) beforeStoring(do func()) {
	var once sync.Once
	redistest.Intercept(m.Client).Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "RCP1") && redistest.Touches(commands, ":summary:") {
			once.Do(do)
		}
		return send()
	})
}

func TestASummaryIsNotStoredIfADayHasChangedSinceItWasRead(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	m, other := newMonth(t, server), newMonth(t, server)
	m.fill("review")
	m.beforeStoring(func() { other.backFill("review", 5, append(regulars(1000), "5")...) })
	m.summarize()
	m.wantNone("review")
	m.summarize()
	m.want("review", "5")
}

func TestNoSummaryIsStoredDuringAnEraseOrADrop(t *testing.T) {
	t.Parallel()
	removals := map[string]func(m month){
		"an erase": func(m month) { m.CutAt("clear", m.Eraser("1000")) },
		"an erase from one event": func(m month) {
			m.CutAt("clear", func() error { return m.Admin.Erase(t.Context(), "review", nil, "1000") })
		},
		"a drop": func(m month) { m.CutAt("delete", func() error { return m.Admin.Drop(t.Context(), "review") }) },
	}
	for name, begin := range removals {
		t.Run(name, func(t *testing.T) {
			server := redistest.Real(t)
			m, other := newMonth(t, server), newMonth(t, server)
			m.fill("review")
			m.beforeStoring(func() { begin(other) }) // which has passed the summaries, and not changed a day yet
			m.summarize()
			m.wantNone("review")
			m.summarize()
			m.wantNone("review")
		})
	}
}

func TestAnEraseDeletesOnlyTheSummariesThatHaveTheUser(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		m := newMonth(t, server)
		m.fill("review")
		m.fill("login")
		m.backFill("review", 5, append(regulars(1000), "5", "6")...)
		m.backFill("login", 5, append(regulars(1000), "6")...)
		m.summarize()

		testkit.Must(t, m.Eraser("5")())
		m.wantNone("review")
		m.want("login", "6")
		m.summarize()
		m.want("review", "6")

		testkit.Must(t, m.Admin.Erase(t.Context(), "login", nil, "6"))
		m.want("review", "6")
		m.wantNone("login")
		testkit.Must(t, m.Admin.Drop(t.Context(), "review"))
		m.wantNone("review")
		m.wantListed()
	})
}

// hideList has some work pass over the summaries, as a process of release 9ae9297 does.
func (m month) hideList(work func()) {
	keys := []string{m.Store.Keys.Summaries(rig.LowPage.Lane), m.summaryKey("review")}
	for _, key := range keys {
		m.Server.Do("RENAME", key, "hidden:"+key)
	}
	work()
	for _, key := range keys {
		m.Server.Do("RENAME", "hidden:"+key, key)
	}
}

func TestAPassDuringAnEraseThatKnowsNoSummariesLooksAgainAfterwards(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.backFill("review", 5, append(regulars(1000), "5")...)
	m.summarize()
	m.hideList(func() { m.CutAt("clear", m.Eraser("5")) })
	m.summarize()
	m.want("review", "5") // as its days do
	m.hideList(func() { testkit.Must(t, m.Admin.FinishErasing(t.Context())) })
	m.summarize()
	m.want("review")
}

func TestAFailoverDuringAPassBringsNoErasedUserBack(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.summarize()
	m.hideList(func() { testkit.Must(t, m.Admin.Drop(t.Context(), "review")) })
	m.Before("noteChecked", m.LagReplica())
	m.summarize()
	m.want("review")
	m.summarize()
	m.wantNone("review")
}

func TestALostOrSpoiltListIsMadeAgain(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.backFill("review", 5, append(regulars(1000), "5")...)
	m.summarize()
	list := m.Store.Keys.Summaries(rig.LowPage.Lane)
	m.Server.Do("DEL", list)
	testkit.Must(t, m.Eraser("5")())
	m.Server.Do("SET", list, "something else")
	m.summarize()
	m.want("review")
	m.wantListed("review")
}

func TestSummariesWaitWhileRedisIsShortOfMemoryAndMayBeEvicted(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t, "--maxmemory-policy", "volatile-lru", "--maxmemory", "1gb")
	m := newMonth(t, server)
	m.fill("review")
	if !m.Store.NoTTL() {
		t.Fatal("days have TTLs")
	}
	server.Do("CONFIG", "SET", "maxmemory", server.UsedMemory()*5/4)
	short := newMonth(t, server)
	testkit.Must(t, short.Store.WatchServers(t.Context()))
	short.summarize()
	m.wantNone("review")

	server.Do("CONFIG", "SET", "maxmemory", "1gb")
	m.summarize()
	m.want("review")
	if ttl, _ := server.Do("TTL", m.summaryKey("review")).Int(); ttl <= 0 {
		t.Errorf("the summary's TTL is %d, want one so that it can make room", ttl)
	}
}

func TestAGapInTheJournalDoesNotHaveManySummariesCheckedAtEachPass(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.summarize()
	m.listMany(rig.LowPage.Lane)
	m.backFill("review", 6, append(regulars(1000), "6")...)
	m.Server.Do("DEL", m.Store.Keys.Journal(rig.LowPage.Lane))
	m.backFill("review", 13, "13")
	m.summarize()
	m.want("review")

	// An erase that knows no summaries does not wait.
	m.hideList(func() { testkit.Must(t, m.Eraser("13")()) })
	m.summarize()
	m.want("review", "6")
	m.wantListed("review")
}

func TestAQueryThatOutlivesTheFirstDayOfASummaryFails(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	query, _ := rig.BeginQuery(t, m.Reader, "review")
	span := calendar.Span{Start: dayOf(1).Truncate(oneDay).Unix(), End: fourteenth.Truncate(oneDay).Unix()}
	source := store.Source{Event: "review", Cover: rig.Week.Cover(span, fourteenth)}

	// The next summary matches what is left of the query's days.
	m.Clock.Advance(oneDay)
	m.Server.Do("DEL", m.Store.Keys.Packed(store.Ref{Event: "review", Bucket: source.Buckets[0]}.Location()))
	m.summarize()
	err := query.Read(t.Context(), read.Plan{
		Sources: []store.Source{source}, Pages: []bitpage.Page{rig.LowPage},
		Visit: func(bitpage.Page, int, bitpage.Parts) error { return nil },
	})
	if !redisrun.IsStale(err) {
		t.Errorf("the read has returned %v, want it to be stale", err)
	}
}

// The days of a lacking summary are queued ahead of another event's sheets, which are the same ones and are half read.
func TestSheetsAreCachedThoughALackingSummaryRepeatsThem(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	var others []string
	for i := 0; len(others) < 6; i++ {
		if other := fmt.Sprint("other", i); bitpage.SlotOf(other) == bitpage.SlotOf("review") {
			others = append(others, other)
		}
	}
	var days []store.Source
	for day := 1; day <= 12; day++ {
		m.backFill("review", day, "1")
		for _, other := range others {
			m.backFill(other, day, regulars(day)[:900]...)
		}
		days = append(days, rig.Source(others[0], calendar.Day, dayOf(day)))
	}
	m.Fold()
	m.fill("review")
	ask := func(sources ...store.Source) {
		query := testkit.Get(m.Reader.Begin(t.Context(), bitpage.AllLanes, "review", others[0]))(t)
		testkit.Must(t, query.Read(t.Context(), read.Plan{
			Sources: sources, Pages: []bitpage.Page{rig.LowPage},
			Visit: func(bitpage.Page, int, bitpage.Parts) error { return nil },
		}))
	}
	cal := rig.Week
	cal.Keep[calendar.Day] = 13 * oneDay
	cover := cal.Cover(calendar.Span{Start: dayOf(1).Truncate(oneDay).Unix(), End: fourteenth.Truncate(oneDay).Unix()}, fourteenth)
	ask(store.Source{Event: "review", Cover: cover}, store.Source{Event: others[0], Cover: cover})
	ask(days...)
	if values := m.calls("strlen", func() { ask(days...) }); values != 0 {
		t.Errorf("a repeated query has read %d values", values)
	}
}

// listMany lists so many summaries in a lane that a check of all is due only every 100 seconds.
func (m month) listMany(lane bitpage.Lane) {
	others := map[string]any{}
	for i := range 5000 {
		others[fmt.Sprint("202001:0:event", i)] = ""
	}
	testkit.Must(m.t, m.Client.HSet(m.t.Context(), m.Store.Keys.Summaries(lane), others).Err())
}

func TestAnEraseThatDeletesItsSummariesLeavesTheCheckToTheNamespacesPace(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.backFill("review", 5, append(regulars(1000), "5")...)
	m.backFill("login", 13, "ada")
	m.summarize()
	m.listMany(bitpage.NameLane("ada"))
	for _, id := range []string{"999", "5"} {
		testkit.Must(t, m.Eraser(id)())
		if headers := m.calls("getrange", m.summarize); headers != 0 {
			t.Errorf("after the erase of %s, a pass has read %d headers", id, headers)
		}
	}
	m.wantNone("review")
	m.Server.Do("HINCRBY", m.Store.Keys.Summaries(rig.LowPage.Lane), "checked_at", -200)
	m.summarize()
	m.want("review")
}

func TestAnEraseThatLeavesSummariesIsCheckedAtOnceAmongOthers(t *testing.T) {
	t.Parallel()
	erases := map[string]func(m month){
		"a whole one": func(m month) { m.hideList(func() { testkit.Must(m.t, m.Eraser("5")()) }) },
		"one that is taken over": func(m month) {
			m.CutAt("listSummaries", m.Eraser("5"))
			m.hideList(func() { testkit.Must(m.t, m.Admin.FinishErasing(m.t.Context())) })
		},
	}
	for name, erase := range erases {
		t.Run(name, func(t *testing.T) {
			m := newMonth(t, redistest.Real(t))
			m.fill("review")
			m.backFill("review", 5, append(regulars(1000), "5")...)
			m.summarize()
			m.listMany(rig.LowPage.Lane)
			testkit.Must(t, m.Eraser("998")())
			erase(m)
			testkit.Must(t, m.Eraser("999")())
			m.want("review", "5")
			m.summarize()
			m.want("review")
		})
	}
}

func TestAProcessWhoseDateIsNotRedissLeavesTheTurnToOthers(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	m, slow := newMonth(t, server), newMonth(t, server)
	m.fill("review")
	testkit.Must(t, m.Compactor.Summarize(t.Context()))
	slow.Clock.Advance(-13 * time.Hour)
	testkit.Must(t, slow.Compactor.SummarizeInTurnAt(t.Context(), fourteenth))
	testkit.Must(t, m.Compactor.SummarizeInTurn(t.Context())) // the server is a month ahead
	m.want("review")
	if m.Client.HExists(t.Context(), m.Store.Keys.Meta(), "summary_lease").Val() {
		t.Error("the lease has been taken")
	}
}

func TestAnEraseAndADropFindSummariesWhoseListIsLost(t *testing.T) {
	t.Parallel()
	m := newMonth(t, redistest.Real(t))
	m.fill("review")
	m.fill("login")
	m.backFill("login", 5, append(regulars(1000), "5")...)
	m.summarize()
	m.Server.Do("DEL", m.Store.Keys.Summaries(rig.LowPage.Lane))
	testkit.Must(t, m.Eraser("5")())
	m.wantNone("login")
	m.want("review")
	testkit.Must(t, m.Admin.Drop(t.Context(), "review"))
	m.wantNone("review")
}
