package store

import (
	"context"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// DayRange is the first and last day on which an event has a page.
type DayRange struct{ First, Last calendar.Date }

// Holds reports whether the date lies within the days.
func (d DayRange) Holds(date calendar.Date) bool { return d.First <= date && date <= d.Last }

// Widened returns the days that span both. The zero value spans none.
func (d DayRange) Widened(other DayRange) DayRange {
	if d == (DayRange{}) {
		return other
	}
	return DayRange{min(d.First, other.First), max(d.Last, other.Last)}
}

// eventEntries is an event's registry key. garbage is the fields that mean nothing.
type eventEntries struct {
	pages   map[bitpage.Page]DayRange
	garbage []string
}

// parseEntries reads an event's registry key, in which each page has "FIRST-DAY LAST-DAY".
func parseEntries(hash map[string]string) eventEntries {
	pages := make(map[bitpage.Page]DayRange, len(hash))
	var garbage []string
	for field, value := range hash {
		page, ok := parsePageField(field)
		firstText, lastText, _ := strings.Cut(value, " ")
		first, firstOK := calendar.ParseDigits(firstText)
		last, lastOK := calendar.ParseDigits(lastText)
		if !ok || !firstOK || !lastOK || last < first {
			garbage = append(garbage, field)
			continue
		}
		pages[page] = DayRange{first, last}
	}
	return eventEntries{pages, garbage}
}

// RegistryLoad is what reading one event's entries adds to a script, if its IDs are spread over every page.
func RegistryLoad(string) redisrun.Load { return redisrun.Load{Args: 2, Bytes: 12 << 10, Commands: 90} }

// AppendEntry appends what widen in lua/registry.lua takes.
func (d DayRange) AppendEntry(args []any, page bitpage.Page) []any {
	return append(args, pageField(page), strconv.Itoa(int(d.First)), strconv.Itoa(int(d.Last)))
}

// Events returns the named events in the registry, in no order.
func (s *Store) Events(ctx context.Context) ([]string, error) {
	found, err := s.ReadRepaired(ctx, MetadataScope{EventList: true})
	return found.EventNames, err
}

// Among returns those of some ascending buckets that lie within the days.
func (d DayRange) Among(buckets []calendar.Bucket) []calendar.Bucket {
	first := sort.Search(len(buckets), func(i int) bool { return buckets[i].Date >= d.First })
	end := sort.Search(len(buckets), func(i int) bool { return buckets[i].Date > d.Last })
	return buckets[first:max(first, end)]
}

// AppendRefs appends the places in which the source may have users of the page.
func (m *Metadata) AppendRefs(refs []Ref, source Source, page bitpage.Page) []Ref {
	if g := m.Groups[source.Event]; g != nil {
		return m.AppendSheetRefs(g.appendOwnRefs(refs, page, source.Buckets), source, page)
	}
	entries := m.Registry[source.Event]
	refs = AppendRefs(refs, Ref{Event: source.Event, Page: page}, entries[page].Among(source.Buckets))
	if m.SheetPages[page] {
		sheet := Ref{Event: source.Event, Page: page, Sheet: true}
		refs = AppendRefs(refs, sheet, entries[InSheets].Among(source.Buckets))
	}
	return refs
}

// Has reports whether the source may have users in the page.
func (m *Metadata) Has(source Source, page bitpage.Page) bool {
	entries := m.Registry[source.Event]
	return entries[page].overlap(source.Buckets) || (m.SheetPages[page] && entries[InSheets].overlap(source.Buckets))
}

// overlap reports whether the days overlap those from the first to the last of some ascending buckets.
func (d DayRange) overlap(buckets []calendar.Bucket) bool {
	return len(buckets) > 0 && d.First <= buckets[len(buckets)-1].Date && buckets[0].Date <= d.Last
}

// Pages returns, in order, the pages in which the event may have users during some ascending buckets.
func (m *Metadata) Pages(event string, buckets []calendar.Bucket) []bitpage.Page {
	entries := m.Registry[event]
	pages := make([]bitpage.Page, 0, len(entries)+len(m.sortedSheetPages))
	sheetDays, hasSheets := entries[InSheets]
	isInSheets := sheetDays.overlap(buckets)
	if isInSheets {
		pages = append(pages, m.sortedSheetPages...)
	}
	if hasSheets && len(entries) == 1 {
		return pages
	}
	sorted := len(pages)
	for page, days := range entries {
		if page != InSheets && days.overlap(buckets) && !slices.Contains(pages[:sorted], page) {
			pages = append(pages, page)
		}
	}
	if len(pages) > sorted {
		slices.SortFunc(pages, bitpage.Page.Compare)
	}
	return pages
}

// InSheets stands in an event's registry entries for all its pages in sheets.
var InSheets = bitpage.Page{Lane: bitpage.MetaLane, Number: 1}

// pageField is the registry's field for a page.
func pageField(page bitpage.Page) string {
	if page == InSheets {
		return "sheets"
	}
	return page.Lane.String() + ":" + strconv.Itoa(int(page.Number))
}

func parsePageField(field string) (bitpage.Page, bool) {
	if field == pageField(InSheets) {
		return InSheets, true
	}
	tag, digits, _ := strings.Cut(field, ":")
	number, err := strconv.ParseUint(digits, 10, 16)
	for lane := range bitpage.Lanes {
		if lane.String() == tag {
			return bitpage.Page{Lane: lane, Number: uint16(number)}, err == nil
		}
	}
	return bitpage.Page{}, false
}

// AppendSheetPage appends what lua/note_sheets.lua takes for a page.
func AppendSheetPage(args []any, page bitpage.Page) []any { return append(args, pageField(page)) }
