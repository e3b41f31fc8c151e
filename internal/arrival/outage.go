package arrival

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	// longOutage is how far behind an outage must have left a group for its position to be held.
	longOutage = lateness / 2
	// holdFor is the time that processes get after such an outage to deliver the marks that they have kept.
	holdFor = 2 * time.Minute
)

// sighting is what a process last knew of the group of some name.
type sighting struct {
	// These are zero if it has never reached the group.
	settings        Settings
	position, began int64
	// isCutOff is set if Redis has failed a call since.
	isCutOff  bool
	updatedAt time.Time
}

func (g *Groups) lastSighting(name string) sighting {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.sightings[name]
}

func (g *Groups) noteSighting(s *state) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sightings[s.name] = sighting{settings: s.Settings, position: s.Position, began: s.Began, updatedAt: time.Now()}
}

func (g *Groups) noteOutage(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	last := g.sightings[name]
	last.isCutOff = true
	last.updatedAt = time.Now()
	g.sightings[name] = last
}

func (g *Groups) forgetSighting(name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.sightings, name)
}

// startOf returns what a group that does not exist is created with. One that has vanished during an outage
// was lost rather than deleted, so it goes on from where it was.
func (g *Groups) startOf(name string, wanted Settings) (Settings, progress) {
	last := g.lastSighting(name)
	if !last.isCutOff || last.position == 0 || wanted.or(last.settings) != last.settings {
		return wanted.withDefaults(), progress{}
	}
	return last.settings, progress{Position: last.position, Began: last.began, IsRecreated: true}
}

// holdAfterOutage keeps the position where a long outage has left it. If it moved to the present
// before the processes had delivered their marks, most of those would count as too late.
func (g *Groups) holdAfterOutage(ctx context.Context, s *state) error {
	if !s.hasBegun() || !g.lastSighting(s.name).isCutOff {
		return nil
	}
	now, _, err := g.clocks(s.redisTime)
	isLong := err == nil && calendar.MinuteOf(now)-max(s.Position, s.HeldUntil) >= seconds(longOutage)
	if !isLong {
		return nil
	}
	s.HeldUntil = now.Add(holdFor).Unix()
	return g.commit(ctx, g.changeCall(s, change{}))
}
