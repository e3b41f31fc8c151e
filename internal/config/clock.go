package config

import (
	"sync"
	"time"
)

// Clock is the time that marks and windows go by.
type Clock interface {
	Now() time.Time
	// OnJump has notify called whenever the clock is set, before the setter goes on.
	OnJump(notify func())
}

type machineClock struct{}

func (machineClock) Now() time.Time { return time.Now() }
func (machineClock) OnJump(func())  {}

// IsMachineClock reports whether a clock tells the real time, as far as this machine knows it.
func IsMachineClock(clock Clock) bool { return clock == Clock(machineClock{}) }

// ManualClock moves only when it is told to. It is safe for concurrent use.
type ManualClock struct {
	mu        sync.Mutex
	now       time.Time
	listeners []func()
}

// NewManualClock returns a clock that stands at the given time.
func NewManualClock(now time.Time) *ManualClock { return &ManualClock{now: now.Round(0)} }

// Now returns the clock's time.
func (c *ManualClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// OnJump has notify called by every later Advance.
func (c *ManualClock) OnJump(notify func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, notify)
}

// Advance moves the clock.
func (c *ManualClock) Advance(d time.Duration) {
	c.mu.Lock()
	c.now = c.now.Add(d)
	listeners := c.listeners
	c.mu.Unlock()
	for _, notify := range listeners {
		notify()
	}
}
