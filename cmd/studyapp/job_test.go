package main

import (
	"context"
	"iter"
	"maps"
	"net/http"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"
	"go.uber.org/zap/zaptest/observer"
)

func TestACurveIsRecomputedWhenItsLearnerComesOnline(t *testing.T) {
	app, clock := newTestApp(t)
	next, stop := iter.Pull2(app.online.Changes(t.Context()))
	defer stop()
	expectCurves := func(after time.Duration, want ...string) {
		t.Helper()
		clock.Advance(after)
		change, err, _ := next()
		if err != nil {
			t.Fatal(err)
		}
		app.apply(change)
		if got := slices.Sorted(maps.Keys(app.curves)); !slices.Equal(got, want) {
			t.Errorf("users with a curve = %v, want %v", got, want)
		}
	}
	expectCurves(0) // the snapshot

	call(t, app, "ada", "POST /reviews", hola, http.StatusNoContent)
	expectCurves(0, "1")
	expectCurves(time.Hour)

	call(t, app, "ada", "POST /heartbeat", "", http.StatusNoContent)
	expectCurves(0, "1")
	checkRecall(t, get[curve](t, app, "ada", "/curve"), map[int]float64{0: 0.9592, 1: 0.3529})

	call(t, app, "alan", "POST /heartbeat", "", http.StatusNoContent) // who has no cards
	expectCurves(0, "1")
}

func TestTheJobServesThoseWhoWereOnlineAtItsStart(t *testing.T) {
	app, clock := newTestApp(t)
	app.decks["1"] = deck{"hola": {clock.Now(), day}}
	call(t, app, "ada", "POST /heartbeat", "", http.StatusNoContent)
	clock.Advance(0)

	ctx, cancel := context.WithCancel(t.Context())
	app.now = func() time.Time { cancel(); return clock.Now() } // once a curve is computed
	app.followLearners(ctx, zaptest.NewLogger(t))
	if len(app.curves) != 1 {
		t.Errorf("curves = %v, want Ada's", app.curves)
	}
}

func TestTheJobEndsWithTheAggregator(t *testing.T) {
	app, _ := newTestApp(t)
	if err := app.agg.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	core, logged := observer.New(zap.WarnLevel)
	app.followLearners(t.Context(), zap.New(core))
	if logged.Len() != 1 {
		t.Errorf("logged %v, want one warning", logged.All())
	}
}
