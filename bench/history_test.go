package main

import (
	"slices"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestWrongAnswerFailsEachPartOverAnArchive(t *testing.T) {
	t.Parallel()
	old := &archive{days: make([]exactSet, 58)} // as in tinyHistory
	for part, day := range map[historyPart]int{stepsPart: 0, engagementPart: 57} {
		t.Run(string(part), func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			bench(t, tinyHistory+" --parts "+string(part), func(prefix string) {
				plant(t, server.Client(), prefix+":rollcall", old.timeOf(day), aggregator.DefaultEvent, 900_000)
			}, "--redis", server.URL()).mustExit(t, exitFailure, "wrong answer: cell 0")
		})
	}
}

func TestExactEngagement(t *testing.T) {
	days := make([]exactSet, 4)
	for i, users := range [][]uint32{{1, 2, 70}, {2, 3}, {2, 70, 200}, {3}} {
		days[i].addNumbers(users)
	}
	for name, c := range map[string]struct{ got, want []int }{
		"frequency":              {exactFrequency(days), []int{2, 2, 1, 0}},
		"at least":               {exactAtLeast(days, 2), []int{3}},
		"rolling":                {exactRolling(days, 0, 2), []int{3, 4, 4, 4}},
		"lifecycle":              {exactLifecycle(days, 2), []int{1, 1, 1, 1, 0, 0, 1, 3}},
		"on or after":            {exactOnOrAfter(days), []int{3, 2, 2, 0, 2, 2, 1, 3, 0, 1}},
		"a streak to yesterday":  {exactActivity(days, 2), []int{1, 1, 1, 0, 3, 3}},
		"a streak that is ended": {exactActivity(days, 1), []int{1, 0, 0, 0, 0, 1}},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s = %v, want %v", name, c.got, c.want)
		}
	}
}

// The suite's users are seldom active on more than half of the days, which leaves a recipe's high digits unused.
func TestAddingRecipesCountEveryNumberOfDays(t *testing.T) {
	t.Parallel()
	ctx, bitmaps := t.Context(), dayBitmaps{redistest.Real(t).Client(), "days"}
	days, names := make([]exactSet, monthDays), dayNames(0, monthDays)
	for day := range days {
		for id := range 2000 {
			if (id+7*day)%monthDays < id%31 {
				days[day].add(user{number: uint32(id)})
			}
		}
		if err := bitmaps.store(ctx, names[day], &days[day]); err != nil {
			t.Fatal(err)
		}
	}
	adders := []adder{plainAdder}
	if bitmaps.hasNewOperators(ctx) {
		adders = append(adders, shortAdder)
	}
	for i, add := range adders {
		if _, err := wrongCells(exactFrequency(days), bitmaps.follow(frequencyRecipe(names, add)))(ctx); err != nil {
			t.Errorf("adder %d, frequency: %v", i, err)
		}
		for fewest := 1; fewest <= monthDays; fewest++ {
			if _, err := wrongCells(exactAtLeast(days, fewest), bitmaps.follow(atLeastRecipe(names, fewest, add)))(ctx); err != nil {
				t.Errorf("adder %d, at least %d: %v", i, fewest, err)
			}
		}
	}
}
