package httpapi

import (
	"context"
	"errors"
	"slices"
	"sync"
	"weak"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// changes streams a live view. It takes no slot of the gate: the aggregator caps views and streams.
func (h handlers) changes(c *gin.Context) error {
	p, err := api.ReadParams(c.Request.URL.RawQuery, "event", "last")
	if err != nil {
		return err
	}
	request, err := api.NewRequest(h.agg, p)
	if err != nil {
		return err
	}
	if err := h.refuseBody(c.Request); err != nil {
		return err
	}
	live := request.Event.Live(request.Window)
	defer live.Stop()
	return h.relay(c, writePatience, func(ctx context.Context, frames chan<- *frame) { h.follow(ctx, live, frames) })
}

// follow returns when ctx or the view has ended.
func (h handlers) follow(ctx context.Context, live *aggregator.Live, frames chan<- *frame) {
	for change, err := range live.Changes(ctx) {
		var next *frame
		switch {
		case err == nil:
			next = h.changeEncoder.frame(change)
		case errors.Is(err, aggregator.ErrUnavailable), errors.Is(err, aggregator.ErrConflict):
			next = troubleFrame(err)
		default:
			next = lastFrame(err)
		}
		select {
		case frames <- next:
		case <-ctx.Done():
		}
	}
}

// sharedFrameIDs is the size from which a change is worth encoding once for all streams.
const sharedFrameIDs = 1000

func changeFrame(change aggregator.Change) *frame {
	if change.Snapshot {
		return eventFrame(api.SnapshotEvent, api.Snapshot{IDs: change.Joined, More: change.More, Warnings: change.Warnings})
	}
	return eventFrame(api.ChangeEvent, api.Change{
		Joined:   change.Joined,
		Left:     change.Left,
		Count:    change.Users,
		AsOf:     change.AsOf.In(change.From.Location()),
		Warnings: change.Warnings,
	})
}

// changeEncoder lets the streams of a view, which all get a change at the same moment, share its frame.
type changeEncoder struct {
	mu     sync.Mutex
	latest weak.Pointer[frame] // so that it is freed once every stream has sent it
}

func (f *changeEncoder) frame(change aggregator.Change) *frame {
	// Streams start at different times, so they are seldom at the same part of a snapshot.
	if change.Snapshot || len(change.Joined)+len(change.Left) < sharedFrameIDs {
		return changeFrame(change)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := f.latest.Value()
	if latest == nil || !isSameChange(latest.change, change) {
		latest = changeFrame(change)
		latest.change = change
		f.latest = weak.Make(latest)
	}
	return latest
}

func isSameChange(a, b aggregator.Change) bool {
	return a.AsOf.Equal(b.AsOf) && a.Users == b.Users && slices.Equal(a.Warnings, b.Warnings) &&
		slices.Equal(a.Joined, b.Joined) && slices.Equal(a.Left, b.Left)
}
