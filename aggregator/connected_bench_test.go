package aggregator_test

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/connection"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// BenchmarkFirstUsesOfAMillionConnections reports what each use adds to the heap, and the longest
// that a question about another event waits meanwhile. Run it with -benchtime 1x.
func BenchmarkFirstUsesOfAMillionConnections(b *testing.B) {
	const users, rooms, holders = 1_000_000, 10_000, 20
	for _, ids := range []string{"integers", "UUIDs"} {
		b.Run(ids, func(b *testing.B) {
			s := redistest.Real(b)
			others := connection.NewHolders(rig.Store(s.Client(), time.Now), config.Default().Connections)
			defer others.Close()
			for holder := range holders {
				batch := connection.Batch{Holder: connection.SessionHolder(fmt.Sprint(holder)), Lease: time.Hour}
				for user := holder; user < users; user += holders {
					batch.Join = append(batch.Join, connection.Pair{Event: fmt.Sprint("room:", user%rooms), User: idSpellings[ids](user)})
				}
				testkit.Get(others.Apply(ctx, batch))(b)
			}

			p := rig.Start(b, s.Client())
			all, connected := p.In("room:*"), aggregator.Connected()
			keepOpen := func(changes iter.Seq2[aggregator.Change, error]) {
				next, stop := iter.Pull2(changes)
				b.Cleanup(stop)
				_, err, _ := next()
				testkit.Must(b, err)
			}
			use := func(name string, first func()) { measureFirstUse(b, name, p.In("lobby"), first) }
			use("load", func() { testkit.Get(p.CountEach(ctx, connected, "room:*"))(b) })
			use("by-event", func() { keepOpen(all.ChangesByEventOf(ctx, connected, nil)) })
			use("index", func() { keepOpen(all.ChangesByEventOf(ctx, connected, []string{idSpellings[ids](7)})) })
			use("union", func() { testkit.Get(all.Count(ctx, connected))(b) })
			use("view", func() { testkit.Get(ready(all.Live(connected)).Count())(b) })
		})
	}
}

func measureFirstUse(b *testing.B, name string, other *aggregator.Event, first func()) {
	heapBefore, began := heapInUse(), time.Now()
	asking, stop := context.WithCancel(ctx)
	var longestWait time.Duration
	var asker sync.WaitGroup
	asker.Go(func() {
		for asking.Err() == nil {
			asked := time.Now()
			if _, err := other.Count(ctx, aggregator.Connected()); err != nil {
				b.Error(err)
			}
			longestWait = max(longestWait, time.Since(asked))
			time.Sleep(5 * time.Millisecond)
		}
	})
	first()
	took := time.Since(began)
	stop()
	asker.Wait()
	b.Logf("%-8s %5d ms, %4d MB, others wait up to %4d ms",
		name, took.Milliseconds(), (heapInUse()-heapBefore)>>20, longestWait.Milliseconds())
}
