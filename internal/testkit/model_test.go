package testkit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
)

var monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

func want[T any](t *testing.T, what string, have T, want string) {
	t.Helper()
	if text := fmt.Sprint(have); text != want {
		t.Errorf("%s = %s, want %s", what, text, want)
	}
}

func TestTheModelFollowsMarksErasesAndDrops(t *testing.T) {
	var m testkit.Model
	m.Add("course:1", monday.Add(59*time.Second), "ann", "bob")
	m.Add("course:2", monday.Add(time.Minute), "ann", "cy")
	m.Add("review", monday, "bob", "dee")

	want(t, "the first minute", m.Users("course:*", monday, monday.Add(time.Minute)), "[ann bob]")
	want(t, "ann's last minute", m.LastSeen("*", monday, testkit.Forever)["ann"].Sub(monday), "1m0s")

	m.Erase("course:1", "bob")
	m.Erase("", "ann")
	m.Drop("course:2")
	want(t, "everybody", m.Everybody("*"), "[bob dee]")
	want(t, "the events", m.Events(), "[course:1 review]")
}

func TestStepsGiveTheFiguresOfASmallLog(t *testing.T) {
	var m testkit.Model
	for id, days := range map[string][]int{"ann": {0, 1, 3}, "bob": {0}, "cy": {1, 2}} {
		for _, day := range days {
			m.Add("active", monday.AddDate(0, 0, day), id)
		}
	}
	days := m.Steps("active", m.Edges("day", time.UTC))

	want(t, "the series", days.Rolling(1), "[2 2 1 1]")
	want(t, "the rolling series", days.Rolling(2), "[2 3 2 2]")
	want(t, "the frequency", days.Frequency(0), "[1 1 1 0]")
	want(t, "the lifecycles", days.Lifecycles(), "[{2 0 0 0} {1 1 0 1} {0 1 0 1} {0 0 1 1}]")
	want(t, "retention", days.Retention(false, false), "[[2 1 0 1] [2 1 1] [1 0] [1]]")
	want(t, "retention of new users, on or after", days.Retention(true, true), "[[2 1 1 1] [1 1 0] [0 0] [0]]")
	want(t, "the week's start", m.Edges("week", time.UTC)[0].Day(), "2")
	want(t, "the month's end", m.Edges("month", time.UTC)[1].Format(time.DateOnly), "2026-04-01")
}
