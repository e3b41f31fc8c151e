package store

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// SummaryLua is the helpers of the scripts that use summaries.
//
//go:embed lua/summary.lua
var SummaryLua string

// SummarySaving is how many times smaller than its days a summary has to be. That keeps all summaries together within
// 15% of what Redis holds. A summary is no smaller than its largest day, so it also needs more days than this.
const SummarySaving = 7

// Summary names the union of a busy event's users in one page over the closed days of a month, as far as packed keys and
// sheets hold them. Its value is that of a packed key.
//
// The lane's list of summaries has a hash of the headers of the keys that it was made from. It is used only by a script
// that finds the same hash, so nobody who changes a day has to know of it, and deleting it is always safe.
type Summary struct {
	Event string
	Page  bitpage.Page
	Days  calendar.Days
}

// Name is the summary's field in its lane's list, as in "202601:0:login". It stays the same as the days change.
func (s Summary) Name() string {
	return strconv.Itoa(s.Days.Month()) + ":" + strconv.Itoa(int(s.Page.Number)) + ":" + s.Event
}

// EventOfSummary returns the event in a summary's name.
func EventOfSummary(name string) string {
	_, rest, _ := strings.Cut(name, ":")
	_, event, _ := strings.Cut(rest, ":")
	return event
}

// Day returns the event's own keys, or its sheet, on one of the summary's dates. The bucket has no span.
func (s Summary) Day(date calendar.Date, sheet bool) Ref {
	return Ref{Event: s.Event, Page: s.Page, Bucket: calendar.Bucket{Tier: calendar.Day, Date: date}, Sheet: sheet}
}

// Load is what checking the summary adds to a script.
func (s Summary) Load() redisrun.Load {
	const keyBytes = 64 // apart from the event's name
	keys := 1 + 3*s.Days.Len()
	return redisrun.Load{Args: 2 + keys, Bytes: keys * (keyBytes + len(s.Event)), Commands: 4 + keys}
}

// AppendSummary appends to a call what takeSummary in lua/summary.lua takes.
func (s *Store) AppendSummary(call *redisrun.Call, summary Summary) {
	call.Args = append(call.Args, summary.Days.Len())
	call.Keys = s.Keys.appendSummaryKeys(call.Keys, summary)
}

// MayHaveSummary reports whether a page that has keys of its own on these days can have a summary of a month.
func (d DayRange) MayHaveSummary(month calendar.Days) bool {
	shared := calendar.Days{First: max(d.First, month.First), Last: min(d.Last, month.Last)}
	return shared.Len() > SummarySaving
}

// Summaries returns those that the inventory's events may have in a lane, of the given months.
func (v *Inventory) Summaries(lane bitpage.Lane, months []calendar.Days) (summaries []Summary) {
	for page, entries := range v.ownKeys {
		if page.Lane != lane {
			continue
		}
		for _, entry := range entries {
			for _, month := range months {
				if entry.days.MayHaveSummary(month) {
					summaries = append(summaries, Summary{Event: entry.event, Page: page, Days: month})
				}
			}
		}
	}
	return summaries
}

// IsShortOfMemory reports whether a server was over three quarters full when it was last asked. It does no I/O.
func (s *Store) IsShortOfMemory() bool {
	s.servers.mu.Lock()
	defer s.servers.mu.Unlock()
	return s.servers.said.Room < s.servers.said.SmallestMemory/4
}

// CallsForSummaries appends the keys of some of a lane's summaries, by name, to as few new calls as can take them.
func (s *Store) CallsForSummaries(lane bitpage.Lane, names []string, newCall func() redisrun.Call) (calls []redisrun.Call) {
	load := func(name string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: 64 + len(name), Commands: 3} }
	for some := range redisrun.Split(names, load) {
		call := newCall()
		for _, name := range some {
			call.Keys = append(call.Keys, s.Keys.Packed(SummaryAt(lane, name)))
		}
		calls = append(calls, call)
	}
	return calls
}
