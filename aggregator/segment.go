package aggregator

import (
	"cmp"
	"context"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Term is the users of one event in one window. The window has no default: a
// zero one fails with ErrBadWindow. For a group such as staff, use Period("all").
type Term struct {
	Event  string // a name or a pattern; "" is the default event
	Window Window
}

// Segment is the users who are in every term of All, in at least one term of
// Any if there are any, and in no term of None. It needs a term in All or Any,
// and may have 64 in all.
type Segment struct{ All, Any, None []Term }

// Segment returns one page of a segment's users. With a cursor, the segment
// is the first page's. Within one process, [Set.And], [Set.Or] and
// [Set.AndNot] do the same without pages.
func (a *Aggregator) Segment(ctx context.Context, segment Segment, paging Paging) (Listing, error) {
	var bad error
	terms := func(terms []Term) []query.Term {
		checked := make([]query.Term, len(terms))
		for i, term := range terms {
			checked[i] = query.Term{Event: cmp.Or(term.Event, DefaultEvent), Window: term.Window.window}
			bad = cmp.Or(bad, ident.CheckSelector(checked[i].Event))
		}
		return checked
	}
	checked := query.Segment{All: terms(segment.All), Any: terms(segment.Any), None: terms(segment.None)}
	switch including := len(segment.All) + len(segment.Any); {
	case bad != nil:
		return Listing{}, bad
	case including == 0 && paging.Cursor == "":
		return Listing{}, fault.New(ErrBadRequest, "the segment includes nobody: give a term in all or any, since none only takes users away")
	case including+len(segment.None) > query.MaxTerms:
		return Listing{}, fault.New(ErrLimitExceeded, "the segment has %d terms: use at most %d", including+len(segment.None), query.MaxTerms)
	}
	return a.list(ctx, checked, paging)
}
