package upkeep

import (
	"cmp"
	"context"
	_ "embed"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/clear.lua
	clearLua string

	clearScript = jobScript(clearLua)
)

// sweep takes some users, or a whole event, out of one page of every bucket. The lane must have been folded.
type sweep struct {
	*job
	places *store.Inventory
	page   bitpage.Page
	event  string          // "" for all
	users  *roaring.Bitmap // nil for everybody
	found  *roaring.Bitmap // gathers those of the users who were there
	// unfinished is set for the erases of others. Once one of them has ended, its user's marks are new ones.
	unfinished []string
	// mirrored, if it is set, is told of minutes whose default event may have held the users.
	mirrored func(ctx context.Context, minutes []int64) error

	damage error // one bad key does not keep the users in all the others
}

func (s *sweep) run(ctx context.Context) error {
	for refs := range s.places.Refs(s.page, store.PagesPerTrip) {
		if err := s.clear(ctx, refs); err != nil {
			return err
		}
	}
	return s.damage
}

// clear sweeps some places, and again where a packed value has changed meanwhile.
func (s *sweep) clear(ctx context.Context, refs []store.Ref) (err error) {
	if s.users == nil {
		if refs, err = s.deleteOwnKeys(ctx, refs); err != nil {
			return err
		}
	}
	want := store.WantToRemove(s.users)
	for attempt := 0; len(refs) > 0; attempt++ {
		if attempt == redisrun.MaxConflicts {
			return redisrun.ErrConflict
		}
		redisrun.BackOff(ctx, attempt)
		pages := make([]*store.StoredPage, len(refs))
		for i, ref := range refs {
			pages[i] = store.NewStoredPage(ref, want)
		}
		refs = nil
		err := s.Store.FetchEach(ctx, pages, func(pages []*store.StoredPage) error {
			changed, err := s.clearRead(ctx, pages)
			refs = append(refs, changed...)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// deleteOwnKeys needs no read, and so tries every unexpected bucket too. It returns the sheets.
func (s *sweep) deleteOwnKeys(ctx context.Context, refs []store.Ref) (sheets []store.Ref, err error) {
	var keys []string
	for todo := slices.Clone(refs); len(todo) > 0; todo = todo[1:] {
		if ref := todo[0]; ref.Sheet {
			sheets = append(sheets, ref)
		} else {
			keys = append(keys, s.Keys.Packed(ref.Location()), s.Keys.Plain(ref.Location()))
			todo = store.AppendRefs(todo, ref, s.places.Unexpected(ref.Bucket))
		}
	}
	var steps []redisrun.Call
	for some := range redisrun.Split(keys, func(key string) redisrun.Load { return redisrun.Load{Args: 1, Bytes: len(key), Commands: 2} }) {
		steps = append(steps, s.step(clearScript, "delete", some))
	}
	_, err = s.session.Run(ctx, steps...)
	return sheets, err
}

// removal is a swap, and the users to take out of the page's plain key.
type removal struct {
	swap
	plain bitpage.Offsets
}

// parts bounds the bits that a script clears. Only the last changes the packed key, whose header they all check.
func (r removal) parts() (parts []removal) {
	const mostBytes = 900 * bitpage.OffsetBytes
	for ; len(r.plain) > mostBytes; r.plain = r.plain[mostBytes:] {
		parts = append(parts, removal{swap{StoredPage: r.StoredPage}, r.plain[:mostBytes]})
	}
	return append(parts, r)
}

func (r removal) load() redisrun.Load {
	return redisrun.Load{Args: 5, Bytes: 2*len(r.At.Name) + len(r.value) + len(r.plain), Commands: 4 + 2*r.plain.Len()}
}

// clearRead clears finer buckets before the coarser ones that lead to them, so
// that a sweep which is cut short finds them again.
func (s *sweep) clearRead(ctx context.Context, pages []*store.StoredPage) (changed []store.Ref, err error) {
	var removals []removal
	var finer []store.Ref
	var mirrored []int64
	for _, page := range pages {
		ref := page.Ref
		if page.Damaged {
			_ = s.NoteLoss(ctx, s.places.Meta.Epoch, s.LossOf(ref.Bucket)) // or else the next query does
		}
		if redisrun.StopsWork(page.Err) {
			return nil, page.Err
		} else if s.damage = cmp.Or(s.damage, page.Err); page.Err != nil {
			continue
		}
		value, plain := page.Without(s.event, s.users, s.found)
		r := removal{swap{page, value}, plain}
		if r.value == nil && r.plain == "" {
			continue
		}
		removals, finer = append(removals, r.parts()...), store.AppendRefs(finer, ref, s.places.Unexpected(ref.Bucket))
		if ref.Bucket.Tier == calendar.Minute && (ref.Event == ident.DefaultEvent || ref.Sheet) {
			mirrored = append(mirrored, ref.Bucket.Start)
		}
	}
	if err := s.clear(ctx, finer); err != nil {
		return nil, err
	}
	if s.mirrored != nil && mirrored != nil {
		if err := s.mirrored(ctx, mirrored); err != nil {
			return nil, err
		}
	}
	conflicts, err := s.remove(ctx, removals)
	for _, page := range conflicts {
		changed = append(changed, page.Ref)
	}
	return changed, err
}

// remove returns the pages that had changed since they were read.
func (s *sweep) remove(ctx context.Context, removals []removal) (changed []*store.StoredPage, err error) {
	runs := slices.Collect(redisrun.Split(removals, removal.load))
	steps := make([]redisrun.Call, len(runs))
	for n, some := range runs {
		c := s.step(clearScript, "clear", []string{s.erasingKey(s.event)}, strings.Join(s.unfinished, "\n"))
		for _, r := range some {
			plain := "-"
			if c.Keys = append(c.Keys, s.Keys.Packed(r.At)); !r.At.Sheet {
				c.Keys, plain = append(c.Keys, s.Keys.Plain(r.At)), string(r.plain)
			}
			c.Args = append(c.Args, r.Header(), r.value, plain)
		}
		steps[n] = c
	}
	results, err := s.session.Run(ctx, steps...)
	for n, result := range results {
		var numbers []int64
		if err := result.Scan(&numbers); err != nil {
			return nil, err
		}
		for _, number := range numbers {
			changed = append(changed, runs[n][number].StoredPage)
		}
	}
	return slices.Compact(changed), err
}
