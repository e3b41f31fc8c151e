package httpapi

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// exportStream has long patience because a client that prints into a pipe or a pager reads only as fast as that does.
var exportStream = streamKind{patience: time.Hour, cutShort: troubleFrame}

func (h handlers) export(c *gin.Context) error {
	p, err := api.ReadParams(c.Request.URL.RawQuery, api.Names(api.WithFilters(api.WindowAnd()), "event", "step", "id")...)
	if err != nil {
		return err
	}
	window, windowErr := p.Window()
	events, eventErr := p.Filtered(h.agg, cmp.Or(p.Get("event"), "*"))
	if err := cmp.Or(windowErr, eventErr, h.refuseBody(c.Request)); err != nil {
		return err
	}
	if err := h.exports.enter(c.Request.Context()); err != nil {
		return err
	}
	defer h.exports.leave()
	return h.relay(c, exportStream, func(ctx context.Context, frames chan<- *frame) {
		parts := events.Export(ctx, window, p.Step())
		if id := p.Get("id"); id != "" {
			parts = events.ExportUser(ctx, window, p.Step(), id)
		}
		for next := range exportFrames(parts) {
			select {
			case frames <- next:
			case <-ctx.Done():
				return
			}
		}
	})
}

func exportFrames(parts iter.Seq2[aggregator.Exported, error]) iter.Seq[*frame] {
	return func(yield func(*frame) bool) {
		var end api.ExportEnd
		for part, err := range parts {
			if err != nil {
				yield(troubleFrame(err))
				return
			}
			for _, group := range part.Groups {
				end.Rows += len(group.IDs)
			}
			if !yield(eventFrame(api.RowsEvent, part)) {
				return
			}
		}
		yield(eventFrame(api.EndEvent, end))
	}
}
