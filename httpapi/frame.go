package httpapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"weak"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// sharedFrameIDs is the size from which a change is worth encoding once for all streams.
const sharedFrameIDs = 1000

// frame is one server-sent event or comment. Streams share frames, so none is ever changed.
type frame struct {
	text   []byte
	err    error             // what it reports, if that is an error
	change aggregator.Change // what it reports, if it is shared
}

var keepAlive = &frame{text: []byte(": keep-alive\n\n")}

func eventFrame(name string, data any) *frame {
	// Plain fields cannot fail, and JSON escapes every line break, so one line holds it.
	line, _ := json.Marshal(data)
	return &frame{text: fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, line)}
}

func troubleFrame(err error) *frame {
	f := eventFrame(api.TroubleEvent, api.FailureOf(err))
	f.err = err
	return f
}

// lastFrame says why a stream ends. It is a comment, since trouble promises a later change.
// A client connects again, and is refused if the cause remains.
func lastFrame(err error) *frame {
	return &frame{text: fmt.Appendf(nil, ": ended (%s): %q\n\n", api.FailureOf(err).Error.Code, err), err: err}
}

func changeFrame(change aggregator.Change) *frame {
	warnings := warningsReply(change.Warnings)
	if change.Snapshot {
		return eventFrame(api.SnapshotEvent, api.Snapshot{IDs: idsReply(change.Joined), More: change.More, Warnings: warnings})
	}
	return eventFrame(api.ChangeEvent, api.Change{
		Joined: idsReply(change.Joined), Left: idsReply(change.Left), Count: change.Users,
		AsOf: instantReply(change.AsOf, change.Coverage), Warnings: warnings,
	})
}

// framer lets the streams of a view, which all get a change at the same moment, share its frame.
type framer struct {
	mu     sync.Mutex
	latest weak.Pointer[frame] // so that it is freed once every stream has sent it
}

func (f *framer) frame(change aggregator.Change) *frame {
	// Streams start at different times, so they are seldom at the same part of a snapshot.
	if change.Snapshot || len(change.Joined)+len(change.Left) < sharedFrameIDs {
		return changeFrame(change)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	latest := f.latest.Value()
	if latest == nil || !isSameChange(latest.change, change) {
		latest = changeFrame(change)
		latest.change, f.latest = change, weak.Make(latest)
	}
	return latest
}

func isSameChange(a, b aggregator.Change) bool {
	return a.AsOf.Equal(b.AsOf) && a.Users == b.Users && slices.Equal(a.Warnings, b.Warnings) &&
		slices.Equal(a.Joined, b.Joined) && slices.Equal(a.Left, b.Left)
}
