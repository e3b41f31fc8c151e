package live

import (
	"slices"
	"sync"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
)

// markRoutes finds the views that a mark concerns, however many others there are.
// It is safe for concurrent use, and the zero value is empty.
type markRoutes struct {
	// mu may be taken under the buffer's lock.
	mu         sync.Mutex
	bySelector ident.Index[[]*View]
	views      int
}

// add returns the number of views afterwards.
func (r *markRoutes) add(v *View) (views int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	selector := v.term().Event
	r.bySelector.Set(selector, append(r.bySelector.Get(selector), v))
	r.views++
	return r.views
}

// remove takes out a view that has been added, and returns the number of views afterwards.
func (r *markRoutes) remove(v *View) (views int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	selector := v.term().Event
	others := slices.DeleteFunc(r.bySelector.Get(selector), func(other *View) bool { return other == v })
	if len(others) > 0 {
		r.bySelector.Set(selector, others)
	} else {
		r.bySelector.Delete(selector)
	}
	r.views--
	return r.views
}

// mark hands a mark to its views.
func (r *markRoutes) mark(mark buffer.Heard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for views := range r.bySelector.Selecting(mark.Event) {
		for _, v := range views {
			v.mark(mark)
		}
	}
}

// concerns reports whether any view may have the users of an entry.
func (r *markRoutes) concerns(entry buffer.Entry) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for views := range r.bySelector.Selecting(entry.Event) {
		if slices.ContainsFunc(views, func(v *View) bool { return v.mayHave(entry) }) {
			return true
		}
	}
	return false
}
