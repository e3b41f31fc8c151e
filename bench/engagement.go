package main

// This file has the questions about the last days of a history whose step is a day.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

// modelDays cuts the model into the last so many days.
func (h *history) modelDays(days int) testkit.Steps {
	var edges []time.Time
	for step := h.steps - days; step <= h.steps; step++ {
		edges = append(edges, h.startOf(step))
	}
	return h.model.Steps("*", edges)
}

func rollingSeries(days, width int) question {
	return question{
		text: func(*history) string { return fmt.Sprintf("rolling %d-day series of %d days", width, days) },
		exact: func(h *history) answer {
			return h.inUsers(h.modelDays(days + width - 1).Rolling(width)[width-1:]...)
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			series, err := h.reader.RollingSeries(ctx, h.window(days), aggregator.Day, width)
			return numbers(mapSlice(series.Points, func(p aggregator.Point) int { return p.Users })...), err
		},
		recipes: []recipe{bitopRecipe(days+width-1, func(b *bitops, keys []string) { b.rolling(keys, width) })},
	}
}

func frequency(days int) question {
	return question{
		text:  func(*history) string { return fmt.Sprintf("frequency in %d days", days) },
		exact: func(h *history) answer { return h.inUsers(h.modelDays(days).Frequency(0)...) },
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			frequency, err := h.reader.Frequency(ctx, h.window(days), aggregator.Day)
			return numbers(frequency.Users...), err
		},
		recipes: []recipe{bitopRecipe(days, (*bitops).frequency), bitop82Recipe(days, (*bitops).frequency)},
	}
}

func atLeast(fewest, days int) question {
	build := func(b *bitops, keys []string) { b.atLeast(keys, fewest) }
	return question{
		text: func(*history) string { return fmt.Sprintf("count of those active on %d of %d days", fewest, days) },
		exact: func(h *history) answer {
			total := 0
			for _, profiles := range h.modelDays(days).Frequency(0)[fewest-1:] {
				total += profiles
			}
			return h.inUsers(total)
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			listing, err := h.reader.List(ctx, h.window(days).AtLeast(fewest, aggregator.Day), aggregator.Paging{Limit: 1})
			return numbers(listing.Count), err
		},
		recipes: []recipe{bitopRecipe(days, build), bitop82Recipe(days, build)},
	}
}

func lifecycle(days int) question {
	// The peer keeps the union of the days before the window, which saves it from reading them.
	const seenBefore = "seen-before"
	peer := bitopRecipe(days+1, func(b *bitops, keys []string) { b.lifecycle(b.prefix+seenBefore, keys) })
	peer.prepare = func(ctx context.Context, h *history) error {
		return h.bed.rdb.BitOpOr(ctx, h.key(bitmaps, seenBefore), h.bitmapKeys(h.steps)[:h.steps-days]...).Err()
	}
	return question{
		text: func(*history) string { return fmt.Sprintf("lifecycle of %d days", days) },
		exact: func(h *history) answer {
			var profiles []int
			for _, day := range h.modelDays(h.steps).Lifecycles()[h.steps-days:] {
				profiles = append(profiles, day.New, day.Returning, day.Resurrected, day.Dormant)
			}
			return h.inUsers(profiles...)
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			lifecycle, err := h.reader.Lifecycle(ctx, h.window(days), aggregator.Day)
			var users []int
			for _, day := range lifecycle.Points {
				users = append(users, day.New, day.Returning, day.Resurrected, day.Dormant)
			}
			return numbers(users...), err
		},
		recipes: []recipe{peer},
	}
}

func retention(days int) question {
	return question{
		text: func(*history) string { return fmt.Sprintf("retention of %d cohorts", days) },
		exact: func(h *history) answer {
			return h.inUsers(slices.Concat(h.modelDays(days).Retention(false, false)...)...)
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			return cellsOf(h.reader.Retention(ctx, h.window(days), aggregator.RetentionOptions{}))
		},
		recipes: []recipe{bitopRecipe(days, func(b *bitops, keys []string) { b.retention(keys, keys) })},
	}
}

func retentionOnOrAfter(days int) question {
	return question{
		text: func(*history) string { return fmt.Sprintf("retention on or after, of %d cohorts", days) },
		exact: func(h *history) answer {
			return h.inUsers(slices.Concat(h.modelDays(days).Retention(false, true)...)...)
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			return cellsOf(h.reader.RetentionOnOrAfter(ctx, h.window(days), aggregator.RetentionOptions{}))
		},
		recipes: []recipe{bitopRecipe(days, func(b *bitops, keys []string) { b.retention(keys, b.unionsToTheEnd(keys)) })},
	}
}

func cellsOf(table aggregator.Retention, err error) (answer, error) {
	var cells []int
	for _, cohort := range table.Cohorts {
		cells = append(cells, cohort.Returned...)
	}
	return numbers(cells...), err
}

// activity is answered with the numbers of the user's days, counted from the window's first.
func activity(days int) question {
	return question{
		text:  func(*history) string { return fmt.Sprintf("one user's calendar of %d days", days) },
		users: 1,
		exact: func(h *history) answer { return numbers(h.modelDays(days).Active[h.profileOf(h.asked[0])]...) },
		rollcall: func(ctx context.Context, h *history, ids []string) (answer, error) {
			activity, err := h.reader.Activity(ctx, h.window(days), aggregator.Day, ids[0])
			numberOf := func(day time.Time) int { return int(day.Sub(h.since(days)) / h.step) }
			return numbers(mapSlice(activity.Active, numberOf)...), err
		},
		recipes: []recipe{
			{name: "pipelined GETBIT", needs: bitmaps, answer: func(ctx context.Context, h *history, _ []string) (answer, error) {
				pipe := h.bed.rdb.Pipeline()
				bits := mapSlice(h.bitmapKeys(days), func(key string) *redis.IntCmd {
					return pipe.GetBit(ctx, key, int64(h.asked[0]))
				})
				_, err := pipe.Exec(ctx)
				var active []int
				for day, bit := range bits {
					if bit.Val() == 1 {
						active = append(active, day)
					}
				}
				return numbers(active...), err
			}},
		},
	}
}
