package store_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var replaceScript = store.NewScript(store.RewriteLua, `
takeKeys(1)
return {rewritePages(function(page)
  if not hasHeader(call, page.key, page.header) then return false end
  call('SET', page.key, page.value, 'EX', 60)
  return true
end)}`)

// addUser adds a user to each page by a rewrite of three attempts. It calls between after each fetch.
func addUser(t *testing.T, s *store.Store, user uint32, refs []store.Ref, between func() error) (int, error) {
	return s.Rewrite(t.Context(), store.NewStoredPages(refs, store.WantToAdd()), store.Rewrite{
		Edit: func(_ context.Context, pages []*store.StoredPage) (replacements []store.Replacement, err error) {
			for _, page := range pages {
				replacements = append(replacements, store.Replacement{Page: page, Value: page.Adding(roaring.BitmapOf(user))})
			}
			return replacements, between()
		},
		NewCall:  func(lane bitpage.Lane) redisrun.Call { return replaceScript.Call([]string{s.Keys.State(lane)}) },
		Attempts: 3,
	})
}

func TestARewriteTriesAgainOnlyThePagesThatChanged(t *testing.T) {
	day := rig.Week.Buckets(rig.Noon.Unix())[calendar.Day]
	contested := store.Ref{Event: "contested", Bucket: day}
	quiet := store.Ref{Event: "quiet", Bucket: day}
	for name, c := range map[string]struct {
		rivalWrites   uint32
		editErr       error
		wantErr       error
		wantEdits     int
		wantReplaced  int
		wantContested []uint32
		wantQuiet     []uint32
	}{
		"until it wins": {
			rivalWrites: 2, wantEdits: 3, wantReplaced: 2, wantContested: []uint32{1, 2, 100}, wantQuiet: []uint32{100},
		},
		"until its attempts are used up": {
			rivalWrites: 3, wantErr: redisrun.ErrConflict,
			wantEdits: 3, wantReplaced: 1, wantContested: []uint32{1, 2, 3}, wantQuiet: []uint32{100},
		},
		"and not after a conflict inside Edit": {
			editErr: redisrun.ErrConflict, wantErr: redisrun.ErrConflict, wantEdits: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			rig.EachPair(t, func(t *testing.T, a, rival *rig.Actor) {
				edits := 0
				replaced, err := addUser(t, a.Store, 100, []store.Ref{contested, quiet}, func() error {
					edits++
					if user := uint32(edits); user <= c.rivalWrites {
						testkit.Get(addUser(t, rival.Store, user, []store.Ref{contested}, func() error { return nil }))(t)
					}
					return c.editErr
				})
				if !errors.Is(err, c.wantErr) || edits != c.wantEdits || replaced != c.wantReplaced {
					t.Errorf("%d edits replaced %d pages, with the error %v; want %d, %d and %v",
						edits, replaced, err, c.wantEdits, c.wantReplaced, c.wantErr)
				}
				for ref, want := range map[store.Ref][]uint32{contested: c.wantContested, quiet: c.wantQuiet} {
					page := store.NewStoredPage(ref, store.Want{})
					a.Store.FetchSome(t.Context(), []*store.StoredPage{page})
					testkit.Must(t, page.Err)
					users := roaring.New()
					page.AddUsersTo(users)
					if !slices.Equal(users.ToArray(), want) {
						t.Errorf("the page of %s holds %v, want %v", ref.Event, users, want)
					}
				}
				// These pages are in no registry, so they must not be left for the check of the stored keys.
				testkit.Must(t, a.Server.Do("FLUSHALL").Err())
			})
		})
	}
}
