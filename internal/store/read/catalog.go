package read

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// catalogLife is how long pruned events linger in a catalog, and how often patterns audit the registry.
const catalogLife = 10 * time.Minute

// catalog is the registry as patterns need it. Reading thousands of entries
// for each query would cost more than the answer, so the journals keep it
// current: every new page, day or event shows in a record. The cache's lock guards it.
type catalog struct {
	// eras and registryEra say for how long the journals vouch for it.
	eras        [bitpage.Lanes]uint64
	registryEra string
	made        time.Time

	listed     bool                                       // entries has a key for every event
	entries    map[string]map[bitpage.Page]store.DayRange // the inner maps never change
	surveyed   map[string]bool                            // the events whose entries are whole
	sheetPages map[bitpage.Page]bool
	// groups has what has been worked out for each pattern, until one of its entries changes.
	groups ident.Index[*knownGroup]
}

type knownGroup struct{ *store.Group }

func newCatalog() *catalog {
	return &catalog{entries: map[string]map[bitpage.Page]store.DayRange{ident.DefaultEvent: nil}, surveyed: map[string]bool{}, sheetPages: map[bitpage.Page]bool{}}
}

// note takes in a record's change.
func (k *catalog) note(change placedChange) {
	page, date := change.Page, change.buckets[calendar.Day].Date
	if change.Unfolded {
		if !k.sheetPages[page] {
			k.sheetPages[page], k.groups = true, ident.Index[*knownGroup]{}
		}
		page = store.InSheets
	}
	if !k.entries[change.Event][page].Holds(date) {
		k.widen(strings.Clone(change.Event), map[bitpage.Page]store.DayRange{page: {First: date, Last: date}})
	}
}

// widen joins the old entries and the new, since the journal may be ahead of a survey, or behind it.
func (k *catalog) widen(event string, pages map[bitpage.Page]store.DayRange) {
	wider := make(map[bitpage.Page]store.DayRange, len(pages))
	maps.Copy(wider, k.entries[event])
	for page, days := range pages {
		wider[page] = wider[page].Widened(days)
	}
	k.entries[event] = wider
	for known := range k.groups.Selecting(event) {
		known.Group = nil
	}
}

// groupOf returns a pattern's group, or else the events that must be surveyed first.
func (k *catalog) groupOf(pattern string) (g *store.Group, unsurveyed []string) {
	if known := k.groups.Get(pattern); known != nil && known.Group != nil {
		return known.Group, nil
	}
	entries := map[string]map[bitpage.Page]store.DayRange{}
	for event, pages := range k.entries {
		if ident.Selects(pattern, event) {
			if entries[event] = pages; !k.surveyed[event] {
				unsurveyed = append(unsurveyed, event)
			}
		}
	}
	if unsurveyed != nil {
		return nil, unsurveyed
	}
	g = store.NewGroup(entries)
	if len(entries) > 0 { // or else made-up patterns would fill the memory
		k.groups.Set(pattern, &knownGroup{g})
	}
	return g, nil
}

// currentCatalog starts a new one unless the journals vouch for the last.
func (c *cache) currentCatalog(registryEra string, now time.Time) *catalog {
	c.mu.Lock()
	defer c.mu.Unlock()
	if k := c.catalog; k == nil || k.eras != c.eras() || k.registryEra != registryEra || now.Sub(k.made).Abs() > catalogLife {
		c.catalog = newCatalog()
		c.catalog.eras, c.catalog.registryEra, c.catalog.made = c.eras(), registryEra, now
	}
	return c.catalog
}

func (c *cache) eras() (eras [bitpage.Lanes]uint64) {
	for lane := range eras {
		eras[lane] = c.lanes[lane].era
	}
	return eras
}

// expand adds the patterns' groups to the view's survey.
func (v *View) expand(ctx context.Context, patterns []string) error {
	c := v.reader.cache
	if err := v.catchUp(ctx, v.found.Meta.UsedLanes()); err != nil {
		return err
	}
	v.catalog = c.currentCatalog(v.found.RegistryEra, v.now)
	if err := v.listEvents(ctx); err != nil {
		return err
	}
	for {
		unsurveyed := v.addGroups(patterns)
		if len(unsurveyed) == 0 {
			return nil
		}
		found, err := v.reader.ReadRepairedMetadata(ctx, unsurveyed, nil)
		if err != nil {
			return err
		}
		v.lostAt = max(v.lostAt, found.Meta.LostAt)
		c.mu.Lock()
		for _, event := range unsurveyed {
			v.catalog.widen(event, found.Registry[event])
			v.catalog.surveyed[event] = true
		}
		c.mu.Unlock()
	}
}

func (v *View) listEvents(ctx context.Context) error {
	c, k := v.reader.cache, v.catalog
	c.mu.Lock()
	listed := k.listed
	c.mu.Unlock()
	if listed {
		return nil
	}
	events, err := v.reader.Events(ctx)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range events {
		if _, known := k.entries[event]; !known {
			k.widen(event, nil)
		}
	}
	k.listed = true
	return nil
}

func (v *View) addGroups(patterns []string) (unsurveyed []string) {
	v.reader.cache.mu.Lock()
	defer v.reader.cache.mu.Unlock()
	for _, pattern := range patterns {
		g, events := v.catalog.groupOf(pattern)
		if unsurveyed = append(unsurveyed, events...); g != nil {
			v.found.AddGroup(pattern, g)
		}
	}
	maps.Copy(v.found.SheetPages, v.catalog.sheetPages)
	return slices.Compact(slices.Sorted(slices.Values(unsurveyed)))
}

// hasCurrentGroups is false once a record has shown a page or a day that the view's groups lack.
func (v *View) hasCurrentGroups() bool {
	c := v.reader.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for pattern, g := range v.found.Groups {
		known := v.catalog.groups.Get(pattern)
		if len(v.found.Registry[pattern]) > 0 && (v.catalog != c.catalog || known == nil || known.Group != g) {
			return false
		}
	}
	return true
}
