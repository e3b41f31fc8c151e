package query

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// MaxFilterEvents is the most events and patterns that a filter may have.
const MaxFilterEvents = 64

// Filter limits a question to some users, by the groups that they are in. A group is an event or a pattern, and
// its members are all who have a mark there at any time that is kept. The zero value lets everybody pass.
//
// Filters with the same groups are equal, so one can be part of the key under which an answer is shared.
type Filter struct {
	// A user must be in each group of only, and in none of except. Both are as [ListOf] returns them.
	only, except string
}

// With returns the filter with more groups. Either list may be empty.
func (f Filter) With(only, except []string) (Filter, error) {
	only, except = sortedUnion(f.Only(), only), sortedUnion(f.Except(), except)
	if groups := len(only) + len(except); groups > MaxFilterEvents {
		return Filter{}, fault.New(fault.ErrLimitExceeded,
			"only and except have %d events together: use at most %d, or a pattern such as bot:*", groups, MaxFilterEvents)
	}
	for _, selector := range slices.Concat(only, except) {
		if err := ident.CheckSelector(selector); err != nil {
			return Filter{}, fault.New(fault.ErrBadRequest, "only and except take events and patterns: %w", err)
		}
	}
	return Filter{only: ListOf(only), except: ListOf(except)}, nil
}

// IsZero reports whether the filter has no groups.
func (f Filter) IsZero() bool { return f == Filter{} }

// Only returns, sorted, the groups that a user must be in.
func (f Filter) Only() []string { return splitList(f.only) }

// Except returns, sorted, the groups that a user must not be in.
func (f Filter) Except() []string { return splitList(f.except) }

func splitList(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

// String describes the filter for a message.
func (f Filter) String() string { return "only {" + f.only + "} except {" + f.except + "}" }

// filterJSON is a filter within a cursor.
type filterJSON struct {
	Only   []string `json:"o,omitempty"`
	Except []string `json:"x,omitempty"`
}

// MarshalJSON is for cursors.
func (f Filter) MarshalJSON() ([]byte, error) {
	return json.Marshal(filterJSON{Only: f.Only(), Except: f.Except()})
}

// UnmarshalJSON refuses what [Filter.With] does.
func (f *Filter) UnmarshalJSON(text []byte) (err error) {
	var groups filterJSON
	if err := json.Unmarshal(text, &groups); err != nil {
		return err
	}
	*f, err = Filter{}.With(groups.Only, groups.Except)
	return err
}
