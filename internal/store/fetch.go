package store

import (
	"cmp"
	"context"
	_ "embed"
	"sync"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/look_inside.lua
	lookInsideLua string
	//go:embed lua/read.lua
	readLua string

	readScript = NewScript(VersionsLua, lookInsideLua, SummaryLua, readLua)
)

const (
	// PagesPerTrip is how many pages are worth asking for at once.
	PagesPerTrip = 2048
	// maxPageBytes is both keys of a page at their largest.
	maxPageBytes = 2 * bitpage.MaxValueBytes
	// largeBytesByScript is how much of large values the scripts of one trip return themselves, of pages whose size was
	// not known. It spares a small read the round trip for a GET.
	largeBytesByScript = bitpage.MaxValueBytes
	// wholeSheet asks lua/read.lua for a sheet.
	wholeSheet = "="
	// ofSummary tells lua/read.lua that the page is a summary.
	ofSummary = "+"
)

// LaneAtRead is a lane's state at the instant at which some of its pages were read.
type LaneAtRead struct {
	Epoch        string
	WriteVersion string
	Head         journal.Position
	Folded       int64
	KeepRevision int64
}

// Trip is the pages to fetch in one round trip.
//
// Nobody knows a page's size before Redis has told. So the scripts return the pages that fit their share of
// UnsizedBytes, and of the other pages only the sizes, by which the next trip is planned. They also leave out most
// large packed keys and sheets, and give their headers. A later trip gets those values by GET.
type Trip struct {
	// SizedBytes is what the pages of known size take, and UnsizedBytes is the room for the others.
	SizedBytes, UnsizedBytes int

	pages []*StoredPage
	room  int // what is left of a round trip's bytes
}

// NewTrip returns a trip without pages.
func (s *Store) NewTrip() *Trip { return &Trip{room: s.Redis.TripBytes()} }

// SetHalfAside gives half of an empty trip's room to [Store.GetAhead], and returns how many bytes that is.
func (t *Trip) SetHalfAside() int {
	t.room /= 2
	t.SizedBytes += t.room
	return t.room
}

// IsEmpty reports whether the trip has no pages.
func (t *Trip) IsEmpty() bool { return len(t.pages) == 0 }

// Add adds a page and reports true, unless the trip is full. The first page always fits.
func (t *Trip) Add(page *StoredPage) bool {
	bytes := page.fetchLoad().Bytes
	if len(t.pages) == PagesPerTrip || (bytes > t.room && len(t.pages) > 0) {
		return false
	}
	if page.IsHalfRead() && !page.IsUnderWay() && !t.IsEmpty() && t.pages[0].IsUnderWay() {
		return false // it would be a third pipeline beside this trip's and the next one's
	}
	t.pages = append(t.pages, page)
	t.room -= bytes
	t.SizedBytes += page.Size
	if page.Size == 0 {
		t.UnsizedBytes += maxPageBytes
	}
	t.UnsizedBytes = max(0, min(t.UnsizedBytes, t.room-t.room/16)) // a long prefix makes the keys take more
	return true
}

// FetchSome fetches as many of the pages as fit one round trip's bytes, and leaves the others Unread.
// It makes a second trip for those that the first has left half read.
func (s *Store) FetchSome(ctx context.Context, pages []*StoredPage) {
	for _, page := range pages {
		page.Unread = true
	}
	first := s.NewTrip()
	first.fill(pages)
	s.Fetch(ctx, first, nil)

	second := s.NewTrip()
	var halfRead []*StoredPage
	for _, page := range first.pages {
		if page.IsHalfRead() {
			halfRead = append(halfRead, page)
		} else if !page.Unread {
			second.room -= page.Size
		}
	}
	if second.room > 0 {
		second.fill(halfRead)
		s.Fetch(ctx, second, nil)
	}
}

// fill adds pages, in order, until the trip is full.
func (t *Trip) fill(pages []*StoredPage) {
	for _, page := range pages {
		if !t.Add(page) {
			return
		}
	}
}

// FetchEach fetches all the pages, and hands those of each round trip to use.
// It empties them afterwards, so that only one trip's values are in memory.
func (s *Store) FetchEach(ctx context.Context, pages []*StoredPage, use func([]*StoredPage) error) error {
	for len(pages) > 0 {
		s.FetchSome(ctx, pages)
		var read, unread []*StoredPage
		for _, page := range pages {
			if page.Unread {
				unread = append(unread, page)
			} else {
				read = append(read, page)
			}
		}
		if err := use(read); err != nil {
			return err
		}
		for _, page := range read {
			*page = StoredPage{}
		}
		pages = unread
	}
	return nil
}

// Fetch makes the round trip, and leaves any error in the pages that it concerns.
// With a dictionary, pages fail unless their ordinals mean what they meant when it was read.
func (s *Store) Fetch(ctx context.Context, trip *Trip, dictionary *Dictionary) {
	var byLane [bitpage.Lanes][]*StoredPage
	var halfRead, underWay []*StoredPage
	for _, page := range trip.pages {
		page.Unread = true
		switch {
		case page.IsUnderWay():
			underWay = append(underWay, page)
		case page.IsHalfRead():
			halfRead = append(halfRead, page)
		default:
			byLane[page.At.Lane] = append(byLane[page.At.Lane], page)
		}
	}
	var pagesOfScript [][]*StoredPage
	for _, pages := range byLane {
		for some := range redisrun.Split(pages, (*StoredPage).fetchLoad) {
			pagesOfScript = append(pagesOfScript, some)
		}
	}
	scripts := len(pagesOfScript)
	calls := make([]redisrun.Call, 0, scripts+len(halfRead))
	for _, pages := range pagesOfScript {
		calls = append(calls, s.readCall(pages, trip.UnsizedBytes/scripts, largeBytesByScript/scripts, dictionary))
	}
	for _, page := range halfRead {
		calls = append(calls, s.getCall(page))
	}

	results := s.Redis.Run(ctx, calls...)
	for n, pages := range pagesOfScript {
		s.takeScriptResult(pages, results[n])
	}
	for n, page := range halfRead {
		page.takeValue(s, results[scripts+n])
	}
	for _, page := range underWay {
		page.takeValue(s, page.awaitGet())
		page.awaitGet = nil
	}
}

// GetAhead begins the GETs of some half-read pages, and returns at once. A later Fetch of the pages takes the replies.
// The caller need not make one: the GETs end by themselves, as any round trip does.
func (s *Store) GetAhead(ctx context.Context, pages []*StoredPage) {
	var calls []redisrun.Call
	var results []redisrun.Result
	var trip sync.WaitGroup
	for _, page := range pages {
		if !page.IsUnderWay() {
			n := len(calls)
			calls = append(calls, s.getCall(page))
			page.awaitGet = func() redisrun.Result {
				trip.Wait()
				return results[n]
			}
		}
	}
	trip.Go(func() { results = s.Redis.Run(ctx, calls...) })
}

func (s *Store) getCall(page *StoredPage) redisrun.Call {
	return redisrun.Get(s.Keys.Packed(page.At), page.Size)
}

// readCall returns the call for some pages of one lane. Those of unknown size may take unsizedBytes of its reply, and
// the large ones among them largeBytes.
func (s *Store) readCall(pages []*StoredPage, unsizedBytes, largeBytes int, dictionary *Dictionary) redisrun.Call {
	sizedBytes := 0
	for _, page := range pages {
		sizedBytes += page.Size
	}
	// A sheet can be larger than a script's reply should be.
	replyBytes := min(sizedBytes+unsizedBytes, max(redisrun.ScriptBytes, pages[0].Size))

	lane := pages[0].At.Lane
	call := redisrun.Call{Script: readScript, ReplyBytes: replyBytes}
	call.Keys = append(make([]string, 0, 2+2*len(pages)), s.Keys.State(lane), s.Keys.Names(lane))
	call.Args = append(make([]any, 0, 3+2*len(pages)), dictionary.Versions(lane).String(), replyBytes, sizedBytes+largeBytes)
	for _, page := range pages {
		if page.Ref.IsSummary() {
			call.Keys = append(call.Keys, s.Keys.Summaries(lane))
			call.Args = append(call.Args, page.Known.header, ofSummary, page.wantArgument())
			s.AppendSummary(&call, page.Ref.Summary())
			continue
		}
		call.Keys = append(call.Keys, s.Keys.Packed(page.At))
		if !page.At.Sheet {
			call.Keys = append(call.Keys, s.Keys.Plain(page.At))
		}
		call.Args = append(call.Args, page.Known.header, page.wantArgument())
	}
	return call
}

func (s *Store) takeScriptResult(pages []*StoredPage, result redisrun.Result) {
	lane := &LaneAtRead{}
	err := result.Take(&lane.Epoch, &lane.WriteVersion, &lane.Head.Offset, &lane.Head.Tag, &lane.Folded, &lane.KeepRevision)
	for i, page := range pages {
		page.Lane = lane
		if err == nil {
			page.takeScriptReply(s, result.Reply[2*i], result.Reply[2*i+1])
		} else {
			page.Unread = false
			page.Err = err
		}
	}
}

// wantArgument returns what lua/read.lua is asked for.
func (p *StoredPage) wantArgument() string {
	if p.At.Sheet {
		return cmp.Or(p.Want.ofSheet, wholeSheet)
	}
	return cmp.Or(p.Want.ofPage, p.Known.writeVersion)
}

func (p *StoredPage) fetchLoad() redisrun.Load {
	const keyBytes = 64 // apart from the page's name
	wantBytes := len(p.wantArgument())
	load := redisrun.Load{Args: 4, Bytes: 2*(keyBytes+len(p.At.Name)) + wantBytes + p.Size, Commands: 4}
	switch {
	case len(p.Want.offsets) == 0:
	case p.At.Sheet:
		load.Commands += 8 + wantBytes
	default:
		load.Commands += 20 + wantBytes
	}
	if p.Ref.IsSummary() && !p.IsHalfRead() {
		check := p.Ref.Summary().Load()
		load = redisrun.Load{Args: load.Args + check.Args, Bytes: load.Bytes + check.Bytes, Commands: load.Commands + check.Commands}
	}
	return load
}
