package main

import (
	"math"
	"time"
)

const (
	day          = 24 * time.Hour
	minStability = day
	maxStability = 365 * day
	curveDays    = 7
)

// deck is one learner's memory of each card, by the card's name.
type deck map[string]memory

type memory struct {
	reviewedAt time.Time
	stability  time.Duration // how long recall takes to fall to 1/e
}

// curve predicts, day by day, the share of a deck that is still remembered.
type curve struct {
	ComputedAt time.Time `json:"computed_at"`
	Points     []point   `json:"points"`
}

type point struct {
	InDays int     `json:"in_days"`
	Recall float64 `json:"recall"`
}

// review doubles the stability of a known card that was recalled. A new or
// forgotten card starts at the minimum.
func (d deck) review(card string, recalled bool, at time.Time) {
	stability := minStability
	if known, ok := d[card]; ok && recalled {
		stability = min(2*known.stability, maxStability)
	}
	d[card] = memory{reviewedAt: at, stability: stability}
}

// forgettingCurve gives the mean recall of a deck of at least one card, now
// and on each of the next curveDays days.
func (d deck) forgettingCurve(now time.Time) curve {
	points := make([]point, curveDays+1)
	for days := range points {
		at := now.Add(time.Duration(days) * day)
		sum := 0.0
		for _, card := range d {
			sum += card.recall(at)
		}
		points[days] = point{InDays: days, Recall: sum / float64(len(d))}
	}
	return curve{ComputedAt: now, Points: points}
}

func (m memory) recall(at time.Time) float64 {
	elapsed := at.Sub(m.reviewedAt)
	return math.Exp(-elapsed.Seconds() / m.stability.Seconds())
}
