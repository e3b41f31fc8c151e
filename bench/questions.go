package main

// This file has the questions about who is online. engagement.go has those about days.

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
)

func count(steps int) question {
	return question{
		text: func(h *history) string { return "count of " + h.stepsText(steps) },
		exact: func(h *history) answer {
			return h.inUsers(len(h.model.LastSeen("*", h.since(steps), testkit.Forever)))
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			count, err := h.reader.Count(ctx, h.window(steps))
			return numbers(count.Users), err
		},
		recipes: []recipe{
			{name: "ZCOUNT", needs: sortedSets, answer: func(ctx context.Context, h *history, _ []string) (answer, error) {
				count, err := h.bed.rdb.ZCount(ctx, h.sortedSet(), h.lowestScore(steps), "+inf").Result()
				return numbers(int(count)), err
			}},
			// Which of these is faster depends on the server's version.
			bitopRecipe(steps, func(b *bitops, keys []string) { b.count(b.union("union", keys...)) }),
			bitopRecipe(steps, func(b *bitops, keys []string) { b.count(b.set("union", "OR", keys...)) }),
		},
	}
}

func list(steps int) question {
	return question{
		text: func(h *history) string { return "list of everybody in " + h.stepsText(steps) },
		exact: func(h *history) answer {
			profiles := parseProfiles(h.model.Users("*", h.since(steps), testkit.Forever))
			return answer{ids: mapSlice(h.usersOf(profiles), h.idOf)}
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			set, err := h.reader.Active(ctx, h.window(steps))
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
		recipes: []recipe{
			{name: "ZRANGE", needs: sortedSets, answer: func(ctx context.Context, h *history, _ []string) (answer, error) {
				online := redis.ZRangeArgs{Key: h.sortedSet(), ByScore: true, Start: h.lowestScore(steps), Stop: "+inf"}
				ids, err := h.bed.rdb.ZRangeArgs(ctx, online).Result()
				return answer{ids: ids}, err
			}},
		},
	}
}

func check(users, steps int) question {
	return question{
		text:  func(h *history) string { return fmt.Sprintf("which of %d users are in %s", users, h.stepsText(steps)) },
		users: users,
		exact: func(h *history) answer { return h.exactCheck(steps) },
		rollcall: func(ctx context.Context, h *history, ids []string) (answer, error) {
			presence, err := h.reader.Check(ctx, h.window(steps), ids)
			return numbers(mapSlice(ids, func(id string) int { return oneIf(presence.Active[id]) })...), err
		},
		recipes: []recipe{
			{name: "ZMSCORE", needs: sortedSets, answer: func(ctx context.Context, h *history, ids []string) (answer, error) {
				scores, err := h.bed.rdb.ZMScore(ctx, h.sortedSet(), ids...).Result()
				lowest := float64(h.since(steps).Unix())
				return numbers(mapSlice(scores, func(score float64) int { return oneIf(score >= lowest) })...), err
			}},
		},
	}
}

// inLiveView goes only with the situation unchanged, since a view may lag behind a flush.
func inLiveView(steps int) question {
	return question{
		text:     func(h *history) string { return "`Has` on a live view of " + h.stepsText(steps) },
		users:    2000,
		oneByOne: true,
		exact:    func(h *history) answer { return h.exactCheck(steps) },
		rollcall: func(_ context.Context, h *history, ids []string) (answer, error) {
			// The first round loads the view, and later ones share it. It ends with the reader.
			view := h.reader.Live(aggregator.Last(time.Duration(steps-1) * h.step))
			<-view.Ready()
			return oneByOne(ids, view.Has)
		},
		recipes: []recipe{
			{name: "ZSCORE", needs: sortedSets, answer: func(ctx context.Context, h *history, ids []string) (answer, error) {
				key := h.sortedSet()
				lowest := float64(h.since(steps).Unix())
				return oneByOne(ids, func(id string) (bool, error) {
					score, err := h.bed.rdb.ZScore(ctx, key, id).Result()
					if errors.Is(err, redis.Nil) {
						return false, nil
					}
					return score >= lowest, err
				})
			}},
		},
	}
}

// lastSeen is answered in Unix seconds, with 0 for a user who never came.
func lastSeen(users int) question {
	unix := func(at time.Time) int { return int(max(0, at.Unix())) }
	return question{
		text:  func(*history) string { return fmt.Sprintf("last seen of %d users", users) },
		users: users,
		exact: func(h *history) answer {
			seen := h.model.LastSeen("*", time.Time{}, testkit.Forever)
			return numbers(mapSlice(h.asked, func(user uint32) int { return unix(seen[h.profileOf(user)]) })...)
		},
		rollcall: func(ctx context.Context, h *history, ids []string) (answer, error) {
			found, err := h.reader.LastSeen(ctx, h.window(h.steps), ids)
			return numbers(mapSlice(ids, func(id string) int { return unix(found.Seen[id].At.Truncate(h.step)) })...), err
		},
		recipes: []recipe{
			{name: "ZMSCORE", needs: sortedSets, answer: func(ctx context.Context, h *history, ids []string) (answer, error) {
				scores, err := h.bed.rdb.ZMScore(ctx, h.sortedSet(), ids...).Result()
				return numbers(mapSlice(scores, func(score float64) int { return int(score) })...), err
			}},
		},
	}
}

func countEach(steps int) question {
	return question{
		text: func(h *history) string { return "count of " + h.stepsText(steps) + " in each event" },
		exact: func(h *history) answer {
			profiles := make([]int, h.events)
			for id := range h.model.LastSeen("*", h.since(steps), testkit.Forever) {
				profiles[int(userOf(id).number)%h.events]++
			}
			return h.inUsers(profiles...)
		},
		rollcall: func(ctx context.Context, h *history, _ []string) (answer, error) {
			counts, err := h.reader.CountEach(ctx, h.window(steps), eventPattern)
			return numbers(mapSlice(eventNames(h.events), func(event string) int { return counts.Users[event] })...), err
		},
		recipes: []recipe{
			{name: "pipelined ZCOUNT", needs: sortedSets, answer: func(ctx context.Context, h *history, _ []string) (answer, error) {
				pipe := h.bed.rdb.Pipeline()
				lowest := h.lowestScore(steps)
				counts := mapSlice(eventNames(h.events), func(event string) *redis.IntCmd {
					return pipe.ZCount(ctx, h.key(sortedSets, event), lowest, "+inf")
				})
				_, err := pipe.Exec(ctx)
				return numbers(mapSlice(counts, intOf)...), err
			}},
		},
	}
}

// exactCheck says of each asked user whether they are in the last so many steps.
func (h *history) exactCheck(steps int) answer {
	seen := h.model.LastSeen("*", h.since(steps), testkit.Forever)
	return numbers(mapSlice(h.asked, func(user uint32) int { return oneIf(!seen[h.profileOf(user)].IsZero()) })...)
}

// inUsers turns the model's numbers of profiles into numbers of users.
func (h *history) inUsers(profiles ...int) answer {
	return numbers(mapSlice(profiles, func(n int) int { return n * h.copies })...)
}

func (h *history) sortedSet() string { return h.key(sortedSets, aggregator.DefaultEvent) }

func (h *history) lowestScore(steps int) string { return strconv.FormatInt(h.since(steps).Unix(), 10) }

func oneByOne(ids []string, isActive func(id string) (bool, error)) (answer, error) {
	flags := make([]int, len(ids))
	for i, id := range ids {
		active, err := isActive(id)
		if err != nil {
			return answer{}, err
		}
		flags[i] = oneIf(active)
	}
	return numbers(flags...), nil
}

func numbers(values ...int) answer { return answer{numbers: values} }

func intOf(reply *redis.IntCmd) int { return int(reply.Val()) }

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
