package main

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyLearnersActiveInTheLastTwoHoursGetACurve(t *testing.T) {
	app, clock := newTestApp(t)
	expectCurves := func(want ...string) {
		t.Helper()
		refresh(t, app)
		if got := slices.Sorted(maps.Keys(app.curves)); !slices.Equal(got, want) {
			t.Errorf("users with a curve = %v, want %v", got, want)
		}
	}

	call(t, app, "ada", "POST /reviews", hola, http.StatusNoContent)
	clock.Advance(3 * time.Minute)
	call(t, app, "grace", "POST /reviews", hola, http.StatusNoContent)
	call(t, app, "alan", "GET /curve", "", http.StatusNotFound) // active, but has no cards
	expectCurves("1", "2")

	clock.Advance(119 * time.Minute) // Ada was seen 122 minutes ago, Grace 119
	expectCurves("2")

	clock.Advance(time.Hour)
	expectCurves()

	call(t, app, "ada", "POST /heartbeat", "", http.StatusNoContent)
	expectCurves("1")
}

func TestEveryRunsOncePerIntervalUntilCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 210*time.Second)
		defer cancel()
		runs := 0
		every(ctx, time.Minute, func() { runs++ })
		if runs != 3 {
			t.Errorf("ran %d times in 3.5 intervals, want 3", runs)
		}
	})
}
