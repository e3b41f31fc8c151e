package httpapi

import (
	"context"
	"errors"
	"iter"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/live"
)

// changes streams a live view. It takes no slot of the gate: the aggregator caps views, streams and snapshots.
func (h handlers) changes(c *gin.Context) error {
	ids, rest, err := api.CutStreamIDs(c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	p, err := api.ReadParams(rest, "event", "last", api.ConnectedParam.Name, "by", "id", api.OnlyParam.Name, api.ExceptParam.Name)
	if err != nil {
		return err
	}
	by := p.Get("by")
	if by != "" && by != "event" {
		return api.Errorf(api.BadRequest, "by is %.64q; use event, or leave it out", by)
	}
	request, err := api.NewRequest(h.agg, p)
	if err != nil {
		return err
	}
	if err := h.refuseBody(c.Request); err != nil {
		return err
	}
	options := live.StreamOptions{ByEvent: by != "", Filtered: ids != nil, IDs: ids}
	return h.relay(c, liveStream, func(ctx context.Context, frames chan<- *frame) {
		sendChanges(ctx, follow(ctx, request.Event, request.Window, options), frames)
	})
}

func follow(
	ctx context.Context, event *aggregator.Event, window aggregator.Window, options live.StreamOptions,
) iter.Seq2[live.Change, error] {
	hub, term := live.Source(event, window)
	return hub.Follow(ctx, term, options)
}

// sendChanges returns when ctx or the changes have ended.
func sendChanges(ctx context.Context, changes iter.Seq2[live.Change, error], frames chan<- *frame) {
	for change, err := range changes {
		var next *frame
		switch {
		case err == nil:
			next = changeFrame(change)
		case errors.Is(err, aggregator.ErrUnavailable), errors.Is(err, aggregator.ErrConflict):
			next = troubleFrame(err)
		default:
			next = lastFrame(err)
		}
		select {
		case frames <- next:
		case <-ctx.Done():
			return
		}
	}
}

// changeFrame encodes all but the IDs, whose text the streams of a view share.
func changeFrame(change live.Change) *frame {
	var warnings []aggregator.Warning
	for _, warning := range change.Warnings {
		warnings = append(warnings, aggregator.Warning(warning))
	}
	if change.Snapshot {
		f := eventFrame(api.SnapshotEvent, api.Snapshot{
			More:     change.More,
			Event:    change.Event,
			Reset:    change.Reset,
			Complete: change.Complete,
			Warnings: warnings,
		})
		f.lists = []live.IDList{change.Joined}
		return f
	}
	f := eventFrame(api.ChangeEvent, api.Change{
		Event:    change.Event,
		Count:    change.Users,
		AsOf:     change.AsOf.In(change.From.Location()),
		Warnings: warnings,
	})
	f.lists = []live.IDList{change.Joined, change.Left}
	return f
}
