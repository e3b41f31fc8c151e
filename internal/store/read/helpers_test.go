package read_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/read"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// reading is an actor whose replies are measured.
type reading struct {
	*rig.Actor
	t       *testing.T
	replies *replies
}

func open(t *testing.T, server *redistest.Server) *reading {
	r := &reading{Actor: rig.NewActor(t, server), t: t, replies: &replies{}}
	redistest.Intercept(r.Client).Set(r.replies.measure)
	return r
}

func each(t *testing.T, test func(*testing.T, *reading)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) { test(t, open(t, server)) })
}

func (r *reading) query(events ...string) *read.Query {
	r.t.Helper()
	query, err := r.Reader.Begin(r.t.Context(), bitpage.AllLanes, events...)
	testkit.Must(r.t, err)
	return query
}

// firstPage returns the users of each source among the lowest IDs, and starts r.replies anew.
func (r *reading) firstPage(only bitpage.Pages, sources ...store.Source) (users []*roaring.Bitmap) {
	r.t.Helper()
	query := r.query(sources[0].Event)
	*r.replies = replies{}
	testkit.Must(r.t, query.Read(r.t.Context(), read.Plan{
		Sources: sources, Pages: []bitpage.Page{{}}, Only: only,
		Visit: func(_ bitpage.Page, _ int, parts bitpage.Parts) error {
			users = append(users, bitpage.Union(parts))
			r.replies.noteVisit()
			return nil
		},
	}))
	return users
}

func minutes(event string, from time.Time, count int64) store.Source {
	span := calendar.Span{Start: from.Unix(), End: from.Unix() + 60*count}
	return store.Source{Event: event, Cover: calendar.Cover{Span: span, Buckets: rig.Week.Run(calendar.Minute, span)}}
}

// crowd is the even IDs of the first page, which take 120 KiB in any form.
func crowd(at time.Time) buffer.Entry {
	entry := rig.Marks("active", at)
	entry.Users.Small = *roaring.FromDense(slices.Repeat([]uint64{0x5555555555555555}, bitpage.Bits/64), false)
	return entry
}

// replies measures the text that pipelines bring back.
type replies struct {
	mu    sync.Mutex // since a long read has two pipelines under way
	bytes int
	// unvisited has come since the last visit, and largest is the most that it has been.
	unvisited, largest int
}

func (r *replies) measure(commands []redis.Cmder, send func() error) error {
	err := send()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, command := range commands {
		if script, isScript := command.(*redis.Cmd); isScript {
			bytes := len(fmt.Sprint(script.Val()))
			r.bytes += bytes
			r.unvisited += bytes
		}
	}
	r.largest = max(r.largest, r.unvisited)
	return err
}

func (r *replies) noteVisit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unvisited = 0
}
