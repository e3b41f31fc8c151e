package store

import "time"

// Merge takes in other erasures, which it neither changes nor retains.
func (e *Erasures) Merge(other Erasures) {
	e.lanes |= other.lanes
	for event, users := range other.latest {
		for user, at := range users {
			e.note(event, user, at)
		}
	}
}

// MovedTo returns the erasures that came before a time, as if they had been made at that time.
func (e *Erasures) MovedTo(later time.Time) Erasures {
	moved := Erasures{lanes: e.lanes}
	for event, users := range e.latest {
		for user, at := range users {
			if at.Before(later) {
				moved.note(event, user, later)
			}
		}
	}
	return moved
}
