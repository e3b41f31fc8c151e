package aggregator_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// scribble changes every text, number and flag that a holder of the value can reach through its slices and maps.
func scribble(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				scribble(v.Field(i))
			}
		}
	case kind == reflect.Slice:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case kind == reflect.Map:
		v.Clear()
	case !v.CanSet():
	case kind == reflect.String:
		v.SetString("scribbled")
	case kind == reflect.Int:
		v.SetInt(-1)
	case kind == reflect.Bool:
		v.SetBool(!v.Bool())
	}
}

func TestChangingAResultChangesNobodyElses(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	// An answer about an event without marks has a warning, and one about the other has users.
	for _, name := range []string{"unknown", "review"} {
		agg := seeded(t, "2026-03-10T12:00:00Z", "UTC")
		ids := []string{"1", "ann"}
		yesterday := aggregator.Marks{Event: "review", IDs: ids, At: at(t, "2026-03-09T12:00:00Z")}
		testkit.Must(t, agg.MarkBatchSync(ctx, yesterday, aggregator.Marks{Event: "review", IDs: ids}))
		event := agg.In(name)
		watcher, live, set := event.Watch(twoHours, time.Hour), event.Live(twoHours), testkit.Get(event.Active(ctx, twoHours))(t)
		<-watcher.Ready()
		<-live.Ready()

		questions := map[string]func() any{
			"watcher":      func() any { return testkit.Get(watcher.Count())(t) },
			"live count":   func() any { return testkit.Get(live.Count())(t) },
			"snapshot":     func() any { return firstChange(t, live) },
			"count":        func() any { return testkit.Get(event.CountCached(ctx, twoHours, time.Hour))(t) },
			"counts":       func() any { return testkit.Get(agg.CountEachCached(ctx, twoHours, time.Hour, name))(t) },
			"check":        func() any { return testkit.Get(event.CheckCached(ctx, twoHours, ids, time.Hour))(t) },
			"set":          func() any { return set.Coverage() },
			"combined set": func() any { return testkit.Get(set.Or(ctx, set))(t).Coverage() },
			"list":         func() any { return testkit.Get(event.List(ctx, twoHours, aggregator.Paging{}))(t) },
			"last seen":    func() any { return testkit.Get(event.LastSeen(ctx, allKept, ids))(t) },
			"series":       func() any { return testkit.Get(event.Series(ctx, aggregator.Window{}, ""))(t) },
			"rolling":      func() any { return testkit.Get(event.RollingSeries(ctx, aggregator.Window{}, "", 7))(t) },
			"retention": func() any {
				return testkit.Get(event.Retention(ctx, aggregator.Window{}, aggregator.RetentionOptions{}))(t)
			},
			"frequency": func() any { return testkit.Get(event.Frequency(ctx, aggregator.Window{}, ""))(t) },
			"lifecycle": func() any { return testkit.Get(event.Lifecycle(ctx, aggregator.Window{}, ""))(t) },
			"activity":  func() any { return testkit.Get(event.Activity(ctx, aggregator.Window{}, "", "ann"))(t) },
			"events":    func() any { return testkit.Get(agg.Events(ctx))(t) },
			"days":      func() any { return testkit.Get(agg.EventDays(ctx))(t) },
		}
		before := map[string]string{}
		for question, ask := range questions {
			before[question] = fmt.Sprint(ask())
		}
		if hasWarning := strings.Contains(before["watcher"], "unknown_event"); hasWarning != (name == "unknown") {
			t.Fatalf("the watcher of %s has %s", name, before["watcher"])
		}
		for _, ask := range questions {
			scribble(reflect.ValueOf(ask()))
		}
		for question, ask := range questions {
			if after := fmt.Sprint(ask()); after != before[question] {
				t.Errorf("%s of %s: %s has become %s", question, name, before[question], after)
			}
		}
	}
}

func firstChange(t *testing.T, live *aggregator.Live) (first aggregator.Change) {
	t.Helper()
	for change, err := range live.Changes(ctx) {
		first = testkit.Get(change, err)(t)
		break
	}
	return first
}

func TestEachPartOfAnExportHasItsOwnWarnings(t *testing.T) {
	t.Parallel()
	clock, withClock := clockAt(t, "2026-03-10T12:00:00Z")
	agg := rig.Start(t, redistest.Mini(t).Client(), withClock, aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: testkit.Numbers(0, 20_000), At: clock.Now().Add(-10 * day)}))
	testkit.Get(agg.SetKeep(ctx, aggregator.Keep{Days: 12 * day}, false))(t)

	warned := 0
	for part, err := range agg.In("*").Export(ctx, allKept, aggregator.Day) {
		testkit.Must(t, err)
		for _, warning := range part.Warnings {
			if warning.Code != "expired" {
				t.Errorf("a part has the warning %v", warning)
			}
			warned++
		}
		scribble(reflect.ValueOf(part))
	}
	if warned < 2 {
		t.Errorf("%d parts have a warning, want several", warned)
	}
}
