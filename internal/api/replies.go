// Package api defines the JSON that the HTTP API answers with, so that the
// routes, the sidecar around them and the command-line client agree on it.
package api

// Coverage is the part that every query's reply shares. Times are RFC 3339.
type Coverage struct {
	From     string    `json:"from"`
	To       string    `json:"to"`
	Warnings []Warning `json:"warnings,omitempty"`
}

// Warning qualifies an answer without making it an error.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// RefusedID is an entry of "refused" in the reply to POST /v1/marks?partial=true.
type RefusedID struct {
	Item  int `json:"item"`
	Index int `json:"index"`
	Error
}

// Count answers GET /v1/active/count. AsOf is set when max_age allowed an older answer.
type Count struct {
	Count int    `json:"count"`
	AsOf  string `json:"as_of,omitempty"`
	Coverage
}

// Listing answers GET /v1/active and POST /v1/segment. Count covers all pages.
type Listing struct {
	IDs        []string `json:"ids"`
	Count      int      `json:"count"`
	NextCursor string   `json:"next_cursor,omitempty"`
	Coverage
}

// Presence answers POST /v1/active/check. AsOf is set when max_age allowed an older answer.
type Presence struct {
	Active map[string]bool `json:"active"`
	AsOf   string          `json:"as_of,omitempty"`
	Coverage
}

// Events answers GET /v1/events. Days is nil unless it was asked for.
type Events struct {
	Events []string        `json:"events"`
	Days   map[string]Days `json:"days,omitzero"`
}

// Days is the first and last date on which there are marks.
type Days struct {
	First string `json:"first"`
	Last  string `json:"last"`
}

// Status answers POST /v1/flush and GET /healthz.
type Status struct {
	Status string `json:"status"`
}

// Readiness answers GET /readyz. Error is set while marks are being refused.
type Readiness struct {
	Ready          bool   `json:"ready"`
	RedisReachable bool   `json:"redis_reachable"`
	Error          *Error `json:"error,omitempty"`
}

// Failure is the body of every refusal.
type Failure struct {
	Error *Error `json:"error"`
}

// Counts answers GET /v1/counts. AsOf is set when max_age allowed an older answer.
type Counts struct {
	Counts map[string]int `json:"counts"`
	AsOf   string         `json:"as_of,omitempty"`
	Coverage
}

// Series answers GET /v1/series. Points are oldest first.
type Series struct {
	Points []Point `json:"points"`
	Coverage
}

// Point is the number of distinct users in one step. It is partial if the
// step is still running or has partly expired.
type Point struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Count   int    `json:"count"`
	Partial bool   `json:"partial"`
}

// Sightings answers POST /v1/last-seen. A user who was not seen in the window is nil.
type Sightings struct {
	LastSeen map[string]*Sighting `json:"last_seen"`
	Coverage
}

// Sighting is the start of the newest minute, hour or day that holds a user.
type Sighting struct {
	At        string `json:"at"`
	Precision string `json:"precision"`
}

// Retention answers GET /v1/retention. Cohorts are oldest first.
type Retention struct {
	Cohorts []Cohort `json:"cohorts"`
	Coverage
}

// Cohort is the users of one step. Returned[k] of them were active k steps
// later; steps that have not begun are absent.
type Cohort struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Size     int    `json:"size"`
	Returned []int  `json:"returned"`
	Partial  bool   `json:"partial"`
}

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

// BackupType is the media type of a backup.
const BackupType = "application/octet-stream"

// Settings answers PATCH /v1/settings.
type Settings struct {
	Zone        string `json:"zone"`
	KeepMinutes string `json:"keep_minutes"`
	KeepHours   string `json:"keep_hours"`
	KeepDays    string `json:"keep_days"`
	Format      int    `json:"format"`
}

// SettingsOf takes the settings as a ServerStatus has them.
func SettingsOf(zone string, keep Keep, format int) Settings {
	return Settings{Zone: zone, KeepMinutes: keep.Minutes, KeepHours: keep.Hours, KeepDays: keep.Days, Format: format}
}

// Reclaimed answers POST /v1/reclaim.
type Reclaimed struct {
	Removed int `json:"removed"`
}

// Restored answers POST /v1/restore. Its fields are those of aggregator.Restored.
type Restored struct {
	Began         string `json:"began"`
	Marks         int64  `json:"marks"`
	TooOld        int64  `json:"too_old"`
	TooOldDays    int64  `json:"too_old_days"`
	Erased        int64  `json:"erased"`
	ErasesUnknown bool   `json:"erases_unknown"`
}

// Erased is how many of an erase's IDs had marks, now or at an earlier erase.
type Erased struct {
	Erased int `json:"erased"`
}

// ErasedHeader holds Erased in a reply that is not a stream.
const ErasedHeader = "Rollcall-Erased"
