package store

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
)

// sheetPages is the pages in which any event has sheets. It never changes, since reads of the meta share it.
type sheetPages struct {
	set    map[bitpage.Page]bool
	sorted []bitpage.Page
}

func newSheetPages(set map[bitpage.Page]bool) sheetPages {
	return sheetPages{set: set, sorted: slices.Clip(slices.SortedFunc(maps.Keys(set), bitpage.Page.Compare))}
}

// parseSheetPages reads the meta's list, "COUNT PAGE ...". Unless the count is right, the list is damaged.
func parseSheetPages(text string) (pages sheetPages, isDamaged bool) {
	set := map[bitpage.Page]bool{}
	count, fields, _ := strings.Cut(text, " ")
	for field := range strings.FieldsSeq(fields) {
		if page, ok := parsePageField(field); ok && page != InSheets {
			set[page] = true
		}
	}
	return newSheetPages(set), count != strconv.Itoa(len(set))
}

func formatSheetPages(pages map[bitpage.Page]bool) string {
	fields := []string{strconv.Itoa(len(pages))}
	for _, page := range newSheetPages(pages).sorted {
		fields = append(fields, pageField(page))
	}
	return strings.Join(fields, " ")
}

func (m *Metadata) setSheetPages(pages sheetPages) {
	m.SheetPages = pages.set
	m.sortedSheetPages = pages.sorted
}

// hasSheetPages reports whether the metadata has all of some pages among its sheet pages.
func (m *Metadata) hasSheetPages(pages map[bitpage.Page]bool) bool {
	for page := range pages {
		if !m.SheetPages[page] {
			return false
		}
	}
	return true
}

// AddSheetPages adds to the metadata's sheet pages.
func (m *Metadata) AddSheetPages(pages map[bitpage.Page]bool) {
	if m.hasSheetPages(pages) {
		return
	}
	all := maps.Clone(pages)
	maps.Copy(all, m.SheetPages)
	m.setSheetPages(newSheetPages(all))
}
