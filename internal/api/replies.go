package api

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall/rollcall/aggregator"
)

// Most queries reply with a result of package aggregator as it is. This file has the other replies.

var marshalOptions = json.JoinOptions(
	json.Deterministic(true),
	jsontext.EscapeForHTML(true),
	jsontext.EscapeForJS(true),
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true), // which saves a check
)

// Marshal encodes a result as encoding/json would, except that a nil list or map is empty and not null.
func Marshal(result any) ([]byte, error) { return json.Marshal(result, marshalOptions) }

// FormatTime spells a time in whole seconds, as replies do.
func FormatTime(t time.Time) string { return t.Format(time.RFC3339) }

// OptionalTime is [FormatTime], but "" for the zero time.
func OptionalTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return FormatTime(t)
}

// Sightings answers POST /v1/last-seen. Unlike the aggregator's, it has a nil for each user who was not seen.
type Sightings struct {
	LastSeen map[string]*aggregator.Sighting `json:"last_seen"`
	// ByEvent is nil unless it was asked for, and then has every user.
	ByEvent map[string]map[string]aggregator.Sighting `json:"by_event,omitzero"`
	AsOf    time.Time                                 `json:"as_of,omitzero"`
	aggregator.Coverage
}

func sightingsOf(ids []string, found aggregator.Sightings) Sightings {
	reply := Sightings{LastSeen: make(map[string]*aggregator.Sighting, len(ids)), AsOf: found.AsOf, Coverage: found.Coverage}
	for _, id := range ids {
		reply.LastSeen[id] = nil
	}
	for id, sighting := range found.Seen {
		reply.LastSeen[id] = &sighting
	}
	if found.ByEvent != nil {
		reply.ByEvent = make(map[string]map[string]aggregator.Sighting, len(ids))
		for _, id := range ids {
			reply.ByEvent[id] = found.ByEvent[id]
		}
	}
	return reply
}

// Events answers GET /v1/events. Days is nil unless it was asked for.
type Events struct {
	Events []string         `json:"events"`
	Days   map[string]Dates `json:"days,omitzero"`
}

// Dates is the first and last date on which an event has marks.
type Dates struct {
	First string `json:"first"`
	Last  string `json:"last"`
}

func askEvents(ctx context.Context, r Request) (Events, error) {
	var reply Events
	if r.Params.Bool("days") {
		each, err := r.Aggregator.EventDays(ctx)
		if err != nil {
			return Events{}, err
		}
		reply.Days = make(map[string]Dates, len(each))
		for name, days := range each {
			reply.Days[name] = Dates{First: days.First.Format(time.DateOnly), Last: days.Last.Format(time.DateOnly)}
		}
	}
	// The names are read last, so that they include every event that has days.
	var err error
	reply.Events, err = r.Aggregator.Events(ctx)
	return reply, err
}

// RefusedID is an entry of "refused" in the reply to POST /v1/marks?partial=true.
type RefusedID struct {
	Item  int `json:"item"`
	Index int `json:"index"`
	Error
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

// Erased is how many of an erase's IDs had marks, now or at an earlier erase.
type Erased struct {
	Erased int `json:"erased"`
}

// ErasedHeader holds Erased in a reply that is not a stream.
const ErasedHeader = "Rollcall-Erased"
