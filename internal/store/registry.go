package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

var (
	registerScript = loadScript("register")
	pruneScript    = loadScript("prune")
)

const eventsPerScript = 500

// days is the first and last day on which an event has a page.
type days struct{ first, last calendar.Date }

func (d days) holds(date calendar.Date) bool { return d.first <= date && date <= d.last }

func (d days) widened(other days) days {
	if d == (days{}) {
		return other
	}
	return days{min(d.first, other.first), max(d.last, other.last)}
}

func parseRegistry(hash reply) (map[Page]days, error) {
	pages := make(map[Page]days, len(hash)/2)
	for i := 0; i+1 < len(hash); i += 2 {
		page, ok := parsePageField(hash.text(i))
		firstText, lastText, _ := strings.Cut(hash.text(i+1), " ")
		first, firstErr := strconv.ParseInt(firstText, 10, 32)
		last, lastErr := strconv.ParseInt(lastText, 10, 32)
		if !ok || firstErr != nil || lastErr != nil {
			return nil, fmt.Errorf("field %.40q holds %.40q", hash.text(i), hash.text(i+1))
		}
		pages[page] = days{calendar.Date(first), calendar.Date(last)}
	}
	return pages, nil
}

type eventPage struct {
	event string
	page  Page
}

// register has the registry acknowledge the pieces' pages and days, so that
// no page exists that queries would not look for. It returns the events for
// which there is no room.
func (w *Writer) register(ctx context.Context, pieces []*piece) (refused map[string]bool, err error) {
	needed := map[string]map[Page]days{}
	for _, p := range pieces {
		date := p.buckets[calendar.Day].Date
		if known := w.registered[eventPage{p.event, p.page}]; !known.holds(date) {
			if needed[p.event] == nil {
				needed[p.event] = map[Page]days{}
			}
			// The known days go along, in case they have been pruned meanwhile.
			needed[p.event][p.page] = needed[p.event][p.page].widened(known.widened(days{date, date}))
		}
	}
	var calls []call
	for events := range slices.Chunk(slices.Sorted(maps.Keys(needed)), eventsPerScript) {
		c := w.admittedCall(registerScript, metaLane)
		c.keys = append(c.keys, w.store.keys.events())
		c.args = append(c.args, w.store.config.MaxEvents, ident.DefaultEvent)
		for _, event := range events {
			c.keys = append(c.keys, w.store.keys.registry(event))
			c.args = append(c.args, event, len(needed[event]))
			for page, span := range needed[event] {
				c.args = append(c.args, pageField(page), int(span.first), int(span.last))
			}
		}
		calls = append(calls, c)
	}
	refused = map[string]bool{}
	for _, result := range w.runAdmitted(ctx, calls, slices.Repeat([]Lane{metaLane}, len(calls))) {
		if result.err != nil {
			return nil, result.err
		}
		for names, i := result.list(1), 0; i < len(names); i++ {
			refused[names.text(i)] = true
		}
	}
	for event, pages := range needed {
		if refused[event] {
			continue
		}
		for page, span := range pages {
			w.registered[eventPage{event, page}] = span
		}
	}
	return refused, nil
}

// Events returns the named events in the registry, in no order.
func (s *Store) Events(ctx context.Context) ([]string, error) {
	found, err := s.survey(ctx, true)
	return found.eventNames, err
}

// Prune removes the registry entries whose pages have all expired.
func (s *Store) Prune(ctx context.Context) error {
	found, err := s.survey(ctx, true)
	if err != nil {
		return err
	}
	// By the slower of the two clocks, and a day later, so that one machine
	// with a wrong date cannot hide live history from all the others.
	now := slices.MinFunc([]time.Time{s.config.Now(), found.redisTime}, time.Time.Compare)
	oldest := found.Oldest(calendar.Day, now.Add(-24*time.Hour)).Date
	for events := range slices.Chunk(append(found.eventNames, ident.DefaultEvent), eventsPerScript) {
		c := call{pruneScript, []string{s.keys.events()}, []any{int(oldest)}}
		for _, event := range events {
			c.keys, c.args = append(c.keys, s.keys.registry(event)), append(c.args, event)
		}
		if _, err := s.runOne(ctx, c); err != nil {
			return err
		}
	}
	return nil
}
