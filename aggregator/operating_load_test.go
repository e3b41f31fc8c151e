package aggregator_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// Each round leaves some names dormant. They wake up in another event, one by one, while the next operations run.
func TestOperationsAtOnceLoseNoMarkOfARunningFleet(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	const rounds, perRound = 3, 60
	ns := forRemovals(t, redistest.Real(t))
	often := aggregator.WithFlushInterval(10 * time.Millisecond)
	writers, operators := []*rig.Process{ns.Start(often), ns.Start(often)}, []*rig.Process{ns.Start(), ns.Start()}
	random := rand.New(rand.NewPCG(14, 0))
	var marked []string
	for round := range rounds {
		dormant, doomed := testkit.Names(fmt.Sprintf("r%d-", round), 0, perRound), testkit.Names(fmt.Sprintf("doomed%d-", round), 0, 20)
		scratch := fmt.Sprint("scratch", round)
		for _, p := range writers { // which leaves the ordinals in their caches
			testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{Event: scratch, IDs: dormant}, aggregator.Marks{Event: "tenant:1", IDs: doomed}))
		}
		testkit.Must(t, operators[0].DropEvent(ctx, scratch))

		var group sync.WaitGroup
		var running atomic.Int64
		for i, operation := range []func(*rig.Process) error{
			func(p *rig.Process) error { _, err := p.Reclaim(ctx); return err },
			func(p *rig.Process) error { return p.ForgetMany(ctx, doomed[:10]) },
			func(p *rig.Process) error { return erasing("tenant:1", doomed[10:]...).run(ctx, p) },
			func(p *rig.Process) error { return p.DropEvent(ctx, "tenant:2") },
			func(p *rig.Process) error { return p.DropEvent(ctx, "tenant:3") },
			func(p *rig.Process) error { return p.Backup(ctx, io.Discard) },
			func(p *rig.Process) error {
				_, err := p.SetKeep(ctx, aggregator.Keep{Days: time.Duration(5+round) * day}, false)
				return err
			},
		} {
			running.Add(1)
			group.Go(func() {
				defer running.Add(-1)
				if err := operation(operators[i%2]); err != nil {
					t.Errorf("round %d, operation %d: %v", round, i, err)
				}
			})
		}
		for i := 0; i < perRound/2 || running.Load() > 0; i++ {
			p, ids := writers[random.IntN(2)], []string{fmt.Sprint(len(marked))}
			if i < perRound/2 {
				ids = append(ids, dormant[i])
			}
			ns.Mark(p, "tenant:1", 0, ids...)
			if err := p.Flush(ctx); !errors.Is(err, aggregator.ErrUnavailable) { // it may have been overtaken too often
				testkit.Must(t, err)
			}
			marked = append(marked, ids...)
		}
		group.Wait()
		for _, p := range writers {
			testkit.Must(t, p.Flush(ctx))
		}
		ns.WantModel(ns.Reader())
	}
	testkit.Get(operators[0].Reclaim(ctx))(t)
	want := slices.DeleteFunc(marked, func(id string) bool { return id[0] != 'r' })
	if have := storedNames(t, ns); !slices.Equal(have, sorted(want)) {
		t.Errorf("the dictionary has %d names, want the %d that woke up", len(have), len(want))
	}
}
