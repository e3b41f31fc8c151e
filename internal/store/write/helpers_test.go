package write_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/store/write"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// writing is an actor with a writer of its own, which has synced.
type writing struct {
	*rig.Actor
	t      *testing.T
	sent   *redistest.Recorder
	writer *write.Writer
	// fold is what the writer of eachFullJournal calls to make room.
	fold func(context.Context, bitpage.LaneSet) error
}

func open(t *testing.T, server *redistest.Server) *writing {
	r := &writing{Actor: rig.NewActor(t, server), t: t}
	r.sent = redistest.Record(r.Client)
	r.writer = write.New(r.Store, write.Config{Limits: write.Limits{Names: 2, Events: 1}, OldestMark: time.Now()})
	r.sync()
	return r
}

func each(t *testing.T, test func(*testing.T, *writing)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server)) })
}

func (r *writing) sync() write.SyncResult {
	r.t.Helper()
	result, err := r.writer.Sync(r.t.Context(), true)
	testkit.Must(r.t, err)
	return result
}

// wantOutcome writes the entries, and checks what landed, failed and was refused.
func (r *writing) wantOutcome(want fates, entries ...buffer.Entry) write.Outcome {
	r.t.Helper()
	outcome := r.writer.Write(r.t.Context(), entries)
	var refused []buffer.Entry
	for _, refusal := range outcome.Refused {
		refused = append(refused, refusal.Entry)
	}
	got := fates{idsOf(outcome.Landed), idsOf(outcome.Failed), idsOf(refused)}
	if got != want || (outcome.Err != nil) != (want.failed != "") {
		r.t.Fatalf("outcome = %+v with error %v, want %+v", got, outcome.Err, want)
	}
	return outcome
}

// fates holds sorted IDs with spaces between them.
type fates struct{ landed, failed, refused string }

func idsOf(entries []buffer.Entry) string {
	var ids []string
	for _, entry := range entries {
		ids = slices.AppendSeq(ids, maps.Keys(entry.Users.Names))
		for _, id := range entry.Users.Small.ToArray() {
			ids = append(ids, fmt.Sprint(id))
		}
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}
