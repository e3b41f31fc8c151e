package intake

import "github.com/rollcall/rollcall/internal/fault"

// explainedPerKind is how many IDs keep their error's message. The others keep only
// its kind, since a message can be a hundred times as long as the ID that it is about.
const explainedPerKind = 100

// Refusals says why some IDs of a batch were refused. An ID's position counts
// through all the items of the batch. The zero value holds none.
type Refusals struct {
	reasons []error // by position
	byKind  map[error]int
}

// Add refuses the IDs from a position on, except those that have a reason already.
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
		if r.byKind[kind]++; r.byKind[kind] > explainedPerKind {
			reason = kind
		}
		r.reasons[i] = reason
	}
}

// Reason returns nil for an ID that was not refused.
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
func (r *Refusals) Len() (total int) {
	for _, count := range r.byKind {
		total += count
	}
	return total
}
