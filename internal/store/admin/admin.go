// Package admin has the operations that destroy data: erasing users (erase.go), dropping an event (drop.go),
// reclaiming unused names (reclaim.go), and changing the retention (keep.go).
//
// Each goes in bounded steps, which its file takes in order. It may stop after any of them, and is safe to run again.
package admin

import (
	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
)

// Admin runs the operations that destroy data in one namespace. It is safe for concurrent use.
type Admin struct {
	store     *store.Store
	compactor *compact.Compactor
	erases    eraseQueue
	// A process runs one erase pass and one reclaim at a time, which bounds their memory.
	eraseLock   *semaphore.Weighted
	reclaimLock *semaphore.Weighted
}

// New does no I/O.
func New(s *store.Store, compactor *compact.Compactor) *Admin {
	return &Admin{
		store:       s,
		compactor:   compactor,
		eraseLock:   semaphore.NewWeighted(1),
		reclaimLock: semaphore.NewWeighted(1),
	}
}
