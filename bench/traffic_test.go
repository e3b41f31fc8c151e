package main

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"
)

func TestSkewedTrafficFollowsZipf(t *testing.T) {
	const population, spread, requests = 50, 1000, 500_000
	for _, skew := range []float64{0, 1, 1.5} {
		users := make([]user, requests)
		TrafficPlan{Users: population, Spread: spread, Skew: skew}.build().fill(users, 3, 32)
		got := map[uint32]float64{}
		for _, u := range users {
			got[u.number]++
		}
		var total float64
		for rank := range population {
			total += math.Pow(float64(rank+1), -skew)
		}
		for rank, id := range distinctIDs(population, spread) {
			if want := requests * math.Pow(float64(rank+1), -skew) / total; math.Abs(got[id]-want) > 5*math.Sqrt(want) {
				t.Errorf("skew %v: rank %d sent %v requests, want about %.0f", skew, rank+1, got[id], want)
			}
		}
	}
}

func TestFleetMarksEachUniqueRequestOnce(t *testing.T) {
	const requests = 1001 // not a multiple of the fleet
	fleet := Fleet{Processes: 4, Goroutines: 3}
	var marks int64
	var got exactSet
	var results []RunResult
	discard := tracker{mark: func(context.Context, user) error { return nil }}
	l := load{fleet: fleet, traffic: TrafficPlan{Users: requests, Spread: requests, NoRepeats: true}}
	for process := range fleet.Processes {
		w := &Worker{plan: WorkerPlan{Fleet: fleet, Process: process}, traffic: l.traffic.build(), tracker: discard, sent: make([]int64, fleet.Goroutines)}
		var result RunResult
		if err := w.Run(time.Hour, &result); err != nil {
			t.Fatal(err)
		}
		marks += result.Marks
		results = append(results, result)
	}
	addMarked(&got, l, results)
	if marks != requests || got.count() != requests {
		t.Errorf("%d marks of %d users, want %d of each", marks, got.count(), requests)
	}
}

func TestOneDifferentUserIsAWrongAnswer(t *testing.T) {
	setOf := func(ids ...string) *exactSet {
		var set exactSet
		for _, id := range ids {
			set.add(userOf(id))
		}
		return &set
	}
	want := setOf("7", "ada")
	if err := checkUsers(setOf("ada", "7", "7"), want); err != nil {
		t.Errorf("equal sets: %v", err)
	}
	for _, got := range [][]string{{"7"}, {"ada"}, {"6", "ada"}, {"007", "ada"}, {"7", "ada", "900"}, {"7", "ada", "bob"}} {
		if err := checkUsers(setOf(got...), want); !errors.Is(err, errWrongAnswer) {
			t.Errorf("users %q: error %v, want a wrong answer", got, err)
		}
	}
}
