package write

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/register.lua
	registerLua string
	//go:embed lua/note_sheets.lua
	noteSheetsLua string

	registerScript   = newScript(store.RegistryLua, registerLua)
	noteSheetsScript = newScript(noteSheetsLua)
)

type eventPage struct {
	event string
	page  bitpage.Page
}

// registerPages registers the pageWrites' pages and days that are new to this process, and fails those that cannot be.
func (w *Writer) registerPages(ctx context.Context, pageWrites []*pageWrite) {
	needed, sheetPages := map[eventPage]store.DayRange{}, map[bitpage.Page]bool{}
	for _, p := range pageWrites {
		if p.err != nil {
			continue
		}
		key, date := eventPage{p.entry.Event, p.page}, p.buckets[calendar.Day].Date
		if p.inSheets {
			if key.page, w.sheetPages[p.page] = store.InSheets, true; !w.found.SheetPages[p.page] {
				sheetPages[p.page] = true
			}
		}
		if known := w.registered[key]; !known.Holds(date) {
			// The known days go along, in case they have been pruned meanwhile.
			needed[key] = needed[key].Widened(known.Widened(store.DayRange{First: date, Last: date}))
		}
	}
	barred, err := w.register(ctx, needed, sheetPages)
	for _, p := range pageWrites {
		p.err = cmp.Or(err, barred[p.entry.Event], p.err)
		if errors.Is(barred[p.entry.Event], fault.ErrLimitExceeded) {
			w.store.NoteRefusal(store.EventsLimit, p.entry.Minute)
		}
	}
}

// register has the registry acknowledge pages and days, so that no page exists
// that queries would not look for. It returns why some events cannot have any.
func (w *Writer) register(ctx context.Context, needed map[eventPage]store.DayRange, sheetPages map[bitpage.Page]bool) (barred map[string]error, err error) {
	s := w.store
	sorted := slices.SortedFunc(maps.Keys(needed), func(a, b eventPage) int { return strings.Compare(a.event, b.event) })
	var calls []redisrun.Call
	for some := range redisrun.Split(slices.SortedFunc(maps.Keys(sheetPages), bitpage.Page.Compare), func(bitpage.Page) redisrun.Load { return redisrun.Load{Args: 1} }) {
		c := w.newCall(noteSheetsScript, bitpage.MetaLane)
		for _, page := range some {
			c.Args = store.AppendSheetPage(c.Args, page)
		}
		calls = append(calls, c)
	}
	load := func(key eventPage) redisrun.Load {
		return redisrun.Load{Args: 6, Bytes: 200 + 3*len(key.event), Commands: 8}
	}
	for some := range redisrun.Split(sorted, load) {
		c := w.newCall(registerScript, bitpage.MetaLane)
		c.Keys, c.Args = append(c.Keys, s.Keys.Events()), append(c.Args, w.limits.Events)
		var pages *int // of the event at hand
		for i, key := range some {
			if i == 0 || key.event != some[i-1].event {
				pages = new(int)
				c.Keys, c.Args = append(c.Keys, s.Keys.Registry(key.event)), append(c.Args, key.event, pages)
			}
			*pages++
			c.Args = needed[key].AppendEntry(c.Args, key.page)
		}
		calls = append(calls, c)
	}
	barred = map[string]error{}
	for _, result := range w.run(ctx, calls, slices.Repeat([]bitpage.Lane{bitpage.MetaLane}, len(calls))) {
		var noRoom, spoilt []string
		var dropping string
		if err := result.Scan(&noRoom, &spoilt, &dropping); err != nil {
			return nil, err
		}
		if dropping != "" {
			barred[dropping] = redisrun.Fail(redisrun.Dropping, fmt.Errorf("event %q", dropping))
		}
		for _, event := range noRoom {
			barred[event] = buffer.TooManyEvents(event, w.limits.Events)
		}
		for _, event := range spoilt {
			barred[event] = s.Redis.BadKey(s.Keys.Registry(event), errors.New("WRONGTYPE: it is not a hash"))
		}
	}
	acknowledged := map[string]map[bitpage.Page]store.DayRange{}
	for key, span := range needed {
		if barred[key.event] == nil {
			if w.registered[key] = span; acknowledged[key.event] == nil {
				acknowledged[key.event] = map[bitpage.Page]store.DayRange{}
			}
			acknowledged[key.event][key.page] = span
		}
	}
	maps.Copy(w.found.SheetPages, sheetPages)
	s.NoteRegistered(w.found.RegistryEra, acknowledged)
	return barred, nil
}
