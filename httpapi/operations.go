package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

func (h handlers) dropEvent(c *gin.Context) error {
	p, err := h.onlyParams(c, "event")
	if err != nil {
		return err
	}
	name := p.Get("event")
	if name == "" {
		return api.Errorf(api.BadRequest, `the parameter "event" is missing; `+
			`name the event to drop, as in /v1/events?event=review`)
	}
	if err := ident.CheckEvent(name); err != nil {
		return err
	}
	drop := func(ctx context.Context) (struct{}, error) { return struct{}{}, h.agg.DropEvent(ctx, name) }
	return operate(c, "the drop", drop, func(c *gin.Context, _ struct{}) { c.Status(http.StatusNoContent) })
}

func (h handlers) reclaim(c *gin.Context) error {
	if _, err := h.onlyParams(c); err != nil {
		return err
	}
	return operate(c, "the reclaim", func(ctx context.Context) (api.Reclaimed, error) {
		removed, err := h.agg.Reclaim(ctx)
		return api.Reclaimed{Removed: removed}, err
	}, replyJSON)
}

const exampleSettings = `{"keep_days":"800d"}`

func (h handlers) changeSettings(c *gin.Context) error {
	if _, err := api.ReadParams(c.Request.URL.RawQuery); err != nil {
		return err
	}
	body, err := h.readBody(c.Request)
	if err != nil {
		return err
	}
	keep, discard, err := body.decodeSettings()
	body.release()
	if err != nil {
		return err
	}
	return operate(c, "the change of retention", func(ctx context.Context) (api.Settings, error) {
		settings, err := h.agg.SetKeep(ctx, keep, discard)
		if err != nil {
			return api.Settings{}, err
		}
		return api.SettingsOf(settings.Zone.String(), *keepReply(settings.Keep), settings.Format), nil
	}, replyJSON)
}

func (b *body) decodeSettings() (keep aggregator.Keep, discard bool, err error) {
	b.example = exampleSettings
	err = b.eachField(exampleSettings, func(name string) (err error) {
		switch name {
		case "keep_minutes":
			keep.Minutes, err = b.durationField(name, "800d")
		case "keep_hours":
			keep.Hours, err = b.durationField(name, "800d")
		case "keep_days":
			keep.Days, err = b.durationField(name, "800d")
		case "discard":
			discard, err = b.booleanField(name)
		default:
			err = api.Errorf(api.BadRequest, `unknown field %.64q; `+
				`only "keep_minutes", "keep_hours" and "keep_days" can change, and lowering one needs "discard"`, name)
		}
		return err
	})
	if err != nil {
		return keep, false, err
	}
	return keep, discard, cmp.Or(b.expectEnd(), calendar.Keep{keep.Minutes, keep.Hours, keep.Days}.CheckUnits())
}

// durationField refuses zero, which the aggregator would take for a field that is left out.
func (b *body) durationField(name, example string) (time.Duration, error) {
	text, given, err := b.optional('"', `a duration such as "`+example+`" for "`+name+`"`)
	if !given || err != nil {
		return 0, err
	}
	duration, err := calendar.ParseDuration(text)
	if err != nil {
		return 0, api.Errorf(api.BadRequest, "%q: %v", name, err)
	}
	if duration <= 0 {
		return 0, api.Errorf(api.BadRequest, "%q is %.64q; use a positive duration such as %s", name, text, example)
	}
	return duration, nil
}
