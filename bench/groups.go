package main

// This file has the questions with filters, and those that are broken down by event.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

const (
	staffEvent = "staff"
	proEvent   = "plan:pro"
)

// groups says which profiles are in each group. All are marked there on a history's first day, and again whenever they are active.
var groups = map[string]func(profile uint32) bool{
	staffEvent: func(profile uint32) bool { return scramble(uint64(profile)+1<<40)%100 == 0 },
	proEvent:   func(profile uint32) bool { return scramble(uint64(profile)+2<<40)%3 == 0 },
}

func membersAmong(profiles []uint32, isMember func(uint32) bool) []uint32 {
	return slices.DeleteFunc(slices.Clone(profiles), func(profile uint32) bool { return !isMember(profile) })
}

func isPayingCustomer(profile uint32) bool {
	return groups[proEvent](profile) && !groups[staffEvent](profile)
}

// filtered turns a question about days into one about the paying customers. ask is given their handle. The peer is
// given them as one ready bitmap, which is in its favour, and build lists its commands.
func filtered(
	text string, days int, exact func(testkit.Steps) []int,
	ask func(context.Context, *aggregator.Event, aggregator.Window) (answer, error),
	build func(b *bitops, days []string, customers string),
) question {
	const customers = "customers"
	peer := bitopRecipe(lastDays(days), func(b *bitops, keys []string) { build(b, keys, b.prefix+customers) })
	peer.prepare = func(ctx context.Context, h *history) error {
		users := h.usersOf(membersAmong(distinctIDs(h.profiles, h.profiles), isPayingCustomer))
		return h.bed.rdb.Set(ctx, h.key(bitmaps, customers), h.bitmapOf(users), 0).Err()
	}
	return question{
		text:  fmt.Sprintf("filtered %s of %d days", text, days),
		calls: 5,
		exact: func(v view, _ call) answer {
			steps := v.modelDays(days)
			maps.DeleteFunc(steps.Active, func(profile string, _ []int) bool { return !isPayingCustomer(userOf(profile).number) })
			return v.inUsers(exact(steps)...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			paying, err := h.reader.Only(proEvent)
			if err == nil {
				paying, err = paying.Except(staffEvent)
			}
			if err != nil {
				return answer{}, err
			}
			return ask(ctx, paying, lastDays(days).window)
		},
		recipes: []recipe{peer},
	}
}

func filteredCount(days int) question {
	return filtered("count", days,
		func(steps testkit.Steps) []int { return []int{len(steps.Active)} },
		func(ctx context.Context, event *aggregator.Event, window aggregator.Window) (answer, error) {
			count, err := event.Count(ctx, window)
			return numbers(count.Users), err
		},
		func(b *bitops, days []string, customers string) {
			b.countBoth(b.set("union", "OR", days...), customers)
		})
}

func filteredSeries(days int) question {
	return filtered("series", days,
		func(steps testkit.Steps) []int { return steps.Rolling(1) },
		func(ctx context.Context, event *aggregator.Event, window aggregator.Window) (answer, error) {
			series, err := event.Series(ctx, window, aggregator.Day)
			return numbers(mapSlice(series.Points, func(p aggregator.Point) int { return p.Users })...), err
		},
		func(b *bitops, days []string, customers string) {
			for _, day := range days {
				b.countBoth(day, customers)
			}
		})
}

func filteredRetention(days int) question {
	return filtered("retention", days,
		func(steps testkit.Steps) []int { return slices.Concat(steps.Retention(false, false)...) },
		func(ctx context.Context, event *aggregator.Event, window aggregator.Window) (answer, error) {
			return cellsOf(event.Retention(ctx, window, aggregator.RetentionOptions{}))
		},
		func(b *bitops, days []string, customers string) {
			cohorts := make([]string, len(days))
			for i, day := range days {
				cohorts[i] = b.set(fmt.Sprint("cohort", i), "AND", day, customers)
			}
			b.retention(cohorts, days)
		})
}

// bills compares the counts of all tenants without their staff to the same with them.
func (h *history) bills(s span, when situation) comparison {
	everybody := countEach(0, s)
	withoutStaff := everybody
	withoutStaff.text += " without staff"
	withoutStaff.exact = func(v view, _ call) answer {
		profiles := make([]int, v.tenants)
		for _, profile := range v.activeIn(s) {
			profiles[tenantOf(profile, v.tenants)] += oneIf(!groups[staffEvent](profile))
		}
		return v.inUsers(profiles...)
	}
	withoutStaff.rollcall = func(ctx context.Context, h *history, _ call) (answer, error) {
		customers, err := h.reader.Except(staffEvent)
		if err != nil {
			return answer{}, err
		}
		counts, err := customers.CountEach(ctx, s.window, eventPattern)
		return answer{finish: func() answer {
			return numbers(mapSlice(eventNames(h.tenants), func(event string) int { return counts.Users[event] })...)
		}}, err
	}

	// Both ask the same process, so each has a flush, or a new process, just before its own turn.
	ownTurn := func(row comparison) measurement {
		warmUp := true
		return func(ctx context.Context) (float64, error) {
			if err := row.prepare(ctx, warmUp); err != nil {
				return 0, err
			}
			warmUp = false
			return row.rollcall(ctx)
		}
	}
	row := h.ask(withoutStaff, when)
	row.peers = []contender{{"the same without the filter", ownTurn(h.ask(everybody, when))}}
	row.rollcall, row.prepare = ownTurn(row), nil
	return row
}

// seriesByEvent is answered with each day's count of each tenant.
func seriesByEvent(days int) question {
	s := lastDays(days)
	return question{
		text:  fmt.Sprintf("series of %d days by event", days),
		calls: 5,
		exact: func(v view, _ call) answer {
			profiles := make([]int, days*v.tenants)
			for profile, active := range v.modelDays(days).Active {
				for _, day := range active {
					profiles[day*v.tenants+tenantOf(userOf(profile).number, v.tenants)]++
				}
			}
			return v.inUsers(profiles...)
		},
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			tenants, err := h.reader.Matching(eventPattern)
			if err != nil {
				return answer{}, err
			}
			series, err := tenants.SeriesByEvent(ctx, s.window, aggregator.Day)
			return answer{finish: func() (all answer) {
				for _, point := range series.Points {
					for _, event := range eventNames(h.tenants) {
						all.numbers = append(all.numbers, point.Counts[event])
					}
				}
				return all
			}}, err
		},
		recipes: []recipe{{name: "pipelined SCARD", needs: daySets, answer: func(ctx context.Context, h *history, _ call) (answer, error) {
			pipe := h.bed.rdb.Pipeline()
			var counts []*redis.IntCmd
			events := eventNames(h.tenants)
			for left := days; left > 0; left-- {
				prefix := h.daySetPrefix(startOfLast(left))
				for _, event := range events {
					counts = append(counts, pipe.SCard(ctx, prefix+event))
				}
			}
			_, err := pipe.Exec(ctx)
			return numbers(mapSlice(counts, intOf)...), err
		}}},
	}
}

func (h *history) daySetPrefix(at time.Time) string {
	return h.key(daySets, strconv.FormatInt(at.Truncate(oneDay).Unix(), 10)+":")
}

// addToDaySets puts the users of some profiles into their tenants' sets of a day.
func (h *history) addToDaySets(ctx context.Context, pipe redis.Pipeliner, profiles []uint32, at time.Time) {
	if !slices.Contains(h.peers, daySets) {
		return
	}
	for event, active := range h.byEvent(profiles) {
		if event != aggregator.DefaultEvent {
			pipe.SAdd(ctx, h.daySetPrefix(at)+event, h.idsOf(active))
		}
	}
}

// eventsOfUser is answered with the number of each tenant that has the user, and when it last had them.
func eventsOfUser() question {
	return question{
		text:  "last seen of one user by event",
		calls: 5,
		users: 1,
		exact: func(v view, c call) answer {
			profile := v.profileOf(c.users[0])
			at := v.model.latest(profile, 0, v.marksBefore.UnixNano())
			if at == 0 {
				return answer{}
			}
			return numbers(tenantOf(profile, v.tenants), coarsen(int(at/int64(time.Second))))
		},
		rollcall: func(ctx context.Context, h *history, c call) (answer, error) {
			tenants, err := h.reader.Matching(eventPattern)
			if err != nil {
				return answer{}, err
			}
			seen, err := tenants.LastSeenByEvent(ctx, aggregator.Window{}, c.ids)
			return answer{finish: func() (found answer) {
				for tenant, event := range eventNames(h.tenants) {
					if sighting, isThere := seen.ByEvent[c.ids[0]][event]; isThere {
						found.numbers = append(found.numbers, tenant, coarsen(int(sighting.At.Unix())))
					}
				}
				return found
			}}, err
		},
		recipes: []recipe{sortedSetRecipe("pipelined ZMSCORE", func(ctx context.Context, h *history, c call) (found answer, _ error) {
			pipe := h.bed.rdb.Pipeline()
			scores := mapSlice(eventNames(h.tenants), func(event string) *redis.FloatSliceCmd {
				return pipe.ZMScore(ctx, h.key(sortedSets, event), c.ids[0])
			})
			if _, err := pipe.Exec(ctx); err != nil {
				return answer{}, err
			}
			for tenant, score := range scores {
				if at := int(score.Val()[0]); at != 0 {
					found.numbers = append(found.numbers, tenant, coarsen(at))
				}
			}
			return found, nil
		})},
	}
}
