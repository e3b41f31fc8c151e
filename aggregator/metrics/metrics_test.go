package metrics_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/aggregator/metrics"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// scrape returns each sample by its name and its label's value, as in "active_users review".
func scrape(t *testing.T, collector prometheus.Collector) map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	samples := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := strings.TrimPrefix(family.GetName(), "rollcall_")
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			samples[name] = metric.GetGauge().GetValue() + metric.GetCounter().GetValue() + metric.GetSummary().GetSampleSum()
			for _, bucket := range metric.GetHistogram().GetBucket() {
				samples[fmt.Sprint(name, " ", bucket.GetUpperBound())] = float64(bucket.GetCumulativeCount())
			}
		}
	}
	return samples
}

func want(t *testing.T, samples, values map[string]float64, absent ...string) {
	t.Helper()
	for name, value := range values {
		if got, present := samples[name]; !present || got != value {
			t.Errorf("%s = %v (present: %v), want %v", name, got, present, value)
		}
	}
	for _, name := range absent {
		if got, present := samples[name]; present {
			t.Errorf("%s = %v, want it left out", name, got)
		}
	}
}

func TestTheFiguresFollowTheAggregator(t *testing.T) {
	redistest.Slow(t)
	agg, clock := aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour), aggregator.WithMaxNames(77), aggregator.WithMaxEvents(5))
	if err := agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: []string{"1", "ann"}}, aggregator.Marks{Event: "review", IDs: []string{"1"}}); err != nil {
		t.Fatal(err)
	}
	if agg.Mark(3) != nil || agg.MarkString("") == nil {
		t.Fatal("want 3 accepted and the empty ID refused")
	}
	collector := metrics.NewCollector(agg)
	want(t, scrape(t, collector), map[string]float64{
		"active_users active": 3, "active_users review": 1, "named_events": 1, "pending_marks": 1, "flush_marks": 3,
		"refused_marks_total bad_id": 1, "refused_marks_total buffer_full": 0, "redis_reachable": 1, "flush_failures_total": 0,
		"names": 1, "max_names": 77, "max_events": 5, "flush_latency_seconds 30": 1,
	})
	if problems, err := testutil.CollectAndLint(collector); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v, %v", problems, err)
	}

	clock.Advance(2 * time.Minute)
	redistest.Eventually(t, time.Minute, func() error {
		if packed := scrape(t, collector)["packed_pages_total"]; packed < 2 { // those of 1 and ann; review has only a sheet
			return fmt.Errorf("%v pages are packed", packed)
		}
		return nil
	})
}

func TestAScrapeLeavesNothingRunning(t *testing.T) {
	client := redistest.Mini(t).Client()
	redistest.UnderFakeTime(t, client).Run(func(t *testing.T) {
		agg, err := aggregator.New(client, aggregator.WithLogger(zap.NewNop()))
		if err != nil {
			t.Fatal(err)
		}
		defer agg.Close(cancelled())
		collector := metrics.NewCollector(agg)
		for users := 1; users <= 2; users++ { // the second scrape must not get the first one's count
			if err := agg.Mark(int64(users)); err != nil {
				t.Fatal(err)
			}
			want(t, scrape(t, collector), map[string]float64{"active_users active": float64(users)})
		}
		queries := agg.Stats().Queries
		time.Sleep(30 * time.Second)
		if later := agg.Stats().Queries; later != queries {
			t.Errorf("%d queries ran after the scrapes", later-queries)
		}
	})
}

func TestManyEventsAreReportedOnlyByName(t *testing.T) {
	agg, _ := aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour))
	for i := range 101 {
		if err := agg.MarkBatch(aggregator.Marks{Event: fmt.Sprint("e", i), IDs: []string{"1"}}); err != nil {
			t.Fatal(err)
		}
	}
	want(t, scrape(t, metrics.NewCollector(agg)), map[string]float64{"named_events": 101, "active_users active": 0}, "active_users e7")
	want(t, scrape(t, metrics.NewCollector(agg, "e7", "active")), map[string]float64{"active_users e7": 1}, "active_users e8")
}

func TestAWideEventNameIsItsOwnLabel(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	samples := map[string]float64{}
	for _, event := range []string{`Say "hi"\n`, "course:日本語", strings.Repeat("😀", 64)} {
		if err := agg.MarkBatch(aggregator.Marks{Event: event, IDs: []string{"1"}}); err != nil {
			t.Fatal(err)
		}
		samples["active_users "+event] = 1
	}
	want(t, scrape(t, metrics.NewCollector(agg)), samples)
}

func TestABadEventNameFailsTheRegistration(t *testing.T) {
	agg, _ := aggregatortest.New(t)
	err := prometheus.NewRegistry().Register(metrics.NewCollector(agg, "fine", "lesson,completed"))
	if err == nil || !strings.Contains(err.Error(), "lesson,completed") {
		t.Errorf("error = %v, want one that names the event", err)
	}
}

func TestAnOutageLeavesCountsOutInsteadOfAtZero(t *testing.T) {
	redistest.Slow(t)
	server := redistest.Mini(t)
	agg, err := aggregator.New(server.Client())
	if err != nil {
		t.Fatal(err)
	}
	defer agg.Close(cancelled())
	server.Kill()
	if agg.Mark(1) != nil || agg.Flush(t.Context()) == nil {
		t.Fatal("want the mark accepted and the flush failed")
	}
	samples := scrape(t, metrics.NewCollector(agg))
	want(t, samples, map[string]float64{"redis_reachable": 0, "pending_marks": 1, "query_failures_total": 1, "query_latency_seconds 30": 1},
		"active_users active", "names", "journal_unfolded_bytes", "journal_unfolded_seconds")
	if samples["flush_failures_total"] < 1 || samples["oldest_pending_seconds"] <= 0 {
		t.Errorf("samples = %v", samples)
	}
}

func cancelled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestTheConnectionsOfTheProcessAreCounted(t *testing.T) {
	agg, clock := aggregatortest.New(t)
	agg.Connect(1)
	agg.Connect(1)
	agg.Connect(2)()
	clock.Advance(0)
	want(t, scrape(t, metrics.NewCollector(agg)), map[string]float64{"connections": 2, "connections_delivered": 1})
}
