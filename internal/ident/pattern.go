package ident

import (
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rollcall/rollcall/internal/fault"
)

// A selector is an event's name, or a pattern: the start of names, and then a star.

// IsPattern tells the two kinds of selector apart.
func IsPattern(selector string) bool { return strings.HasSuffix(selector, "*") }

// Selects reports whether the selector is the event's name, or a pattern that matches it.
func Selects(selector, event string) bool {
	prefix, isPattern := strings.CutSuffix(selector, "*")
	return selector == event || (isPattern && strings.HasPrefix(event, prefix))
}

// SelectsAny reports whether the selector selects any of some events, which are in ascending order.
func SelectsAny(selector string, events []string) bool {
	first, _ := slices.BinarySearch(events, strings.TrimSuffix(selector, "*"))
	return first < len(events) && Selects(selector, events[first])
}

// CheckSelector says why the text is neither a name nor a pattern, or returns nil.
func CheckSelector(text string) error {
	prefix, rest, hasStar := strings.Cut(text, "*")
	if !hasStar {
		return CheckEvent(text)
	}
	if rest != "" {
		return fault.New(fault.ErrBadRequest,
			"event %.80q is not a valid pattern: use the start of a name and then one *, such as course:*", text)
	}
	if err := checkEventStart(prefix); err != nil {
		return fault.New(fault.ErrBadRequest, "event %.80q is not a valid pattern: %w", text, err)
	}
	return nil
}

// PatternOver returns the narrowest pattern that matches all of some events.
func PatternOver(events []string) string {
	first, last := slices.Min(events), slices.Max(events)
	shared := 0
	for shared < min(len(first), len(last)) && first[shared] == last[shared] {
		shared++
	}
	for shared > 0 && shared < len(first) && !utf8.RuneStart(first[shared]) {
		shared--
	}
	return first[:shared] + "*"
}

// Index has a value for each of some selectors, and finds those of an event
// without trying them all. The zero value is empty.
type Index[V any] struct {
	names, prefixes map[string]V
	lengths         []int // of the prefixes, ascending
}

// Set replaces the selector's value.
func (x *Index[V]) Set(selector string, value V) {
	if x.names == nil {
		x.names, x.prefixes = map[string]V{}, map[string]V{}
	}
	prefix, isPattern := strings.CutSuffix(selector, "*")
	if !isPattern {
		x.names[selector] = value
		return
	}
	x.prefixes[prefix] = value
	if i, known := slices.BinarySearch(x.lengths, len(prefix)); !known {
		x.lengths = slices.Insert(x.lengths, i, len(prefix))
	}
}

// Delete takes a selector out.
func (x *Index[V]) Delete(selector string) {
	if prefix, isPattern := strings.CutSuffix(selector, "*"); isPattern {
		delete(x.prefixes, prefix) // its length may stay, since there are few
	} else {
		delete(x.names, selector)
	}
}

// Get returns the value of that very selector, or the zero value.
func (x *Index[V]) Get(selector string) V {
	if prefix, isPattern := strings.CutSuffix(selector, "*"); isPattern {
		return x.prefixes[prefix]
	}
	return x.names[selector]
}

// Selecting yields the value of each selector that selects the event.
func (x *Index[V]) Selecting(event string) iter.Seq[V] {
	return func(yield func(V) bool) {
		if value, found := x.names[event]; found && !yield(value) {
			return
		}
		for _, length := range x.lengths {
			if length > len(event) {
				return
			}
			if value, found := x.prefixes[event[:length]]; found && !yield(value) {
				return
			}
		}
	}
}

// Selects reports whether any selector selects the event.
func (x *Index[V]) Selects(event string) bool {
	for range x.Selecting(event) {
		return true
	}
	return false
}
