package store_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestTheRegistryIsRebuiltFromThePages(t *testing.T) {
	earlier, today := rig.Noon.AddDate(0, 0, -3), calendar.DateOf(rig.Noon)
	want := map[bitpage.Page]store.DayRange{
		{}:                   {First: calendar.DateOf(earlier), Last: today},
		{Lane: 1, Number: 1}: {First: today, Last: today},
	}
	for name, test := range map[string]struct {
		command string
		args    []any
		// Only a process that has seen the entry can tell that it is gone.
		needsWitness bool
	}{
		"a lost key":       {"DEL", nil, false},
		"a garbled entry":  {"HSET", []any{"i1:1", "soon"}, false},
		"a lost entry":     {"HDEL", []any{"i1:1"}, true},
		"a narrowed entry": {"HSET", []any{"i0:0", fmt.Sprint(today, " ", today)}, true},
	} {
		t.Run(name, func(t *testing.T) {
			rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
				rig.Write(t, r.Store, rig.Marks("review", earlier, rig.Crowd(1)...), rig.Marks("review", rig.Noon, rig.Crowd(1)...), rig.Marks("review", rig.Noon, rig.Crowd(bitpage.Bits)...))
				r.Server.Do(append([]any{test.command, r.Store.Keys.Registry("review")}, test.args...)...)
				if !test.needsWitness {
					r = rig.NewActor(t, r.Server)
				}
				if got := readMetadata(t, r, "review").Registry["review"]; !maps.Equal(got, want) {
					t.Errorf("registry = %v, want %v", got, want)
				}
			})
		})
	}
}

func TestALostListOfEventsIsFoundAgain(t *testing.T) {
	rig.EachActor(t, func(t *testing.T, r *rig.Actor) {
		rig.Write(t, r.Store, rig.Marks("active", rig.Noon, "1"), rig.Marks("review", rig.Noon, "1"), rig.Marks("buy", rig.Noon, "1"))
		r.Server.Do("DEL", r.Store.Keys.Events())
		events, err := r.Store.Events(t.Context())
		slices.Sort(events)
		if err != nil || !slices.Equal(events, []string{"buy", "review"}) {
			t.Errorf("named events = %q, %v, want buy and review", events, err)
		}
	})
}

func TestDaysPickTheirBuckets(t *testing.T) {
	buckets := rig.Week.Run(calendar.Day, calendar.Span{Start: rig.Noon.AddDate(0, 0, -4).Unix(), End: rig.Noon.Unix()})
	day := func(i int) store.DayRange { return store.DayRange{First: buckets[i].Date, Last: buckets[i].Date} }
	if got := (store.DayRange{}).Widened(day(3)).Widened(day(1)).Among(buckets); !slices.Equal(got, buckets[1:4]) {
		t.Errorf("got %v, want %v", got, buckets[1:4])
	}
	if got := (store.DayRange{}).Among(buckets); len(got) > 0 {
		t.Errorf("no days hold %v", got)
	}
}
