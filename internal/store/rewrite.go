package store

import (
	"context"
	_ "embed"
	"errors"
	"iter"
	"slices"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// RewriteLua is the Lua side of [Store.Rewrite].
//
//go:embed lua/rewrite.lua
var RewriteLua string

// Rewrite says how to change stored pages by compare-and-set. Packing, folding and sweeping each fill one in.
//
// A flush does not, since its packed pages go in one script with its plain pages and their journal record.
// It shares StoredPage, and hasHeader in lua/rewrite.lua.
type Rewrite struct {
	// Edit decides what becomes of the pages that one round trip has fetched. It also gets those whose Err is
	// about a bad key. If it fails, none of them is replaced.
	Edit func(ctx context.Context, pages []*StoredPage) ([]Replacement, error)
	// NewCall starts the call of a script, to which some replacements of the lane are appended.
	// The script returns {what rewritePages in lua/rewrite.lua has returned}.
	NewCall func(lane bitpage.Lane) redisrun.Call
	// Session is the session whose calls NewCall makes, or nil if they need none.
	Session *Session
	// Attempts is how often a page is tried while other processes keep changing it.
	Attempts int
}

// Replacement is a page as it was fetched, and the value to put in its place unless it has changed since.
type Replacement struct {
	Page *StoredPage
	// Value is the new packed value or sheet, or nil to leave the present one.
	Value []byte
	// Args is the script's own arguments for this page, and Load what the script does with them.
	Args []any
	Load redisrun.Load
}

func (r Replacement) lane() bitpage.Lane { return r.Page.At.Lane }

func (r Replacement) load() redisrun.Load {
	return redisrun.Load{
		Args:     5 + len(r.Args),
		Bytes:    3*len(r.Page.At.Name) + len(r.Value) + r.Load.Bytes,
		Commands: 4 + r.Load.Commands,
	}
}

// Rewrite fetches, edits and replaces the pages, a round trip at a time, and then does the same again for those that
// another process had changed in between. It stops after the first round trip with an error, and fails with
// [redisrun.ErrConflict] once the attempts are used up. It returns how many replacements were made, also after an error.
func (s *Store) Rewrite(ctx context.Context, pages []*StoredPage, rewrite Rewrite) (replaced int, err error) {
	retry := redisrun.Retry{Attempts: rewrite.Attempts, If: isPagesChanged, Pause: true}
	err = retry.Do(ctx, func() error {
		var again []*StoredPage
		err := s.FetchEach(ctx, pages, func(fetched []*StoredPage) error {
			made, changed, err := s.rewriteFetched(ctx, fetched, rewrite)
			replaced += made
			for _, page := range changed {
				again = append(again, &StoredPage{Ref: page.Ref, At: page.At, Want: page.Want})
			}
			return err
		})
		if err != nil || len(again) == 0 {
			return err
		}
		pages = again
		return errPagesChanged
	})
	if isPagesChanged(err) {
		return replaced, redisrun.ErrConflict
	}
	return replaced, err
}

// errPagesChanged asks for another attempt. It is not ErrConflict, which Edit may return from a Rewrite of its own.
var errPagesChanged = errors.New("some pages have changed since they were fetched")

func isPagesChanged(err error) bool { return errors.Is(err, errPagesChanged) }

// rewriteFetched edits and replaces the pages of one round trip, and returns those that had changed.
func (s *Store) rewriteFetched(
	ctx context.Context, pages []*StoredPage, rewrite Rewrite,
) (replaced int, changed []*StoredPage, err error) {
	for _, page := range pages {
		if redisrun.StopsWork(page.Err) {
			return 0, nil, page.Err
		}
	}
	replacements, err := rewrite.Edit(ctx, pages)
	if err != nil {
		return 0, nil, err
	}

	var calls []redisrun.Call
	var sent [][]Replacement
	for lane, some := range SplitByLane(replacements, Replacement.lane, Replacement.load) {
		call := rewrite.NewCall(lane)
		for _, r := range some {
			call.Keys = s.Keys.AppendPageKeys(call.Keys, r.Page.At)
			call.Args = append(call.Args, r.Page.Header(), r.Value, r.Page.At.Sheet)
			call.Args = append(call.Args, r.Args...)
		}
		calls = append(calls, call)
		sent = append(sent, some)
	}

	var results []redisrun.Result
	if rewrite.Session != nil {
		results = s.RunInSessions(ctx, slices.Repeat([]*Session{rewrite.Session}, len(calls)), calls)
	} else {
		results = s.Redis.Run(ctx, calls...)
	}
	for i, result := range results {
		var conflicts []int64
		if scanErr := result.Scan(&conflicts); scanErr != nil {
			err = redisrun.Worst(err, scanErr)
			continue
		}
		replaced += len(sent[i]) - len(conflicts)
		for _, number := range conflicts {
			changed = append(changed, sent[i][number].Page)
		}
	}
	// Edit may have cut a large change to one page into several replacements in a row.
	return replaced, slices.Compact(changed), err
}

// SplitByLane cuts items into groups that fit one script each, and so are of one lane.
// Within a lane they keep their order.
func SplitByLane[T any](
	items []T, laneOf func(T) bitpage.Lane, weigh func(T) redisrun.Load,
) iter.Seq2[bitpage.Lane, []T] {
	return func(yield func(bitpage.Lane, []T) bool) {
		var byLane [bitpage.Lanes][]T
		for _, item := range items {
			lane := laneOf(item)
			byLane[lane] = append(byLane[lane], item)
		}
		for lane := range bitpage.Lanes {
			for some := range redisrun.Split(byLane[lane], weigh) {
				if !yield(lane, some) {
					return
				}
			}
		}
	}
}
