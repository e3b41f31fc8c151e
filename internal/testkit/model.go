package testkit

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Model is a plain map of who was active in which event and minute, or on which date. Tests tell
// it what they tell rollcall, and compare the answers. It knows nothing of
// buckets, pages or retention, so it cannot share a mistake with the product.
//
// The zero Model is empty. It is safe for concurrent use.
type Model struct {
	mu sync.Mutex
	// users is keyed by the event, the time and the ID.
	users map[string]map[markTime]map[string]bool
}

// markTime has a [Mark]'s Minute and DayEnd, in UTC.
type markTime struct{ minute, dayEnd time.Time }

// Mark is one user's activity in one event and minute.
type Mark struct {
	Event, ID string
	Minute    time.Time
	// DayEnd is set for a mark for a date. Minute is then the start of that day.
	DayEnd time.Time
}

// Forever is later than any mark, as the zero time is earlier.
var Forever = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// Selects reports whether a selector, which is an event's name or a prefix and "*", stands for an event.
func Selects(selector, event string) bool {
	prefix, isPattern := strings.CutSuffix(selector, "*")
	return event == selector || (isPattern && strings.HasPrefix(event, prefix))
}

// Add notes that users were active at a time. Without any, it only makes the event known.
func (m *Model) Add(event string, at time.Time, ids ...string) {
	m.add(event, markTime{minute: at.Truncate(time.Minute).UTC()}, ids...)
}

// AddOn is Add for the date that a time shows, in a namespace of the given zone.
// Such marks count only where the whole of that day is asked about.
func (m *Model) AddOn(event string, date time.Time, zone *time.Location, ids ...string) {
	year, month, day := date.Date()
	start := time.Date(year, month, day, 0, 0, 0, 0, zone)
	m.add(event, markTime{minute: start.UTC(), dayEnd: start.AddDate(0, 0, 1).UTC()}, ids...)
}

// Put adds a mark that another model has returned.
func (m *Model) Put(mark Mark) { m.add(mark.Event, markTime{mark.Minute, mark.DayEnd}, mark.ID) }

func (m *Model) add(event string, at markTime, ids ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.users == nil {
		m.users = map[string]map[markTime]map[string]bool{}
	}
	if m.users[event] == nil {
		m.users[event] = map[markTime]map[string]bool{}
	}
	if m.users[event][at] == nil {
		m.users[event][at] = map[string]bool{}
	}
	for _, id := range ids {
		m.users[event][at][id] = true
	}
}

// Erase takes users out of one event, or out of all if that is "". The events stay known.
func (m *Model) Erase(event string, ids ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, minutes := range m.users {
		if event != "" && event != name {
			continue
		}
		for _, users := range minutes {
			for _, id := range ids {
				delete(users, id)
			}
		}
	}
}

// Drop forgets an event and its marks.
func (m *Model) Drop(event string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.users, event)
}

// Events returns the known events, sorted.
func (m *Model) Events() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.users))
}

// Marks returns a selector's marks in the minutes that start from one time up to another,
// and those for the dates whose whole day lies there, in any order.
func (m *Model) Marks(selector string, from, to time.Time) []Mark {
	m.mu.Lock()
	defer m.mu.Unlock()
	var marks []Mark
	for event, minutes := range m.users {
		if !Selects(selector, event) {
			continue
		}
		for at, users := range minutes {
			if at.minute.Before(from) || !at.minute.Before(to) || at.dayEnd.After(to) {
				continue
			}
			for id := range users {
				marks = append(marks, Mark{Event: event, ID: id, Minute: at.minute, DayEnd: at.dayEnd})
			}
		}
	}
	return marks
}

// LastSeen returns the latest minute of each user of [Model.Marks].
func (m *Model) LastSeen(selector string, from, to time.Time) map[string]time.Time {
	latest := map[string]time.Time{}
	for _, mark := range m.Marks(selector, from, to) {
		if mark.Minute.After(latest[mark.ID]) {
			latest[mark.ID] = mark.Minute
		}
	}
	return latest
}

// Users returns the distinct users of [Model.Marks], sorted.
func (m *Model) Users(selector string, from, to time.Time) []string {
	return slices.Sorted(maps.Keys(m.LastSeen(selector, from, to)))
}

// Everybody returns a selector's users of all time, sorted.
func (m *Model) Everybody(selector string) []string {
	return m.Users(selector, time.Time{}, Forever)
}
