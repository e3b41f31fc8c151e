package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// engagementQuestion is about some days of an archive.
type engagementQuestion struct {
	title string
	ask   func(context.Context, *aggregator.Aggregator) ([]int, error)
	exact func() []int
}

func (q engagementQuestion) checked(agg *aggregator.Aggregator, want []int) counter {
	return wrongCells(want, func(ctx context.Context) ([]int, error) { return q.ask(ctx, agg) })
}

// coldAnswers is firstAnswers for a question.
func (a *archive) coldAnswers(ctx context.Context, processes int, q engagementQuestion, want []int) (timing, usage, error) {
	cold, used, err := a.rig.firstAnswers(ctx, processes, a.options(), exactly(0), func(agg *aggregator.Aggregator) counter { return q.checked(agg, want) })
	if err != nil {
		err = fmt.Errorf("%s, cold: %w", q.title, err)
	}
	return cold, used, err
}

func (a *archive) startOf(day int) time.Time { return a.timeOf(day).Truncate(24 * time.Hour) }

// window is the days from first up to but not including end.
func (a *archive) window(first, end int) aggregator.Window {
	if end == len(a.days) {
		return aggregator.Between(a.startOf(first), time.Time{})
	}
	return aggregator.Between(a.startOf(first), a.startOf(end))
}

func (a *archive) frequency(first, end int) engagementQuestion {
	return engagementQuestion{
		title: "frequency",
		exact: func() []int { return exactFrequency(a.days[first:end]) },
		ask: func(ctx context.Context, agg *aggregator.Aggregator) ([]int, error) {
			frequency, err := agg.Frequency(ctx, a.window(first, end), aggregator.Day)
			return frequency.Users, err
		},
	}
}

func (a *archive) atLeast(first, end, fewest int) engagementQuestion {
	return engagementQuestion{
		title: fmt.Sprint("min_days ", fewest),
		exact: func() []int { return exactAtLeast(a.days[first:end], fewest) },
		ask: func(ctx context.Context, agg *aggregator.Aggregator) ([]int, error) {
			term := aggregator.Term{Window: a.window(first, end).AtLeast(fewest, aggregator.Day)}
			listing, err := agg.Segment(ctx, aggregator.Segment{All: []aggregator.Term{term}}, aggregator.Paging{Limit: 1})
			return []int{listing.Count}, err
		},
	}
}

func (a *archive) lifecycle(first, end int) engagementQuestion {
	return engagementQuestion{
		title: "lifecycle",
		exact: func() []int { return exactLifecycle(a.days[:end], first) },
		ask: func(ctx context.Context, agg *aggregator.Aggregator) (cells []int, err error) {
			lifecycle, err := agg.Lifecycle(ctx, a.window(first, end), aggregator.Day)
			for _, p := range lifecycle.Points {
				cells = append(cells, p.New, p.Returning, p.Resurrected, p.Dormant)
			}
			return cells, err
		},
	}
}

func (a *archive) rolling(first, end, width int) engagementQuestion {
	earliest := max(0, first+1-width)
	return engagementQuestion{
		title: fmt.Sprint("rolling ", width),
		exact: func() []int { return exactRolling(a.days[earliest:end], first-earliest, width) },
		ask: func(ctx context.Context, agg *aggregator.Aggregator) ([]int, error) {
			series, err := agg.RollingSeries(ctx, a.window(first, end), aggregator.Day, width)
			return mapSlice(series.Points, func(p aggregator.Point) int { return p.Users }), err
		},
	}
}

func (a *archive) onOrAfter(first, end int) engagementQuestion {
	return engagementQuestion{
		title: "retention on or after",
		exact: func() []int { return exactOnOrAfter(a.days[first:end]) },
		ask: func(ctx context.Context, agg *aggregator.Aggregator) (cells []int, err error) {
			table, err := agg.RetentionOnOrAfter(ctx, a.window(first, end), aggregator.RetentionOptions{})
			for _, cohort := range table.Cohorts {
				cells = append(cells, cohort.Returned...)
			}
			return cells, err
		},
	}
}

// activity is one user's calendar up to today.
func (a *archive) activity(first int, id uint32) engagementQuestion {
	days := len(a.days) - first
	return engagementQuestion{
		title: fmt.Sprintf("activity, %d days", days),
		exact: func() []int { return exactActivity(a.days[first:], id) },
		ask: func(ctx context.Context, agg *aggregator.Aggregator) ([]int, error) {
			activity, err := agg.Activity(ctx, a.window(first, len(a.days)), aggregator.Day, user{number: id}.String())
			calendar := make([]int, days)
			for _, at := range activity.Active {
				day := int(at.Sub(a.startOf(first)).Hours()) / 24
				if day < 0 || day >= days {
					return nil, fmt.Errorf("%w: %v is outside the window", errWrongAnswer, at)
				}
				calendar[day]++
			}
			return slices.Concat(calendar, []int{activity.Streak, activity.LongestStreak}), err
		},
	}
}
