package upkeep

import "github.com/rollcall/rollcall/internal/store"

// Keeper joins the parts for the tests that are not ported to them yet.
type Keeper struct {
	*store.Store
	*Compactor
	*Admin
}

// New does no I/O.
func New(s *store.Store) *Keeper {
	compactor := NewCompactor(s)
	return &Keeper{s, compactor, NewAdmin(s, compactor)}
}
