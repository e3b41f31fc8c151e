package httpapi

import (
	"cmp"
	"context"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

const exampleSettings = `{"keep_days":"800d"}`

func (a handlers) changeSettings(c *gin.Context) error {
	if _, err := readParams(c.Request.URL.RawQuery); err != nil {
		return err
	}
	body, err := a.readBody(c.Request)
	if err != nil {
		return err
	}
	keep, discard, err := body.decodeSettings()
	body.release()
	if err != nil {
		return err
	}
	return operate(c, "the change of retention", func(ctx context.Context) (any, error) {
		settings, err := a.agg.SetKeep(ctx, keep, discard)
		if err != nil {
			return nil, err
		}
		return api.SettingsOf(settings.Zone.String(), *keepReply(settings.Keep), settings.Format), nil
	})
}

func (b *body) decodeSettings() (keep aggregator.Keep, discard bool, err error) {
	b.example = exampleSettings
	err = b.eachField(exampleSettings, func(name string) (err error) {
		switch name {
		case "keep_minutes":
			keep.Minutes, err = b.durationField(name)
		case "keep_hours":
			keep.Hours, err = b.durationField(name)
		case "keep_days":
			keep.Days, err = b.durationField(name)
		case "discard":
			discard, err = b.booleanField(name)
		default:
			err = api.Errorf(api.BadRequest, `unknown field %.64q; only "keep_minutes", "keep_hours" and "keep_days" can change, and lowering one needs "discard"`, name)
		}
		return err
	})
	if err != nil {
		return keep, false, err
	}
	return keep, discard, cmp.Or(b.expectEnd(), calendar.Keep{keep.Minutes, keep.Hours, keep.Days}.CheckUnits())
}

// durationField refuses zero, which the aggregator would take for "as it is".
func (b *body) durationField(name string) (time.Duration, error) {
	text, given, err := b.optional('"', `a duration such as "800d" for "`+name+`"`)
	if !given || err != nil {
		return 0, err
	}
	duration, err := calendar.ParseDuration(text)
	if err != nil {
		return 0, api.Errorf(api.BadRequest, "%q: %v", name, err)
	}
	if duration <= 0 {
		return 0, api.Errorf(api.BadRequest, "%q is %.64q; use a positive duration such as 2h or 800d", name, text)
	}
	return duration, nil
}

func (b *body) booleanField(name string) (bool, error) {
	if kind := b.decoder.PeekKind(); kind != 't' && kind != 'f' && kind != 'n' {
		return false, b.unexpected(api.BadRequest, `true or false for "`+name+`"`)
	}
	text, err := b.scalar()
	return text == "true", err
}
