package compact_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const oneDay = 24 * time.Hour

// month is an actor whose namespace keeps twelve days, and whose clock is at noon on the 13th of last month.
// So it has one summary for each busy page, of the 1st to the 12th.
type month struct {
	*rig.Actor
	t *testing.T
}

// thirteenth is in the past, so that the slower of the two clocks is the actor's.
var thirteenth = time.Date(rig.Noon.Year(), rig.Noon.Month()-1, 13, 12, 0, 0, 0, time.UTC)

func newMonth(t *testing.T, server *redistest.Server) month {
	a := rig.NewActor(t, server)
	a.Store.Wanted.Keep[calendar.Day] = 12 * oneDay
	a.Clock.Advance(thirteenth.Sub(rig.Noon))
	return month{a, t}
}

func dayOf(day int) time.Time { return thirteenth.AddDate(0, 0, day-13) }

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

func (m month) summarize() {
	m.t.Helper()
	testkit.Must(m.t, m.Compactor.Summarize(m.t.Context()))
}

func (m month) summaryKey(event string) string {
	summary := store.Summary{Event: event, Page: rig.LowPage, Days: calendar.Days{First: calendar.DateOf(thirteenth)}}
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
		m.backFill("review", 13, "1") // today is no part of it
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
