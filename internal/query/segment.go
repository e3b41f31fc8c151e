package query

import (
	"cmp"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
)

// Term is the users of one event, or of all that a pattern matches, in one window.
type Term struct {
	Event  string
	Window calendar.Window
}

// Segment is the users who are in every term of All, in at least one of Any
// if it has any, and in none of None. Each term needs a window.
type Segment struct{ All, Any, None []Term }

// formula is a segment whose windows are resolved.
type formula struct {
	sources  []source // those of All, then Any, then None
	all, any int
	quotas   map[int]quotaTerm // by source
}

func (f *formula) add(m moment, s source, quota calendar.MinSteps) (err error) {
	if quota != (calendar.MinSteps{}) {
		f.quotas[len(f.sources)], err = m.quotaTerm(s, quota)
	}
	f.sources = append(f.sources, s)
	return err
}

func (m moment) source(term Term, fallback calendar.Window) (source, error) {
	cover, err := m.Resolve(cmp.Or(term.Window, fallback), m.now)
	return source{Event: term.Event, Cover: cover}, err
}

func (m moment) formula(segment Segment) (formula, error) {
	f := formula{all: len(segment.All), any: len(segment.Any), quotas: map[int]quotaTerm{}}
	for _, term := range slices.Concat(segment.All, segment.Any, segment.None) {
		window, quota := term.Window.CutMinSteps()
		if window == (calendar.Window{}) {
			return formula{}, fault.New(fault.ErrBadWindow,
				"the term for event %q has no window: give it last, from or period, such as period=all for everybody who has a mark in it, or last=5m for those who are online", term.Event)
		}
		// A term without a quota has no step, and f.add refuses a bad one.
		if step, err := quota.Check(); err == nil {
			if err := m.CheckStep(window, step, m.now); err != nil {
				return formula{}, err
			}
		}
		cover, err := m.Resolve(window, m.now)
		if err == nil {
			err = f.add(m, source{Event: term.Event, Cover: cover}, quota)
		}
		if err != nil {
			return formula{}, err
		}
	}
	return f, nil
}

// span reaches from the earliest start of the sources to their latest end.
func (f formula) span() calendar.Span {
	span := f.sources[0].Span
	for _, s := range f.sources {
		span = calendar.Span{Start: min(span.Start, s.Start), End: max(span.End, s.End)}
	}
	return span
}

// apply combines one page of each source.
func (f formula) apply(users []*roaring.Bitmap) *roaring.Bitmap {
	required := slices.Clone(users[:f.all])
	if f.any > 0 {
		required = append(required, bitpage.Union(users[f.all:f.all+f.any]))
	}
	result := required[0]
	for _, other := range required[1:] {
		result = roaring.And(result, other)
	}
	for _, excluded := range users[f.all+f.any:] {
		result = roaring.AndNot(result, excluded)
	}
	return result
}

// listingBytes is what listing some of the formula's users holds.
func (f formula) listingBytes(limit int) int64 {
	bytes := len(f.sources)*pageBytes + limit*idBytes
	if len(f.quotas) > 0 {
		bytes += visitsBytes + quotaPages*pageBytes
	}
	for _, term := range f.quotas {
		bytes += len(term.sources) * sourceBytes
	}
	return int64(bytes)
}
