package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

type dropEventCommand struct {
	Name    string       `arg:"" help:"The event. A pattern is refused."`
	Confirm confirmation `embed:""`
	Client  client       `embed:""`
	Format  formatFlags  `embed:""`
}

func (d *dropEventCommand) Run(ctx context.Context, term console) error {
	if err := ident.CheckEvent(d.Name); err != nil {
		return err
	}
	if err := d.Confirm.ask(term, fmt.Sprintf("Drop the event %q with all its history?", d.Name)); err != nil {
		return err
	}
	drop := operation{
		doing:       "dropping",
		method:      http.MethodDelete,
		path:        "/v1/events",
		query:       api.Params{"event": {d.Name}},
		onNoContent: func(http.Header) {},
	}
	if err := d.Client.operate(ctx, term, drop, &struct{}{}); err != nil {
		return err
	}
	rows := [][]string{{"dropped"}, {csvtext.Escape(d.Name)}}
	return d.Format.print(term, map[string]string{"dropped": d.Name}, rows, "dropped "+d.Name)
}

type reclaimCommand struct {
	Client client      `embed:""`
	Format formatFlags `embed:""`
}

func (r *reclaimCommand) Run(ctx context.Context, term console) error {
	var reply api.Reclaimed
	reclaim := operation{doing: "reclaiming", method: http.MethodPost, path: "/v1/reclaim"}
	if err := r.Client.operate(ctx, term, reclaim, &reply); err != nil {
		return err
	}
	rows := [][]string{{"removed"}, {strconv.Itoa(reply.Removed)}}
	return r.Format.print(term, reply, rows, "removed "+api.CountOf(reply.Removed, "name"))
}

type settingsCommand struct {
	KeepMinutes duration    `placeholder:"DURATION" help:"Keep minutes this long."`
	KeepHours   duration    `placeholder:"DURATION" help:"Keep hours this long."`
	KeepDays    duration    `placeholder:"DURATION" help:"Keep days this long."`
	Discard     bool        `help:"Allow a lower value, which deletes the history beyond it for good."`
	Client      client      `embed:""`
	Format      formatFlags `embed:""`
}

type settingsRequest struct {
	KeepMinutes duration `json:"keep_minutes,omitzero"`
	KeepHours   duration `json:"keep_hours,omitzero"`
	KeepDays    duration `json:"keep_days,omitzero"`
	Discard     bool     `json:"discard,omitzero"`
}

// shownSettings is what the command prints as JSON. It has no offset for UTC itself.
type shownSettings struct {
	api.Settings
	UTCOffset string `json:"utc_offset,omitempty"`
}

func (s *settingsCommand) changes() bool {
	return s.KeepMinutes != 0 || s.KeepHours != 0 || s.KeepDays != 0
}

func (s *settingsCommand) Validate() error {
	if s.Discard && !s.changes() {
		return errors.New("--discard needs --keep-minutes, --keep-hours or --keep-days")
	}
	return nil
}

func (s *settingsCommand) Run(ctx context.Context, term console) error {
	settings, err := s.readOrChange(ctx, term)
	if err != nil {
		return err
	}
	rows := [][]string{
		{"zone", "keep_minutes", "keep_hours", "keep_days", "format"},
		{settings.Zone, settings.KeepMinutes, settings.KeepHours, settings.KeepDays, strconv.Itoa(settings.Format)},
	}
	reply := shownSettings{Settings: settings}
	lines := alignColumns(rows)
	if zone, err := time.LoadLocation(settings.Zone); err == nil && zone != time.UTC {
		reply.UTCOffset = calendar.Offset(time.Now().In(zone))
		lines = append(lines, "", settings.Zone+" is now at "+reply.UTCOffset)
	}
	return s.Format.print(term, reply, rows, lines...)
}

func (s *settingsCommand) readOrChange(ctx context.Context, term console) (settings api.Settings, err error) {
	if s.changes() {
		request := settingsRequest{s.KeepMinutes, s.KeepHours, s.KeepDays, s.Discard}
		change := operation{doing: "changing retention", method: http.MethodPatch, path: "/v1/settings", json: request}
		err = s.Client.operate(ctx, term, change, &settings)
		return settings, err
	}
	// The settings are read from the status, which the read token allows too.
	var status api.ServerStatus
	if err := s.Client.get(ctx, "/v1/status", nil, &status); err != nil {
		return settings, err
	}
	if status.Keep == nil {
		return settings, errNoSettings(status)
	}
	return api.SettingsOf(status.Zone, *status.Keep, status.Format), nil
}
