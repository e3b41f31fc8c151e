package store

import (
	_ "embed"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// This file has what erases and drops need to know of summaries.

// OwnErasesLua tells the erases that delete their users' summaries from those that may not.
//
//go:embed lua/own_erases.lua
var OwnErasesLua string

// SummaryNames returns the names of all summaries that the inventory's events may have in a page, by any clock.
func (v *Inventory) SummaryNames(page bitpage.Page) (names []string) {
	var month calendar.Days
	for _, day := range v.buckets[calendar.Day] {
		if day.Date <= month.Last {
			continue
		}
		month = calendar.Days{First: day.Date/100*100 + 1, Last: day.Date/100*100 + 31}
		for _, entry := range v.ownKeys[page] {
			if entry.days.MayHaveSummary(month) {
				names = append(names, Summary{Event: entry.event, Page: page, Days: month}.Name())
			}
		}
	}
	return names
}
