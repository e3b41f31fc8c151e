package read

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/follow.lua
	followLua string

	followScript = store.NewScript(store.VersionsLua, store.JournalLua, followLua)
)

// firstNewsBytes is room for several seconds of a busy lane, and leaves room for all lanes in any round trip.
const firstNewsBytes = 8 << 10

// bookmark is where the cache stood in a lane when it asked for news.
type bookmark struct {
	lane   bitpage.Lane
	line   uint64
	at     journal.Position
	folded int64
	// afresh asks for the records after the fold mark instead.
	afresh bool
	// undone is set if a failover has taken back a record or a fold that the line had seen.
	undone bool
}

// news is one look at a lane's journal.
type news struct {
	asked          bookmark
	epoch, written string
	head           journal.Position
	folded         int64
	records        []journal.Record
	erasing        bitpage.Pages
	// astray is set if the bookmark is unknown, trimmed away or far behind. There
	// are then no records, and asked is what to ask next.
	astray bool
}

// start is where the records begin, as they tell it.
func (n *news) start() journal.Position {
	if len(n.records) > 0 {
		return n.records[0].From
	}
	return n.head
}

// lacksRecords reports whether unfolded records, and so acknowledged marks, are gone.
func (n *news) lacksRecords() bool {
	for i := 1; i < len(n.records); i++ {
		if n.records[i].From != n.records[i-1].To && n.records[i].From.Offset > n.folded {
			return true
		}
	}
	return n.asked.afresh && !n.astray && n.start().Offset > n.folded
}

func (n *news) checkBookmark() {
	asked := &n.asked
	asked.undone = asked.undone || n.folded < asked.folded
	if !asked.afresh && (asked.undone || n.start() != asked.at || asked.at.Offset < n.folded-journal.KeptBytes) {
		asked.undone = asked.undone || asked.at.Offset >= n.folded // where nothing is ever trimmed
		n.astray, asked.afresh, n.records = true, true, nil
	}
}

// followCall asks for some bytes of news of each lane. Several need a server that has them all.
func (r *Reader) followCall(dictionary *store.Dictionary, bytes int, bookmarks ...bookmark) redisrun.Call {
	c := followScript.Call(make([]string, 0, 4*len(bookmarks)), append(make([]any, 0, 2+2*len(bookmarks)), redisrun.ScriptBytes/2, bytes)...)
	for _, p := range bookmarks {
		var offset any = p.at.Offset
		if p.afresh {
			offset = ""
		}
		c.Keys, c.Args = append(c.Keys, r.followKeys[p.lane]...), append(c.Args, dictionary.Versions(p.lane).String(), offset)
	}
	c.ReplyBytes = bytes * len(bookmarks)
	return c
}

// nextNews takes one lane off the front of a reply.
func (r *Reader) nextNews(asked bookmark, result *redisrun.Result) (*news, error) {
	state, records := "", 0
	if err := result.Take(&state, &records); err != nil {
		return nil, err
	}
	fields := strings.SplitN(state, " ", 6)
	head, headErr := strconv.ParseInt(cmp.Or(fields[0], "0"), 10, 64)
	folded, foldedErr := strconv.ParseInt(cmp.Or(fields[2], "0"), 10, 64)
	if err := errors.Join(headErr, foldedErr); err != nil {
		return nil, r.Redis.BadKey(r.Keys.State(asked.lane), err)
	}
	n := &news{
		asked: asked, head: journal.Position{Offset: head, Tag: fields[1]}, folded: folded, epoch: fields[3], written: fields[4],
		erasing: store.ParseErasing(asked.lane, strings.Fields(fields[5])),
	}
	for range records {
		var text string
		if err := result.Take(&text); err != nil {
			return nil, err
		}
		record, err := journal.Parse(asked.lane, text)
		if err != nil {
			return nil, r.Redis.BadKey(r.Keys.Journal(asked.lane), err)
		}
		n.records = append(n.records, record)
	}
	n.checkBookmark()
	return n, nil
}

// glance is a first look at some lanes, which shares a survey's round trip.
type glance struct {
	store.ExtraCalls
	bookmarks [][]bookmark // of each call
}

// glanceAt asks one script for all the lanes where Redis allows that, since starting one costs more than following a lane.
func (r *Reader) glanceAt(lanes bitpage.LaneSet) *glance {
	g, bookmarks := &glance{}, make([]bookmark, 0, lanes.Len())
	for lane := range lanes.All() {
		bookmarks = append(bookmarks, r.cache.bookmark(lane))
	}
	perCall := 1
	if r.Redis.IsOneServer() && !r.lanesApart.Load() {
		perCall = int(bitpage.Lanes)
	}
	for some := range slices.Chunk(bookmarks, perCall) {
		g.Calls, g.bookmarks = append(g.Calls, r.followCall(nil, firstNewsBytes, some...)), append(g.bookmarks, some)
	}
	return g
}

// takeGlance takes the news that can be trusted, and leaves the other lanes to catchUp.
func (v *View) takeGlance(ctx context.Context, g *glance) {
	for i, result := range g.Results {
		if redisrun.CauseOf(result.Err) == redisrun.CrossSlot {
			v.reader.lanesApart.Store(true)
		}
		for _, asked := range g.bookmarks[i] {
			n, err := v.reader.nextNews(asked, &result)
			if err != nil {
				break
			}
			// An epoch can differ because a shard answered before the meta's, or a proxy sent the script to another lane's.
			if n.epoch != "" && n.epoch == v.found.Meta.LaneEpochs[asked.lane] {
				v.take(ctx, n)
			}
		}
	}
}
