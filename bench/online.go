package main

// This file has the questions that a page asks. engagement.go has those about days.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
)

// quickCalls is how many times a question is asked in a round if it takes only microseconds.
const quickCalls = 100

// callsAbout returns how many times a question about so many users is asked in a round.
func callsAbout(users int) int { return min(quickCalls, 4000/users) }

// ofTenant makes a question be about another tenant in each call.
func ofTenant(q question) question {
	q.text = "a tenant's " + q.text
	q.tenants = 1
	q.calls = quickCalls
	return q
}

// onEvent is the answerer that asks rollcall about the call's event.
func onEvent(ask func(context.Context, *aggregator.Event, call) (answer, error)) answerer {
	return func(ctx context.Context, h *history, c call) (answer, error) {
		event, err := h.reader.Event(c.events[0])
		if err != nil {
			return answer{}, err
		}
		return ask(ctx, event, c)
	}
}

func sortedSetRecipe(name string, answer answerer) recipe {
	return recipe{name: name, needs: sortedSets, answer: answer}
}

func count(s span) question {
	return question{
		text:  "count of " + s.text,
		calls: quickCalls,
		exact: func(v view, c call) answer { return v.inUsers(len(v.activeIn(s, c.tenants...))) },
		rollcall: onEvent(func(ctx context.Context, event *aggregator.Event, c call) (answer, error) {
			count, err := event.CountCached(ctx, s.window, c.maxAge)
			return numbers(count.Users), err
		}),
		recipes: []recipe{
			sortedSetRecipe("ZCOUNT", func(ctx context.Context, h *history, c call) (answer, error) {
				count, err := h.bed.rdb.ZCount(ctx, h.sortedSet(c), strconv.Itoa(h.lowestScore(s)), "+inf").Result()
				return numbers(int(count)), err
			}),
			// Which of these is faster depends on the server's version.
			bitopRecipe(s, func(b *bitops, keys []string) { b.count(b.union("union", keys...)) }),
			bitopRecipe(s, func(b *bitops, keys []string) { b.count(b.set("union", "OR", keys...)) }),
		},
	}
}

func listEverybody(s span) question {
	return question{
		text:  "list of everybody in " + s.text,
		exact: func(v view, _ call) answer { return answer{ids: v.idsOf(v.activeIn(s))} },
		rollcall: func(ctx context.Context, h *history, _ call) (answer, error) {
			set, err := h.reader.Active(ctx, s.window)
			if err != nil {
				return answer{}, err
			}
			ids := make([]string, 0, set.Count())
			for id, err := range set.IDs(ctx) {
				if err != nil {
					return answer{}, err
				}
				ids = append(ids, id)
			}
			return answer{ids: ids}, nil
		},
		recipes: []recipe{zrangeRecipe(s, 0)},
	}
}

// list asks for one page that has room for everybody.
func list(s span) question {
	const room = 10_000
	q := firstPage(room, s)
	q.text = "list of " + s.text
	q.recipes = []recipe{zrangeRecipe(s, 0)}
	return q
}

func firstPage(limit int, s span) question {
	return question{
		text:  fmt.Sprintf("first page of %d in %s", limit, s.text),
		calls: callsAbout(limit),
		exact: func(v view, c call) answer { return answer{ids: v.idsOf(v.activeIn(s, c.tenants...)), limit: limit} },
		rollcall: onEvent(func(ctx context.Context, event *aggregator.Event, c call) (answer, error) {
			page, err := event.ListCached(ctx, s.window, aggregator.Paging{Limit: limit}, c.maxAge)
			return answer{ids: page.IDs}, err
		}),
		recipes: []recipe{zrangeRecipe(s, limit)},
	}
}

// zrangeRecipe lists everybody if the limit is 0.
func zrangeRecipe(s span, limit int) recipe {
	return sortedSetRecipe("ZRANGE", func(ctx context.Context, h *history, c call) (answer, error) {
		online := redis.ZRangeArgs{Key: h.sortedSet(c), ByScore: true, Start: h.lowestScore(s), Stop: "+inf", Count: int64(limit)}
		ids, err := h.bed.rdb.ZRangeArgs(ctx, online).Result()
		return answer{ids: ids}, err
	})
}

func check(users int, s span) question {
	return question{
		text:  fmt.Sprintf("check of %s in %s", usersText(users), s.text),
		calls: callsAbout(users),
		users: users,
		exact: func(v view, c call) answer {
			from, to := v.edges(s)
			isActive := func(user uint32) int { return oneIf(v.model.latest(v.profileOf(user), from, to) != 0) }
			return numbers(mapSlice(c.users, isActive)...)
		},
		rollcall: onEvent(func(ctx context.Context, event *aggregator.Event, c call) (answer, error) {
			presence, err := event.CheckCached(ctx, s.window, c.ids, c.maxAge)
			return numbers(mapSlice(c.ids, func(id string) int { return oneIf(presence.Active[id]) })...), err
		}),
		recipes: []recipe{scoresRecipe(users, func(h *history) func(int) int {
			lowest := h.lowestScore(s)
			return func(score int) int { return oneIf(score >= lowest) }
		})},
	}
}

// inLiveView goes with the situation aged, since a view may lag behind a flush.
func inLiveView(s span) question {
	var view *aggregator.Live
	q := check(1, s)
	q.text = "`Has` on a live view of " + s.text
	q.rollcall = func(_ context.Context, h *history, c call) (answer, error) {
		if view == nil { // it ends with the reader
			view = h.reader.Live(s.window)
			<-view.Ready()
		}
		isActive, err := view.Has(c.ids[0])
		return numbers(oneIf(isActive)), err
	}
	return q
}

// lastSeen is answered in the Unix seconds of coarsen, with 0 for a user who never came.
func lastSeen(users int) question { return lastSeenIn(aggregator.DefaultEvent, users) }

// lastSeenInAnyTenant has the same answers, and the same peer.
func lastSeenInAnyTenant(users int) question {
	q := lastSeenIn(eventPattern, users)
	q.text += " over the pattern"
	q.calls = 2
	return q
}

func lastSeenIn(selector string, users int) question {
	return question{
		text:  "last seen of " + usersText(users),
		calls: callsAbout(users),
		users: users,
		exact: func(v view, c call) answer {
			return numbers(mapSlice(c.users, func(user uint32) int {
				return coarsen(int(v.model.latest(v.profileOf(user), 0, v.marksBefore.UnixNano()) / int64(time.Second)))
			})...)
		},
		rollcall: func(ctx context.Context, h *history, c call) (answer, error) {
			event, err := h.reader.Matching(selector)
			if err != nil {
				return answer{}, err
			}
			found, err := event.LastSeenCached(ctx, aggregator.Window{}, c.ids, c.maxAge)
			return numbers(mapSlice(c.ids, func(id string) int { return coarsen(int(max(0, found.Seen[id].At.Unix()))) })...), err
		},
		recipes: []recipe{scoresRecipe(users, func(*history) func(int) int { return coarsen })},
	}
}

// Minutes and hours are kept from these times on for as long as a run takes.
var (
	minutesKeptFrom = int(historyEnd.Truncate(time.Hour).Add(-time.Hour).Unix())
	hoursKeptFrom   = int(startOfLast(7).Unix())
)

// coarsen rounds Unix seconds down to a minute, an hour or a day, so that rollcall's answer is at least as fine.
func coarsen(at int) int {
	switch {
	case at >= minutesKeptFrom:
		return at - at%60
	case at >= hoursKeptFrom:
		return at - at%(60*60)
	}
	return at - at%(24*60*60)
}

// scoresRecipe reads the users' scores, with 0 for none. meaning returns what turns a score into its answer.
func scoresRecipe(users int, meaning func(*history) func(score int) int) recipe {
	if users == 1 {
		return sortedSetRecipe("ZSCORE", func(ctx context.Context, h *history, c call) (answer, error) {
			score, err := h.bed.rdb.ZScore(ctx, h.sortedSet(c), c.ids[0]).Result()
			if errors.Is(err, redis.Nil) {
				err = nil
			}
			return numbers(meaning(h)(int(score))), err
		})
	}
	return sortedSetRecipe("ZMSCORE", func(ctx context.Context, h *history, c call) (answer, error) {
		scores, err := h.bed.rdb.ZMScore(ctx, h.sortedSet(c), c.ids...).Result()
		answerFor := meaning(h)
		return numbers(mapSlice(scores, func(score float64) int { return answerFor(int(score)) })...), err
	})
}

// countEach asks about so many tenants by name, or with 0 about all of them by their pattern.
func countEach(named int, s span) question {
	q := question{text: "`CountEach` of " + s.text + " over the pattern", calls: 2, tenants: named}
	if named > 0 {
		q.text = fmt.Sprintf("`CountEach` of %s in %d tenants", s.text, named)
		q.calls = 20
	}
	eventsOf := func(h *history, c call) []string {
		if named > 0 {
			return c.events
		}
		return eventNames(h.tenants)
	}
	q.exact = func(v view, c call) answer {
		profiles := map[string]int{}
		for _, profile := range v.activeIn(s, slices.Compact(slices.Sorted(slices.Values(c.tenants)))...) {
			profiles[eventName(tenantOf(profile, v.tenants))]++
		}
		return v.inUsers(mapSlice(eventsOf(v.history, c), func(event string) int { return profiles[event] })...)
	}
	q.rollcall = func(ctx context.Context, h *history, c call) (answer, error) {
		selectors := c.events
		if named == 0 {
			selectors = []string{eventPattern}
		}
		counts, err := h.reader.CountEachCached(ctx, s.window, c.maxAge, selectors...)
		return answer{finish: func() answer {
			return numbers(mapSlice(eventsOf(h, c), func(event string) int { return counts.Users[event] })...)
		}}, err
	}
	q.recipes = []recipe{sortedSetRecipe("pipelined ZCOUNT", func(ctx context.Context, h *history, c call) (answer, error) {
		pipe := h.bed.rdb.Pipeline()
		lowest := strconv.Itoa(h.lowestScore(s))
		counts := mapSlice(eventsOf(h, c), func(event string) *redis.IntCmd {
			return pipe.ZCount(ctx, h.key(sortedSets, event), lowest, "+inf")
		})
		_, err := pipe.Exec(ctx)
		return numbers(mapSlice(counts, intOf)...), err
	})}
	return q
}

func (h *history) sortedSet(c call) string { return h.key(sortedSets, c.events[0]) }

func (h *history) lowestScore(s span) int {
	from, _ := s.edges(h.clock.Now())
	return int(from.Unix())
}

func usersText(users int) string {
	if users == 1 {
		return "one user"
	}
	return fmt.Sprint(users, " users")
}

func intOf(reply *redis.IntCmd) int { return int(reply.Val()) }

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
