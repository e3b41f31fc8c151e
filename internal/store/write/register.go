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

// registerPages registers the pages and days that are new to this process, and fails the writes whose event cannot be.
func (w *Writer) registerPages(ctx context.Context, pageWrites []*pageWrite) {
	needed := map[eventPage]store.DayRange{}
	newSheetPages := map[bitpage.Page]bool{}
	for _, p := range pageWrites {
		if p.err != nil {
			continue
		}
		key := eventPage{p.entry.Event, p.page}
		if p.inSheets {
			key.page = store.InSheets
			w.sheetPages[p.page] = true
			if !w.found.SheetPages[p.page] {
				newSheetPages[p.page] = true
			}
		}
		date := p.buckets[calendar.Day].Date
		if known := w.registered[key]; !known.Holds(date) {
			// The known days go along, in case they have been pruned meanwhile.
			needed[key] = needed[key].Widened(known.Widened(store.DayRange{First: date, Last: date}))
		}
	}
	barred, err := w.register(ctx, needed, newSheetPages)
	for _, p := range pageWrites {
		p.err = cmp.Or(err, barred[p.entry.Event], p.err)
		if errors.Is(barred[p.entry.Event], fault.ErrLimitExceeded) {
			w.store.NoteRefusal(store.EventsLimit, p.minute)
		}
	}
}

// register has the registry acknowledge pages and days, so that no page exists
// that queries would not look for. It returns why some events cannot have any.
func (w *Writer) register(
	ctx context.Context, needed map[eventPage]store.DayRange, sheetPages map[bitpage.Page]bool,
) (barred map[string]error, err error) {
	calls := append(w.noteSheetsCalls(sheetPages), w.registerCalls(needed)...)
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
			barred[event] = buffer.TooManyEvents(event, w.config.Limits.Events)
		}
		for _, event := range spoilt {
			barred[event] = w.store.Redis.BadKey(w.store.Keys.Registry(event), errors.New("WRONGTYPE: it is not a hash"))
		}
	}

	acknowledged := map[string]map[bitpage.Page]store.DayRange{}
	for key, days := range needed {
		if barred[key.event] != nil {
			continue
		}
		w.registered[key] = days
		if acknowledged[key.event] == nil {
			acknowledged[key.event] = map[bitpage.Page]store.DayRange{}
		}
		acknowledged[key.event][key.page] = days
	}
	w.found.AddSheetPages(sheetPages)
	w.store.Registry.NoteRegistered(w.found.RegistryEra, acknowledged)
	return barred, nil
}

func (w *Writer) noteSheetsCalls(sheetPages map[bitpage.Page]bool) (calls []redisrun.Call) {
	sorted := slices.SortedFunc(maps.Keys(sheetPages), bitpage.Page.Compare)
	for some := range redisrun.Split(sorted, func(bitpage.Page) redisrun.Load { return redisrun.Load{Args: 1} }) {
		c := w.newCall(noteSheetsScript, bitpage.MetaLane)
		for _, page := range some {
			c.Args = store.AppendSheetPage(c.Args, page)
		}
		calls = append(calls, c)
	}
	return calls
}

func (w *Writer) registerCalls(needed map[eventPage]store.DayRange) (calls []redisrun.Call) {
	sorted := slices.SortedFunc(maps.Keys(needed), func(a, b eventPage) int { return strings.Compare(a.event, b.event) })
	load := func(key eventPage) redisrun.Load {
		return redisrun.Load{Args: 6, Bytes: 200 + 3*len(key.event), Commands: 8}
	}
	for some := range redisrun.Split(sorted, load) {
		c := w.newCall(registerScript, bitpage.MetaLane)
		c.Keys = append(c.Keys, w.store.Keys.Events())
		c.Args = append(c.Args, w.config.Limits.Events)
		for len(some) > 0 {
			event := some[0].event
			pageCount := 1
			for pageCount < len(some) && some[pageCount].event == event {
				pageCount++
			}
			c.Keys = append(c.Keys, w.store.Keys.Registry(event))
			c.Args = append(c.Args, event, pageCount)
			for _, key := range some[:pageCount] {
				c.Args = needed[key].AppendEntry(c.Args, key.page)
			}
			some = some[pageCount:]
		}
		calls = append(calls, c)
	}
	return calls
}
