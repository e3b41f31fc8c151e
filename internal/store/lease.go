package store

import (
	"context"
	_ "embed"
	"errors"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
)

var (
	// LeaseLua is the helper through which every script reads and takes a lease.
	//
	//go:embed lua/lease.lua
	LeaseLua string
	//go:embed lua/take_lease.lua
	takeLeaseLua string

	takeLeaseScript = NewScript(LeaseLua, takeLeaseLua)
)

// ErrNotYet means that another process has the lease on a task. Try again in a few seconds.
var ErrNotYet = errors.New("another process is at work")

// Lease leaves a task to the process that has begun it. It is a field of the meta that says when, by Redis's clock,
// a process was last at work. A lease only saves work: every task must be correct if two processes do it at once.
type Lease struct {
	field  string
	length time.Duration
}

// The tasks that have a lease in the meta.
var (
	KeepLease       = Lease{field: keepLeaseField, length: 30 * time.Second}
	ReclaimLease    = Lease{field: reclaimLeaseField, length: 30 * time.Second}
	RemoveTTLsLease = Lease{field: noTTLLeaseField, length: time.Minute}
	SummaryLease    = Lease{field: "summary_lease", length: 20 * time.Second}

	ConnectionErasesLease = Lease{field: "connection_erases_lease", length: 3 * time.Second}
)

// TakeLease fails with ErrNotYet while another process has the lease.
func (s *Store) TakeLease(ctx context.Context, lease Lease) error {
	call := takeLeaseScript.Call([]string{s.Keys.Meta()}, lease.field, int(lease.length.Seconds()))
	var isTaken bool
	if err := s.Redis.RunOne(ctx, call, &isTaken); err != nil {
		return err
	}
	if !isTaken {
		return ErrNotYet
	}
	return nil
}

// RenewLease takes the lease from whoever has it.
func (s *Store) RenewLease(ctx context.Context, lease Lease) error {
	lease.length = 0 // so that it counts as run out
	return s.TakeLease(ctx, lease)
}

// HoldLease is TakeLease, and then keeps renewing the lease until stop is called.
func (s *Store) HoldLease(ctx context.Context, lease Lease) (stop func(), err error) {
	if err := s.TakeLease(ctx, lease); err != nil {
		return nil, err
	}
	holding, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for redisrun.Sleep(holding, lease.length/3) {
			_ = s.RenewLease(holding, lease) // at worst, another process begins too
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}, nil
}

// EndLease lets the next process begin at once. It reports no error, since the lease runs out anyway.
func (s *Store) EndLease(ctx context.Context, lease Lease) {
	if found, err := s.ReadMetadata(ctx); err == nil {
		_ = s.setMeta(ctx, &found.Meta, lease.field, "0")
	}
}
