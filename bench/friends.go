package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const friendCount = 200

// friends are the recent users whom a page asks about, and the truth about them.
type friends struct {
	ids   []string
	index map[uint32]int

	online []int // 1 for those seen within shortWindow
	minute []int // when last seen, in Unix minutes
}

// newFriends draws from twice the short window, so that only about half are online.
func newFriends(a Activity) *friends {
	f := &friends{index: map[uint32]int{}}
	minutes := lastMinutes(2*shortWindow, timelineEnd)
	for _, at := range minutes {
		for _, number := range a.usersAt(at)[:min(a.PerMinute, friendCount/len(minutes))] {
			if _, drawn := f.index[number]; !drawn {
				f.index[number] = len(f.ids)
				f.ids = append(f.ids, user{number: number}.String())
			}
		}
	}
	f.online, f.minute = make([]int, len(f.ids)), make([]int, len(f.ids))
	return f
}

var onlineSince = startOfLast(shortWindow, timelineEnd).Unix()

func onlineCell(seen int64) int { return oneIf(seen >= onlineSince) }
func minuteCell(seen int64) int { return int(seen / 60) }

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// saw must be called in the order of time.
func (f *friends) saw(at time.Time, users []uint32) {
	for _, number := range users {
		if i, ok := f.index[number]; ok {
			f.online[i], f.minute[i] = onlineCell(at.Unix()), minuteCell(at.Unix())
		}
	}
}

// lookup is a question about the friends. Its counters check their answers
// against the truth of that moment and count 0.
type lookup struct {
	title string
	want  []int
	ask   func(context.Context, *aggregator.Aggregator) ([]int, error)
	cell  func(seen int64) int
}

func (l lookup) ours(agg *aggregator.Aggregator) counter {
	return wrongCells(l.want, func(ctx context.Context) ([]int, error) { return l.ask(ctx, agg) })
}

func (l lookup) peers(scores scorer) counter {
	return wrongCells(l.want, func(ctx context.Context) ([]int, error) {
		seen, err := scores(ctx)
		return mapSlice(seen, func(score float64) int { return l.cell(int64(score)) }), err
	})
}

func (f *friends) lookups() []lookup {
	short, long := windowOfLast(shortWindow, timelineEnd), windowOfLast(longWindow, timelineEnd)
	check := func(ctx context.Context, agg *aggregator.Aggregator) ([]int, error) {
		presence, err := agg.Check(ctx, short, f.ids)
		return mapSlice(f.ids, func(id string) int { return oneIf(presence.Active[id]) }), err
	}
	lastSeen := func(ctx context.Context, agg *aggregator.Aggregator) ([]int, error) {
		sightings, err := agg.LastSeen(ctx, long, f.ids)
		return mapSlice(f.ids, func(id string) int { return minuteCell(sightings.Seen[id].At.Unix()) }), err
	}
	return []lookup{
		{fmt.Sprint("check of ", len(f.ids)), f.online, check, onlineCell},
		{fmt.Sprint("last seen of ", len(f.ids)), f.minute, lastSeen, minuteCell},
	}
}
