package main

// This file has the questions about the last days of a history. Some of their figures can fall when a mark is
// added, so they need a history without flushes in the background.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

// modelDays cuts the model into the last so many days.
func (v view) modelDays(days int) testkit.Steps {
	return v.model.days(startOfLast(days), v.marksBefore, days)
}

// series has a point for each day of a span.
func series(s span) question {
	q := question{
		text: "series of " + s.text,
		exact: func(v view, _ call) answer {
			from, to := v.edges(s)
			return v.inUsers(v.model.days(time.Unix(0, from).UTC(), time.Unix(0, to), len(v.bitmapKeys(s))).Rolling(1)...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			series, err := h.reader.Series(ctx, s.window, aggregator.Day)
			return numbers(mapSlice(series.Points, func(p aggregator.Point) int { return p.Users })...), err
		},
	}
	q.recipes = []recipe{bitopRecipe(s, func(b *bitops, keys []string) {
		for _, key := range keys {
			b.count(key)
		}
	})}
	return q
}

// besideFetching adds the peer that only fetches the bitmaps of a span. The answer
// is worked out from them when the clock has stopped, by a function of the days' sets.
func besideFetching(q question, s span, work func([]*exactSet) answer) question {
	fetch := func(ctx context.Context, h *history, _ call) (answer, error) {
		values, err := h.bed.rdb.MGet(ctx, h.bitmapKeys(s)...).Result()
		return answer{finish: func() answer {
			return work(mapSlice(values, func(value any) *exactSet {
				bitmap, _ := value.(string)
				var users exactSet
				users.addBitmap([]byte(bitmap))
				return &users
			}))
		}}, err
	}
	q.recipes = append(q.recipes, recipe{name: "only fetching the days, by MGET", needs: bitmaps, answer: fetch})
	return q
}

func countTogether(days []*exactSet) answer {
	var all exactSet
	for _, day := range days {
		all.numbers.InPlaceUnion(&day.numbers)
	}
	return numbers(all.count())
}

func countApart(days []*exactSet) answer { return numbers(mapSlice(days, (*exactSet).count)...) }

func rollingSeries(days, width int) question {
	return question{
		text: fmt.Sprintf("rolling %d-day series of %d days", width, days),
		exact: func(v view, _ call) answer {
			return v.inUsers(v.modelDays(days + width - 1).Rolling(width)[width-1:]...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			series, err := h.reader.RollingSeries(ctx, lastDays(days).window, aggregator.Day, width)
			return numbers(mapSlice(series.Points, func(p aggregator.Point) int { return p.Users })...), err
		},
		recipes: []recipe{bitopRecipe(lastDays(days+width-1), func(b *bitops, keys []string) { b.rolling(keys, width) })},
	}
}

func frequency(days int) question {
	return question{
		text:  fmt.Sprintf("frequency in %d days", days),
		exact: func(v view, _ call) answer { return v.inUsers(v.modelDays(days).Frequency(0)...) },
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			frequency, err := h.reader.Frequency(ctx, lastDays(days).window, aggregator.Day)
			return numbers(frequency.Users...), err
		},
		recipes: []recipe{bitopRecipe(lastDays(days), (*bitops).frequency), bitop82Recipe(lastDays(days), (*bitops).frequency)},
	}
}

func atLeast(fewest, days int) question {
	build := func(b *bitops, keys []string) { b.atLeast(keys, fewest) }
	return question{
		text: fmt.Sprintf("count of those active on %d of %d days", fewest, days),
		exact: func(v view, _ call) answer {
			total := 0
			for _, profiles := range v.modelDays(days).Frequency(0)[fewest-1:] {
				total += profiles
			}
			return v.inUsers(total)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			listing, err := h.reader.List(ctx, lastDays(days).window.AtLeast(fewest, aggregator.Day), aggregator.Paging{Limit: 1})
			return numbers(listing.Count), err
		},
		recipes: []recipe{bitopRecipe(lastDays(days), build), bitop82Recipe(lastDays(days), build)},
	}
}

func lifecycle(days int) question {
	peer := bitopRecipe(lastDays(days+1), func(b *bitops, keys []string) { b.lifecycle(b.prefix+seenBefore, keys) })
	peer.prepare = keepUnionBefore(days)
	return question{
		text: fmt.Sprintf("lifecycle of %d days", days),
		exact: func(v view, _ call) answer {
			var profiles []int
			for _, day := range v.modelDays(v.days).Lifecycles()[v.days-days:] {
				profiles = append(profiles, day.New, day.Returning, day.Resurrected, day.Dormant)
			}
			return v.inUsers(profiles...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			lifecycle, err := h.reader.Lifecycle(ctx, lastDays(days).window, aggregator.Day)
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
		text: fmt.Sprintf("retention of %d cohorts", days),
		exact: func(v view, _ call) answer {
			return v.inUsers(slices.Concat(v.modelDays(days).Retention(false, false)...)...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			return cellsOf(h.reader.Retention(ctx, lastDays(days).window, aggregator.RetentionOptions{}))
		},
		recipes: []recipe{bitopRecipe(lastDays(days), func(b *bitops, keys []string) { b.retention(keys, keys) })},
	}
}

func retentionOnOrAfter(days int) question {
	return question{
		text: fmt.Sprintf("retention on or after, of %d cohorts", days),
		exact: func(v view, _ call) answer {
			return v.inUsers(slices.Concat(v.modelDays(days).Retention(false, true)...)...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			return cellsOf(h.reader.RetentionOnOrAfter(ctx, lastDays(days).window, aggregator.RetentionOptions{}))
		},
		recipes: []recipe{bitopRecipe(lastDays(days), func(b *bitops, keys []string) { b.retention(keys, b.unionsToTheEnd(keys)) })},
	}
}

// newCohorts has in each cohort only the users who came for the first time.
func newCohorts(days int) question {
	peer := bitopRecipe(lastDays(days), func(b *bitops, keys []string) {
		b.retention(b.newcomers(b.prefix+seenBefore, keys), keys)
	})
	peer.prepare = keepUnionBefore(days)
	return question{
		text: fmt.Sprintf("retention of %d new cohorts", days),
		exact: func(v view, _ call) answer {
			return v.inUsers(slices.Concat(v.modelDays(v.days).Retention(true, false)[v.days-days:]...)...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			return cellsOf(h.reader.Retention(ctx, lastDays(days).window, aggregator.RetentionOptions{OnlyNew: true}))
		},
		recipes: []recipe{peer},
	}
}

// seenBefore names the bitmap that keepUnionBefore stores.
const seenBefore = "seen-before"

// keepUnionBefore stores the union of the days before the last so many, which saves a peer from reading them.
func keepUnionBefore(days int) func(context.Context, *history) error {
	return func(ctx context.Context, h *history) error {
		return h.bed.rdb.BitOpOr(ctx, h.key(bitmaps, seenBefore), h.bitmapKeys(lastDays(h.days))[:h.days-days]...).Err()
	}
}

// trendsView is what one round of the dashboard's view of that name asks, at its default range.
func trendsView() question {
	const days = 30
	return inTurn("a round of the Trends view", 1,
		rollingSeries(days, 1), rollingSeries(days, 7), rollingSeries(days, 30), lifecycle(days), frequency(days), retention(days))
}

func eightAtOnce() question {
	return inTurn("eight queries at once", 8,
		count(lastDays(400)), count(lastDays(45)), series(lastDays(90)), rollingSeries(30, 28),
		frequency(60), lifecycle(30), retention(30), newCohorts(30))
}

// inTurn is several questions that rollcall answers, so many at a time.
func inTurn(text string, atOnce int, parts ...question) question {
	return question{
		text: text,
		exact: func(v view, c call) answer {
			return numbers(slices.Concat(mapSlice(parts, func(part question) []int { return part.exact(v, c).numbers })...)...)
		},
		rollcall: func(ctx context.Context, h *history, c call) (all answer, err error) {
			for some := range slices.Chunk(parts, atOnce) {
				answers := make([][]int, len(some))
				err = cmp.Or(err, inParallel(len(some), func(i int) error {
					got, err := some[i].rollcall(ctx, h, c)
					answers[i] = got.numbers
					return err
				}))
				all.numbers = append(all.numbers, slices.Concat(answers...)...)
			}
			return all, err
		},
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
		text:  fmt.Sprintf("one user's calendar of %d days", days),
		calls: quickCalls,
		users: 1,
		exact: func(v view, c call) answer {
			return numbers(model{v.model[v.profileOf(c.users[0])]}.days(startOfLast(days), v.marksBefore, days).Active["0"]...)
		},
		rollcall: func(ctx context.Context, h *history, c call) (answer, error) {
			activity, err := h.reader.Activity(ctx, lastDays(days).window, aggregator.Day, c.ids[0])
			numberOf := func(day time.Time) int { return int(day.Sub(startOfLast(days)) / oneDay) }
			return numbers(mapSlice(activity.Active, numberOf)...), err
		},
		recipes: []recipe{
			{name: "pipelined GETBIT", needs: bitmaps, answer: func(ctx context.Context, h *history, c call) (answer, error) {
				pipe := h.bed.rdb.Pipeline()
				bits := mapSlice(h.bitmapKeys(lastDays(days)), func(key string) *redis.IntCmd {
					return pipe.GetBit(ctx, key, int64(c.users[0]))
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
