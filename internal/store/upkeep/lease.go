package upkeep

import (
	"context"
	_ "embed"
	"sync"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var (
	//go:embed lua/lease.lua
	leaseLua string

	leaseScript = store.NewScript(leaseLua)
)

// lease keeps other processes from a task that one is working on. It only saves work.
type lease struct {
	field  store.LeaseField
	length time.Duration
}

// takeLease fails with ErrNotYet while another process has the lease.
func (k *Keeper) takeLease(ctx context.Context, l lease) error {
	var taken bool
	err := k.Redis.RunOne(ctx, leaseScript.Call([]string{k.Keys.Meta()}, string(l.field), int(l.length.Seconds())), &taken)
	if err == nil && !taken {
		return ErrNotYet
	}
	return err
}

// endLease lets the next process begin at once. If it fails, the lease runs out.
func (k *Keeper) endLease(ctx context.Context, l lease) {
	if found, err := k.ReadMetadata(ctx); err == nil {
		_ = k.EndLease(ctx, &found.Meta, l.field)
	}
}

// holdLease renews a lease until stop is called.
func (k *Keeper) holdLease(ctx context.Context, l lease) (stop func()) {
	holding, cancel := context.WithCancel(ctx)
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for redisrun.Sleep(holding, l.length/3) {
			_ = k.renewLease(holding, l) // or else another process begins too
		}
	})
	return func() {
		cancel()
		renewer.Wait()
	}
}

// renewLease takes the lease from whoever has it.
func (k *Keeper) renewLease(ctx context.Context, l lease) error {
	return k.takeLease(ctx, lease{field: l.field})
}
