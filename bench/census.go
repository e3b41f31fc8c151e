package main

import (
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// census works out from the marks alone what the sizing rule asks about them.
type census struct {
	byEvent  map[string][]string // with repeats
	byBucket map[bucket]map[membership]bool
	names    exactSet
	highest  uint32
}

type bucket struct {
	end    time.Time
	length time.Duration
}

type membership struct{ event, id string }

func newCensus() *census {
	return &census{byEvent: map[string][]string{}, byBucket: map[bucket]map[membership]bool{}}
}

func (c *census) add(at time.Time, batch []aggregator.Marks) {
	var members []membership
	for _, marks := range batch {
		c.byEvent[marks.Event] = append(c.byEvent[marks.Event], marks.IDs...)
		for _, id := range marks.IDs {
			members = append(members, membership{marks.Event, id})
			if u := userOf(id); u.name != "" {
				c.names.add(u)
			} else {
				c.highest = max(c.highest, u.number)
			}
		}
	}
	for _, length := range []time.Duration{time.Minute, time.Hour, 24 * time.Hour} {
		b := bucket{at.Truncate(length).Add(length), length}
		if c.byBucket[b] == nil {
			c.byBucket[b] = map[membership]bool{}
		}
		for _, member := range members {
			c.byBucket[b][member] = true
		}
	}
}

func (c *census) predict(now time.Time) float64 {
	events, names := float64(len(c.byEvent)), float64(c.names.count())
	var buckets []bucketLoad
	for b, members := range c.byBucket {
		buckets = append(buckets, bucketLoad{users: float64(len(members)) / events, open: b.end.After(now)})
	}
	return predictMemory(buckets, float64(c.highest)+names, events, names)
}
