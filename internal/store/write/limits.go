package write

import (
	"context"

	"github.com/rollcall/rollcall/internal/store"
)

// Limits is the most names and named events that a namespace may get.
type Limits struct {
	Names, Events int
	// NamesFitMemory lowers Names to what half of Redis's memory limit holds.
	NamesFitMemory bool
}

// uuidLength is that of a usual name.
const uuidLength = 36

// Now returns the limits that apply to the store's servers, for names as long as a UUID.
func (l Limits) Now(ctx context.Context, s *store.Store) Limits {
	return Limits{Names: l.mostNames(ctx, s, uuidLength), Events: l.Events}
}

func (l Limits) mostNames(ctx context.Context, s *store.Store, length int) int {
	if !l.NamesFitMemory {
		return l.Names
	}
	memory := s.Memory(ctx)
	if memory == 0 {
		return l.Names
	}
	return int(min(int64(l.Names), memory/2/store.NameBytes(max(length, uuidLength))))
}
