package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestACurveIsRecomputedWhenItsLearnerComesBack(t *testing.T) {
	app, clock := newTestApp(t)
	go func() { _ = app.keepCurvesFresh(t.Context()) }()
	clock.AwaitConsumers(1)

	call(t, app, "ada", "POST /reviews", hola, http.StatusNoContent)
	clock.Advance(time.Hour)
	call(t, app, "ada", "POST /heartbeat", "", http.StatusNoContent)
	call(t, app, "alan", "POST /heartbeat", "", http.StatusNoContent) // who has no cards
	clock.Advance(10 * time.Minute)
	call(t, app, "ada", "POST /heartbeat", "", http.StatusNoContent) // too soon to be an arrival
	clock.Advance(0)

	checkRecall(t, get[curve](t, app, "ada", "/curve"), map[int]float64{0: 0.9592, 1: 0.3529})
	call(t, app, "alan", "GET /curve", "", http.StatusNotFound)
}

func TestThreeWorkersHandleEachLearnerOnceThoughOneRestarts(t *testing.T) {
	server := redistest.Real(t)
	learners := append(testkit.Numbers(1, 1500), "ann", "bob")
	var computed atomic.Int64
	var workers []*app

	// startWorker calls onCurve for each curve. Its stop is a clean shutdown of the process.
	startWorker := func(ctx context.Context, onCurve func()) (stop func()) {
		agg := testkit.Get(aggregator.New(server.Client(), aggregator.WithFlushInterval(50*time.Millisecond)))(t)
		worker := testkit.Get(newApp(agg, func() time.Time {
			computed.Add(1)
			onCurve()
			return time.Now()
		}))(t)
		for _, id := range learners {
			worker.decks[id] = deck{"hola": {time.Now(), day}}
		}
		workers = append(workers, worker)
		ctx, cancel := context.WithCancel(ctx)
		result := make(chan error, 1)
		go func() { result <- worker.keepCurvesFresh(ctx) }()
		stop = sync.OnceFunc(func() {
			cancel()
			testkit.Must(t, <-result)
			testkit.Must(t, agg.Close(context.Background()))
		})
		t.Cleanup(stop)
		return stop
	}

	// The first worker is told to stop amid a batch. The others hold on until then, so that it gets one.
	untilRestart, restart := context.WithTimeout(t.Context(), time.Minute)
	defer restart()
	curvesOfFirst := 0
	stopFirst := startWorker(untilRestart, func() {
		curvesOfFirst++
		if curvesOfFirst == 100 {
			restart()
		}
	})
	awaitRestart := func() { <-untilRestart.Done() }
	stops := []func(){startWorker(t.Context(), awaitRestart), startWorker(t.Context(), awaitRestart)}
	site := workers[1].agg
	awaitGroup := func(wantComputed int) {
		redistest.Eventually(t, 45*time.Second, func() error { // less than a lease, which a clean stop must not need
			done := int(computed.Load())
			groups, err := site.ArrivalGroups(t.Context())
			if err == nil && (len(groups) != 1 || done < wantComputed || groups[0].Waiting+groups[0].Unacknowledged > 0) {
				return fmt.Errorf("%d curves are computed, and the groups are %+v", done, groups)
			}
			return err
		})
	}
	awaitGroup(0)
	testkit.Must(t, site.MarkBatchSync(t.Context(), aggregator.Marks{IDs: learners}))
	awaitRestart()
	stopFirst()
	stops = append(stops, startWorker(t.Context(), func() {}))
	awaitGroup(len(learners))
	for _, stop := range stops {
		stop()
	}

	var handled []string
	for _, worker := range workers {
		handled = slices.AppendSeq(handled, maps.Keys(worker.curves))
	}
	testkit.Must(t, testkit.SameUsers(handled, learners))
	if computed.Load() != 1502 || curvesOfFirst != 100 {
		t.Errorf("%d curves were computed, %d of them before the restart; want 1,502 and 100", computed.Load(), curvesOfFirst)
	}
}
