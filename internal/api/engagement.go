package api

// Activity answers GET /v1/activity. Active has the start of each step that holds the user, oldest first.
// A streak that is partial may be longer.
type Activity struct {
	Active               []string `json:"active"`
	Streak               int      `json:"streak"`
	LongestStreak        int      `json:"longest_streak"`
	StreakPartial        bool     `json:"streak_partial"`
	LongestStreakPartial bool     `json:"longest_streak_partial"`
	Coverage
}

// Frequency answers GET /v1/frequency. Users[k] were active in exactly k+1 steps.
type Frequency struct {
	Users   []int `json:"users"`
	Partial bool  `json:"partial"`
	Coverage
}

// Lifecycle answers GET /v1/lifecycle. Points are oldest first.
type Lifecycle struct {
	Points     []LifecyclePoint `json:"points"`
	KnownSince string           `json:"known_since"`
	Coverage
}

// LifecyclePoint is one step's users by when they were active before it, and those of the step before who stayed away.
type LifecyclePoint struct {
	From        string `json:"from"`
	To          string `json:"to"`
	New         int    `json:"new"`
	Returning   int    `json:"returning"`
	Resurrected int    `json:"resurrected"`
	Dormant     int    `json:"dormant"`
	Partial     bool   `json:"partial"`
}
