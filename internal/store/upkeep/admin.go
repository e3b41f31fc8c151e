package upkeep

import (
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/store"
)

// Admin runs the operations that destroy data in one namespace. It is safe for concurrent use.
type Admin struct {
	store     *store.Store
	compactor *Compactor
	erases    eraseQueue
	// A process runs one erase pass and one reclaim at a time, which bounds their memory.
	eraseLock   *semaphore.Weighted
	reclaimLock *semaphore.Weighted
}

// NewAdmin does no I/O.
func NewAdmin(s *store.Store, compactor *Compactor) *Admin {
	return &Admin{
		store:       s,
		compactor:   compactor,
		eraseLock:   semaphore.NewWeighted(1),
		reclaimLock: semaphore.NewWeighted(1),
	}
}
