package main

import (
	"math"
	"testing"
	"time"
)

func checkRecall(t *testing.T, got curve, wantByDay map[int]float64) {
	t.Helper()
	if len(got.Points) != 8 {
		t.Fatalf("curve has %d points, want today and 7 more days", len(got.Points))
	}
	for days, want := range wantByDay {
		if p := got.Points[days]; p.InDays != days || !(math.Abs(p.Recall-want) < 1e-4) {
			t.Errorf("point %d = %+v, want a recall of %v", days, p, want)
		}
	}
}

func TestForgettingCurve(t *testing.T) {
	type review struct {
		card     string
		recalled bool
		daysAgo  int
	}
	tests := map[string]struct {
		reviews []review
		want    map[int]float64
	}{
		"a new card falls to 1/e in a day": {
			[]review{{"hola", true, 0}},
			map[int]float64{0: 1, 1: 0.3679, 2: 0.1353, 7: 0.0009},
		},
		"each recall doubles the stability": {
			[]review{{"hola", true, 3}, {"hola", true, 2}, {"hola", true, 0}},
			map[int]float64{0: 1, 1: 0.7788, 4: 0.3679},
		},
		"forgetting starts over": {
			[]review{{"hola", true, 3}, {"hola", true, 2}, {"hola", false, 0}},
			map[int]float64{0: 1, 1: 0.3679},
		},
		"cards are averaged, each from its own review": {
			[]review{{"hola", true, 1}, {"adios", true, 0}},
			map[int]float64{0: 0.6839, 1: 0.2516},
		},
	}
	now := time.Date(2026, 3, 8, 12, 0, 0, 0, time.UTC)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			cards := deck{}
			for _, r := range test.reviews {
				cards.review(r.card, r.recalled, now.AddDate(0, 0, -r.daysAgo))
			}
			checkRecall(t, cards.forgettingCurve(now), test.want)
		})
	}
}

func TestStabilityStopsAtAYear(t *testing.T) {
	cards, now := deck{}, time.Now()
	for range 100 {
		cards.review("hola", true, now)
	}
	checkRecall(t, cards.forgettingCurve(now), map[int]float64{7: 0.9810})
}
