package main

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// Tenancy is events whose users are UUIDs, each of one event.
type Tenancy struct {
	Events int `default:"2000" help:"Tenants, each an event."`
	Users  int `default:"40000" help:"UUIDs, shared out among the tenants. Each is active on 5 days in 24."`
	Days   int `default:"60" help:"Days of history, the last of which is today."`
}

func (t Tenancy) String() string {
	return fmt.Sprintf("%s events, %s UUIDs and %d days", withCommas(t.Events), withCommas(t.Users), t.Days)
}

// visit is a user's one mark of a day.
type visit struct{ user, day int32 }

// ledger is the truth about a tenancy.
type ledger struct {
	Tenancy
	now     time.Time
	numbers map[string]int // of the UUIDs
	visits  map[visit]bool
}

func newLedger(t Tenancy, now time.Time) *ledger {
	l := &ledger{Tenancy: t, now: now, numbers: map[string]int{}, visits: map[visit]bool{}}
	for user := range t.Users {
		l.numbers[uuidOf(user)] = user
		for day := range t.Days {
			if scramble(uint64(user)<<16|uint64(day))%24 < 5 {
				l.visits[visit{int32(user), int32(day)}] = true
			}
		}
	}
	return l
}

func (l *ledger) eventOf(user int) string { return eventName(user % l.Events) }

func (l *ledger) usersOf(event int) (ids []string) {
	for user := event; user < l.Users; user += l.Events {
		ids = append(ids, uuidOf(user))
	}
	return ids
}

func (l *ledger) midnight(day int) time.Time {
	return l.now.Truncate(24*time.Hour).AddDate(0, 0, day+1-l.Days)
}

// timeOf spreads the events' marks over as much of the day as has passed.
func (l *ledger) timeOf(event, day int) time.Time {
	minutes := min(24*60, 1+uint64(l.now.Sub(l.midnight(day)).Minutes()))
	return l.midnight(day).Add(time.Duration(scramble(uint64(event)<<16|uint64(day))%minutes) * time.Minute)
}

func (l *ledger) fill(ctx context.Context, line *timeline) error {
	for day := range l.Days {
		if day%20 == 0 {
			line.rig.progress("operating: filling day %d/%d of %s", day+1, l.Days, l.Tenancy)
		}
		batch := make([]aggregator.Marks, l.Events)
		for event := range batch {
			batch[event] = aggregator.Marks{Event: eventName(event), At: l.timeOf(event, day)}
		}
		for user := range l.Users {
			if marks := &batch[user%l.Events]; l.visits[visit{int32(user), int32(day)}] {
				marks.IDs = append(marks.IDs, uuidOf(user))
			}
		}
		if err := line.feedBatch(ctx, l.now, batch...); err != nil {
			return err
		}
	}
	return nil
}

// remove returns how many of the users had any visit.
func (l *ledger) remove(ids []string) (had int) {
	for _, id := range ids {
		before := len(l.visits)
		for day := range l.Days {
			delete(l.visits, visit{int32(l.numbers[id]), int32(day)})
		}
		had += min(1, before-len(l.visits))
	}
	return had
}

// audit holds the rows of one export against the ledger.
type audit struct {
	*ledger
	step    time.Duration
	missing map[visit]bool
}

// audit expects the visits from a time on, each at the start of its step.
func (l *ledger) audit(step time.Duration, from time.Time) audit {
	missing := maps.Clone(l.visits)
	maps.DeleteFunc(missing, func(v visit, _ bool) bool { return l.timeOf(int(v.user)%l.Events, int(v.day)).Before(from) })
	return audit{l, step, missing}
}

func (a audit) row(id string, at time.Time, event string) error {
	user, known := a.numbers[id]
	v := visit{int32(user), int32(at.Sub(a.midnight(0)) / (24 * time.Hour))}
	if !known || !a.missing[v] || event != a.eventOf(user) || !at.Equal(a.timeOf(user%a.Events, int(v.day)).Truncate(a.step)) {
		return fmt.Errorf("%w: user %s was never marked in %s at %s, or is listed twice", errWrongAnswer, id, event, at.Format(time.RFC3339))
	}
	delete(a.missing, v)
	return nil
}

func (a audit) end() error {
	for v := range a.missing {
		return fmt.Errorf("%w: user %s is missing on %s, among %d rows that are", errWrongAnswer, uuidOf(int(v.user)), a.midnight(int(v.day)).Format(time.DateOnly), len(a.missing))
	}
	return nil
}

// check compares every day, the hours of the last week and the minutes of the last hour with the ledger.
func (l *ledger) check(ctx context.Context, agg *aggregator.Aggregator) error {
	everything, err := agg.Matching("*")
	if err != nil {
		return err
	}
	for _, tier := range []struct {
		step         aggregator.Step
		length, back time.Duration
	}{{aggregator.Day, 24 * time.Hour, l.now.Sub(l.midnight(0))}, {aggregator.Hour, time.Hour, 7 * 24 * time.Hour}, {aggregator.Minute, time.Minute, time.Hour}} {
		from := l.now.Add(-tier.back).Truncate(tier.length)
		if err := l.audit(tier.length, from).parts(everything.Export(ctx, aggregator.Between(from, time.Time{}), tier.step)); err != nil {
			return fmt.Errorf("by %s: %w", tier.step, err)
		}
	}
	return nil
}

func (a audit) parts(parts iter.Seq2[aggregator.Exported, error]) error {
	for part, err := range parts {
		if err != nil {
			return err
		}
		for _, group := range part.Groups {
			for _, id := range group.IDs {
				if err := a.row(id, group.At, group.Event); err != nil {
					return err
				}
			}
		}
	}
	return a.end()
}

// csv takes what `rollcall export` has printed.
func (a audit) csv(text string) error {
	for line := range strings.Lines(strings.TrimPrefix(text, "id,time,event\n")) {
		id, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ",")
		when, event, _ := strings.Cut(rest, ",")
		at, _ := time.Parse(time.RFC3339, when) // the zero time is in no row of the ledger
		if err := a.row(strings.TrimPrefix(id, "'"), at, event); err != nil {
			return err
		}
	}
	return a.end()
}
