package failuretest

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var (
	seed = flag.Uint64("seed", 1, "chooses where folders are killed and paused")

	errKilled = errors.New("the process was killed")
)

// mishap is what befalls one fold, which carries it in its context.
type mishap struct {
	// It strikes in this round trip, after this share of its scripts.
	trip  int64
	share float64
	// pause returns when the fold may go on. If it is nil, the fold is killed.
	pause func()

	trips            atomic.Int64
	wrote, dead      atomic.Bool
	struckHalfFolded *atomic.Uint64
}

type mishapKey struct{}

// bringMishap is a redistest.PipelineHook that brings about the mishap in a context.
func bringMishap(ctx context.Context, commands []redis.Cmder, next redis.ProcessPipelineHook) error {
	m, _ := ctx.Value(mishapKey{}).(*mishap)
	if m == nil {
		return next(ctx, commands)
	}
	ctx = context.WithValue(ctx, mishapKey{}, nil) // a new connection's handshake is spared
	send := func(commands []redis.Cmder) error {
		if m.dead.Load() {
			for _, command := range commands {
				command.SetErr(errKilled)
			}
			return errKilled
		}
		if len(commands) == 0 {
			return nil
		}
		err := next(ctx, commands)
		if slices.ContainsFunc(commands, func(c redis.Cmder) bool { return isFold(c) && c.Err() == nil }) {
			m.wrote.Store(true)
		}
		return err
	}
	if m.trips.Add(1) != m.trip {
		return send(commands)
	}
	cut := int(m.share * float64(len(commands)))
	err := send(commands[:cut])
	if m.wrote.Load() && isFold(commands[cut]) {
		m.struckHalfFolded.Add(1)
	}
	if m.pause == nil {
		m.dead.Store(true)
	} else {
		m.pause()
		ctx = context.WithoutCancel(ctx) // the rest arrives even if its sender has given up
	}
	if later := send(commands[cut:]); err == nil {
		err = later
	}
	return err
}

func isFold(command redis.Cmder) bool { return namesKeys(command, "}:journal", "}:busy", "}:receipt:") }

// startFolders adds two folders to the fleet, of which one is killed in each fold and one paused.
// It returns once each has been struck between writing sheets and moving the fold mark.
func (f *fleet) startFolders() (stop func()) {
	f.t.Helper()
	var stops []func()
	var struck [2]atomic.Uint64
	for i, paused := range []bool{false, true} {
		rdb, random := f.ns.Redis.Connect(), rand.New(rand.NewPCG(*seed, uint64(i)))
		rdb.AddHook(redistest.PipelineHook(bringMishap))
		folder := rig.Compactor(rdb, f.ns.Clock.Now)
		stops = append(stops, repeat(f.t, loadPause/4, func() {
			lately := max(0, int(f.rounds.Load())-1-random.IntN(10))
			marked := usersOf(lately, random.IntN(fleetSize))[events[random.IntN(len(events))]]
			lanes := bitpage.LaneOf(marked[random.IntN(len(marked))]).Set()
			// A fold reads the meta, claims, reads, writes and finishes. Most mishaps are for the last two.
			m := &mishap{trip: []int64{2, 3, 4, 4, 5, 5, 5, 6}[random.IntN(8)], share: random.Float64(), struckHalfFolded: &struck[i]}
			rounds, overtaken := random.Uint64N(3), random.IntN(2) == 0
			if paused {
				m.pause = func() {
					f.letRoundsPass(rounds)
					if overtaken {
						_ = f.compactor.Fold(ctx, lanes)
					}
				}
			}
			_ = folder.Fold(context.WithValue(ctx, mishapKey{}, m), lanes) // it may fail, but not lose anybody
		}))
	}
	redistest.Eventually(f.t, generous, func() error {
		if struck[0].Load() == 0 || struck[1].Load() == 0 {
			return errors.New("no folder has been both killed and paused between a fold's scripts")
		}
		return nil
	})
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
