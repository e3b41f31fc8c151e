// Package intake says which IDs of a batch were refused.
package intake

import "github.com/rollcall/rollcall/internal/fault"

// explainedPerKind is how many IDs keep their error's message. The others keep only
// its kind, since a message can be a hundred times as long as the ID that it is about.
const explainedPerKind = 100

// Refusals says which IDs of a batch [Aggregator.MarkPartial] has refused, and why. An ID's position
// counts from 0 through all the items of the batch. The zero value holds none.
// It is not safe for concurrent use.
type Refusals struct {
	reasons []error // by position
	byKind  map[error]int
}

// Add refuses count IDs from a position on, except those that have a reason already. A caller that
// decodes a batch can so refuse the IDs that it cannot read, and leave the others at their positions.
// The reason should be one of this package's Err values.
func (r *Refusals) Add(position, count int, reason error) {
	if r.byKind == nil {
		r.byKind = map[error]int{}
	}
	for len(r.reasons) < position+count {
		r.reasons = append(r.reasons, nil)
	}
	kind := fault.KindOf(reason)
	for i := position; i < position+count; i++ {
		if r.reasons[i] != nil {
			continue
		}
		r.byKind[kind]++
		if r.byKind[kind] > explainedPerKind {
			reason = kind
		}
		r.reasons[i] = reason
	}
}

// Reason returns why the ID at a position was refused, or nil if it was not. Past the first
// 100 of a kind, such as ErrBadID, the error is that kind alone and does not name the value.
func (r *Refusals) Reason(position int) error {
	if position >= len(r.reasons) {
		return nil
	}
	return r.reasons[position]
}

// Kinds yields each kind of error with the number of IDs that it refused.
func (r *Refusals) Kinds(yield func(kind error, count int) bool) {
	for kind, count := range r.byKind {
		if !yield(kind, count) {
			return
		}
	}
}

// Len returns the number of refused IDs.
func (r *Refusals) Len() int {
	total := 0
	for _, count := range r.byKind {
		total += count
	}
	return total
}
