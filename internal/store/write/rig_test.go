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
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/write"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/storetest"
)

// rig is one process's writer, which has synced, on a clock that starts at noon.
type rig struct {
	*store.Store
	t      *testing.T
	server *redistest.Server
	clock  *config.ManualClock
	sent   *redistest.Recorder
	writer *write.Writer
	// fold is what the writer of eachFullJournal calls to make room.
	fold func(context.Context, bitpage.LaneSet) error
}

func open(t *testing.T, server *redistest.Server) *rig {
	client := server.Client()
	r := &rig{t: t, server: server, sent: redistest.Record(client)}
	r.Store, r.clock = storetest.Open(client)
	r.writer = write.New(r.Store, write.Config{Limits: write.Limits{Names: 2, Events: 1}, OldestMark: time.Now()})
	r.sync()
	return r
}

func each(t *testing.T, test func(*testing.T, *rig)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server)) })
}

func (r *rig) sync() write.SyncResult {
	r.t.Helper()
	result, err := r.writer.Sync(r.t.Context(), true)
	must(r.t, err)
	return result
}

// wantOutcome writes the entries, and checks what landed, failed and was refused.
func (r *rig) wantOutcome(want fates, entries ...buffer.Entry) write.Outcome {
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

var (
	noon, week  = storetest.Noon, storetest.Week
	marks, must = storetest.Marks, storetest.Must
)
