package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

// deleteSummaries deletes the page's summaries that hold any of the users. None is stored while an erase or a drop is
// under way, and a background task makes them again afterwards.
func (s *sweep) deleteSummaries(ctx context.Context) error {
	lane := s.page.Lane
	list := []string{s.store.Keys.Summaries(lane)}
	var listed []string
	err := s.session.RunOne(ctx, stepCall(s.session, sweepScript, "listSummaries", list, s.page.Number), &listed)
	if redisrun.StopsWork(err) {
		return err
	}
	s.damage = cmp.Or(s.damage, err)

	// The list may have been evicted, and the inventory lacks an event whose registry is damaged.
	names := s.inventory.SummaryNames(s.page)
	for _, name := range listed {
		if s.event == "" || store.EventOfSummary(name) == s.event {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if s.users != nil {
		names, err = s.summariesWithUsers(ctx, names)
		if err != nil {
			return err
		}
	}
	newCall := func() redisrun.Call { return stepCall(s.session, sweepScript, "deleteSummaries", list) }
	_, err = s.session.Run(ctx, s.store.CallsForSummaries(lane, names, newCall)...)
	return err
}

// summariesWithUsers returns those of the names whose summaries hold any of the users, or cannot be read.
func (s *sweep) summariesWithUsers(ctx context.Context, names []string) (found []string, err error) {
	want := store.WantToRemove(s.users)
	pages := make([]*store.StoredPage, len(names))
	nameOf := map[*store.StoredPage]string{}
	for i, name := range names {
		pages[i] = &store.StoredPage{At: store.SummaryAt(s.page.Lane, name), Want: want}
		nameOf[pages[i]] = name
	}
	err = s.store.FetchEach(ctx, pages, func(fetched []*store.StoredPage) error {
		for _, page := range fetched {
			if redisrun.StopsWork(page.Err) {
				return page.Err
			}
			held := roaring.New()
			page.AddUsersTo(held)
			if page.Err != nil || held.Intersects(s.users) {
				found = append(found, nameOf[page])
			}
		}
		return nil
	})
	return found, err
}
