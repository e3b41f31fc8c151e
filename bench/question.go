package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// question is something to ask of a history. They are in online.go and engagement.go.
type question struct {
	text string
	// calls is how many times it is asked in a round, where the situation allows more than one.
	calls int
	// users and tenants say how many of each it is about. Every call has others.
	users, tenants int
	exact          func(view, call) answer
	rollcall       answerer
	recipes        []recipe
}

// call is what one asking of a question is about.
type call struct {
	users   []uint32
	ids     []string // of those users
	tenants []int
	events  []string // of those tenants, or else the default event alone
	maxAge  time.Duration
}

// answerer gets the answer from rollcall or from a peer.
type answerer func(context.Context, *history, call) (answer, error)

// recipe is a peer's way to an answer. It takes part if the history has the data that it needs.
type recipe struct {
	name    string
	needs   peerData
	answer  answerer
	prepare func(context.Context, *history) error // untimed work before the first round, or nil
}

// span is the stretch of time that a question is about.
type span struct {
	text   string
	window aggregator.Window
	// A span has either a length, with which it moves, or a start and perhaps an end.
	length   time.Duration
	from, to time.Time
}

func lastMinutes(minutes int) span {
	length := time.Duration(minutes) * time.Minute
	return span{text: fmt.Sprint(minutes, " minutes"), window: aggregator.Last(length), length: length}
}

// lastDays has today and the days before it.
func lastDays(days int) span {
	from := startOfLast(days)
	return span{text: fmt.Sprint(days, " days"), window: aggregator.Between(from, time.Time{}), from: from}
}

// closedDays has the days before today.
func closedDays(days int) span {
	from, to := startOfLast(days+1), startOfLast(1)
	return span{text: fmt.Sprint(days, " closed days"), window: aggregator.Between(from, to), from: from, to: to}
}

// earlierMonth is the calendar month so many before this one.
func earlierMonth(months int) span {
	from := startOfLast(historyEnd.Day()).AddDate(0, -months, 0)
	window := aggregator.Period(from.Format("2006-01"))
	return span{text: "a calendar month", window: window, from: from, to: from.AddDate(0, 1, 0)}
}

func (s span) edges(now time.Time) (from, to time.Time) {
	switch {
	case s.length > 0:
		return now.Add(-s.length).Truncate(time.Minute), now
	case s.to.IsZero():
		return s.from, now
	}
	return s.from, s.to
}

// view is the model as an answer may show it: at one time, and with the marks made before another.
type view struct {
	*history
	now, marksBefore time.Time
}

// edges returns the times between which marks count for a span, as the model has them.
func (v view) edges(s span) (from, to int64) {
	start, end := s.edges(v.now)
	if s.to.IsZero() {
		end = v.marksBefore
	}
	return start.UnixNano(), end.UnixNano()
}

// activeIn returns the profiles that are active in a span: those of the given tenants, or without any of all.
func (v view) activeIn(s span, tenants ...int) (active []uint32) {
	from, to := v.edges(s)
	try := func(profile uint32) {
		if v.model.latest(profile, from, to) != 0 {
			active = append(active, profile)
		}
	}
	for _, tenant := range tenants {
		for _, profile := range v.members[tenant] {
			try(profile)
		}
	}
	if len(tenants) == 0 {
		for profile := range uint32(v.profiles) {
			try(profile)
		}
	}
	return active
}

// inUsers turns the model's numbers of profiles into numbers of users.
func (v view) inUsers(profiles ...int) answer {
	return numbers(mapSlice(profiles, func(n int) int { return n * v.copies })...)
}

// answer is numbers in a fixed order, or IDs in any order.
type answer struct {
	numbers []int
	ids     []string
	// limit, in the model's answer, says that any so many of the IDs will do.
	limit int
	// finish, if it is set, works the answer out when the clock has stopped.
	finish func() answer
}

func numbers(values ...int) answer { return answer{numbers: values} }

// checkAnswer wants an answer that has all of least, and no more than most. Those
// two differ only where a flush or a new minute has come while it was made, or within its maximum age.
func checkAnswer(got, least, most answer) error {
	if got.finish != nil {
		got = got.finish()
	}
	if len(got.numbers) != len(most.numbers) {
		return fmt.Errorf("%w: %d numbers, want %d", errWrongAnswer, len(got.numbers), len(most.numbers))
	}
	for i, number := range got.numbers {
		if number < least.numbers[i] || number > most.numbers[i] {
			return fmt.Errorf("%w: number %d of %d is %d, want %d to %d",
				errWrongAnswer, i+1, len(got.numbers), number, least.numbers[i], most.numbers[i])
		}
	}

	listed := make(map[string]bool, len(got.ids))
	for _, id := range got.ids {
		listed[id] = true
	}
	allowed := 0
	for _, id := range most.ids {
		allowed += oneIf(listed[id])
	}
	isFull := most.limit > 0 && len(got.ids) == most.limit
	isMissing := func(id string) bool { return !listed[id] }
	isTooLong := most.limit > 0 && len(got.ids) > most.limit
	if allowed != len(got.ids) || isTooLong || (!isFull && slices.ContainsFunc(least.ids, isMissing)) {
		return fmt.Errorf("%w: the %d listed users are not the %d who were marked", errWrongAnswer, len(got.ids), len(most.ids))
	}
	return nil
}
