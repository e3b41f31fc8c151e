package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	registerScript = redisrun.NewGrowingScript(lua("common", "registry", "register"))
	pruneScript    = redisrun.NewScript(lua("registry", "prune"))
)

// days is the first and last day on which an event has a page.
type days struct{ first, last calendar.Date }

func (d days) holds(date calendar.Date) bool { return d.first <= date && date <= d.last }

func (d days) widened(other days) days {
	if d == (days{}) {
		return other
	}
	return days{min(d.first, other.first), max(d.last, other.last)}
}

func parseRegistry(hash map[string]string) (pages map[bitpage.Page]days, garbage []string) {
	pages = make(map[bitpage.Page]days, len(hash))
	for field, value := range hash {
		page, ok := parsePageField(field)
		firstText, lastText, _ := strings.Cut(value, " ")
		first, firstErr := time.Parse("20060102", firstText)
		last, lastErr := time.Parse("20060102", lastText)
		if !ok || firstErr != nil || lastErr != nil || last.Before(first) {
			garbage = append(garbage, field)
			continue
		}
		pages[page] = days{calendar.DateOf(first), calendar.DateOf(last)}
	}
	return pages, garbage
}

// registryLoad is that of reading one event's entries, if its IDs are spread over every page.
func registryLoad(string) redisrun.Load { return redisrun.Load{Args: 2, Bytes: 12 << 10, Commands: 90} }

// registryCall is the call of a script that goes through the registry keys of some events.
func (s *Store) registryCall(script *redisrun.Script, arg any, events []string) redisrun.Call {
	c := script.Call([]string{s.keys.meta(), s.keys.events()}, arg, "")
	for _, event := range events {
		c.Keys, c.Args = append(c.Keys, s.keys.registry(event)), append(c.Args, event)
	}
	return c
}

type eventPage struct {
	event string
	page  bitpage.Page
}

// unregistered returns the pieces' pages and days that the registry has not acknowledged.
func (w *Writer) unregistered(pieces []*piece) map[eventPage]days {
	needed := map[eventPage]days{}
	for _, p := range pieces {
		key, date := eventPage{p.event, p.page}, p.buckets[calendar.Day].Date
		if known := w.registered[key]; !known.holds(date) {
			// The known days go along, in case they have been pruned meanwhile.
			needed[key] = needed[key].widened(known.widened(days{date, date}))
		}
	}
	return needed
}

// register has the registry acknowledge pages and days, so that no page exists
// that queries would not look for. It returns why some events cannot have any.
func (w *Writer) register(ctx context.Context, needed map[eventPage]days) (barred map[string]error, err error) {
	s := w.store
	sorted := slices.SortedFunc(maps.Keys(needed), func(a, b eventPage) int { return strings.Compare(a.event, b.event) })
	var calls []redisrun.Call
	for some := range redisrun.Split(sorted, func(eventPage) redisrun.Load { return redisrun.Load{Args: 6, Bytes: 300, Commands: 8} }) {
		c := w.admittedCall(registerScript, bitpage.MetaLane)
		c.Keys, c.Args = append(c.Keys, s.keys.events()), append(c.Args, s.config.MaxEvents)
		var pages *int // of the event at hand
		for i, key := range some {
			if i == 0 || key.event != some[i-1].event {
				pages = new(int)
				c.Keys, c.Args = append(c.Keys, s.keys.registry(key.event)), append(c.Args, key.event, pages)
			}
			*pages++
			c.Args = needed[key].appendEntry(c.Args, key.page)
		}
		calls = append(calls, c)
	}
	barred = map[string]error{}
	for _, result := range w.runAdmitted(ctx, calls, slices.Repeat([]bitpage.Lane{bitpage.MetaLane}, len(calls))) {
		var noRoom, spoilt []string
		if err := result.Scan(&noRoom, &spoilt); err != nil {
			return nil, err
		}
		for _, event := range noRoom {
			barred[event] = buffer.TooManyEvents(event, s.config.MaxEvents)
		}
		for _, event := range spoilt {
			barred[event] = s.BadKey(s.keys.registry(event), errors.New("WRONGTYPE: it is not a hash"))
		}
	}
	acknowledged := map[string]map[bitpage.Page]days{}
	for key, span := range needed {
		if barred[key.event] == nil {
			if w.registered[key] = span; acknowledged[key.event] == nil {
				acknowledged[key.event] = map[bitpage.Page]days{}
			}
			acknowledged[key.event][key.page] = span
		}
	}
	s.witness.add(w.found.epoch, acknowledged)
	return barred, nil
}

func (d days) appendEntry(args []any, page bitpage.Page) []any {
	return append(args, pageField(page), strconv.Itoa(int(d.first)), strconv.Itoa(int(d.last)))
}

// Events returns the named events in the registry, in no order.
func (s *Store) Events(ctx context.Context) ([]string, error) {
	found, err := s.wholeList(ctx)
	return found.eventNames, err
}

// eventSample is a few of the named events, for as long as there are so many in all.
type eventSample struct {
	all   int
	names []string
}

// SomeEvents returns the first few named events, and how many there are.
func (v *View) SomeEvents(ctx context.Context, few int) (names []string, all int, err error) {
	sample := v.store.someEvents.Load()
	if v.found.namedEvents == 0 {
		return nil, 0, nil
	} else if sample == nil || sample.all != v.found.namedEvents {
		found, err := v.store.survey(ctx, true)
		if err != nil {
			return nil, 0, err
		}
		slices.Sort(found.eventNames)
		sample = &eventSample{found.namedEvents, slices.Clone(found.eventNames[:min(few, len(found.eventNames))])}
		v.store.someEvents.Store(sample)
	}
	return sample.names, sample.all, nil
}

// Prune removes the registry entries whose pages have all expired.
func (s *Store) Prune(ctx context.Context) error {
	found, err := s.survey(ctx, true)
	if err != nil {
		return err
	}
	var calls []redisrun.Call
	for events := range redisrun.Split(append(found.eventNames, ident.DefaultEvent), registryLoad) {
		calls = append(calls, s.registryCall(pruneScript, int(s.oldestStored(found).Date), events))
	}
	return s.RunAll(ctx, calls)
}

// oldestStored is the oldest day that may still have pages. It goes by the
// slower of the two clocks, and a day later, so that one machine with a wrong
// date cannot hide live history from all the others.
func (s *Store) oldestStored(found survey) calendar.Bucket {
	now := slices.MinFunc([]time.Time{s.config.Now(), found.redisTime}, time.Time.Compare)
	return found.Oldest(calendar.Day, now.Add(-calendar.ClockLead))
}
