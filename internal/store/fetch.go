package store

import (
	"cmp"
	"context"
	_ "embed"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/look_inside.lua
	lookInsideLua string
	//go:embed lua/read.lua
	readLua string

	readScript = NewScript(VersionsLua, lookInsideLua, readLua)
)

const (
	// PagesPerTrip is how many pages are worth asking for at once.
	PagesPerTrip = 2048
	// maxPageBytes is both keys of a page at their largest.
	maxPageBytes = 2 * bitpage.MaxValueBytes
	// wholeSheet asks lua/read.lua for a sheet.
	wholeSheet = "="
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
// UnsizedBytes, and of the other pages only the sizes, by which the next trip is planned.
type Trip struct {
	// SizedBytes is what the pages of known size take, and UnsizedBytes is the room for the others.
	SizedBytes, UnsizedBytes int

	pages []*StoredPage
	room  int // what is left of a round trip's bytes
}

// NewTrip returns a trip without pages.
func (s *Store) NewTrip() *Trip { return &Trip{room: s.Redis.TripBytes()} }

// IsEmpty reports whether the trip has no pages.
func (t *Trip) IsEmpty() bool { return len(t.pages) == 0 }

// Add adds a page and reports true, unless the trip is full. The first page always fits.
func (t *Trip) Add(page *StoredPage) bool {
	bytes := page.fetchLoad().Bytes
	if len(t.pages) == PagesPerTrip || (bytes > t.room && len(t.pages) > 0) {
		return false
	}
	t.pages = append(t.pages, page)
	t.room -= bytes
	t.SizedBytes += page.Size
	if page.Size == 0 {
		t.UnsizedBytes += maxPageBytes
	}
	t.UnsizedBytes = max(0, min(t.UnsizedBytes, t.room))
	return true
}

// FetchSome fetches as many of the pages as fit one round trip, and leaves the others Unread.
func (s *Store) FetchSome(ctx context.Context, pages []*StoredPage) {
	trip := s.NewTrip()
	fits := true
	for _, page := range pages {
		page.Unread = true
		fits = fits && trip.Add(page)
	}
	s.Fetch(ctx, trip, nil)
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
	for _, page := range trip.pages {
		byLane[page.At.Lane] = append(byLane[page.At.Lane], page)
	}
	var pagesOfCall [][]*StoredPage
	for _, pages := range byLane {
		for some := range redisrun.Split(pages, (*StoredPage).fetchLoad) {
			pagesOfCall = append(pagesOfCall, some)
		}
	}
	calls := make([]redisrun.Call, len(pagesOfCall))
	for n, pages := range pagesOfCall {
		s.setReadCall(&calls[n], pages, trip.UnsizedBytes/len(calls), dictionary)
	}
	for n, result := range s.Redis.Run(ctx, calls...) {
		const laneItems = 6
		lane := &LaneAtRead{}
		err := result.Scan(&lane.Epoch, &lane.WriteVersion, &lane.Head.Offset, &lane.Head.Tag, &lane.Folded, &lane.KeepRevision)
		for i, page := range pagesOfCall[n] {
			page.Lane = lane
			page.Unread = false
			page.Err = err
			if err == nil {
				page.Err = page.decode(s, result.Reply[laneItems+2*i], result.Reply[laneItems+2*i+1])
				page.Damaged = redisrun.CauseOf(page.Err) == redisrun.BadKey
			}
		}
	}
}

// setReadCall fills in the call for some pages of one lane. It works in place because an argument points into the call.
func (s *Store) setReadCall(call *redisrun.Call, pages []*StoredPage, unsizedBytes int, dictionary *Dictionary) {
	lane := pages[0].At.Lane
	call.Script = readScript
	call.ReplyBytes = unsizedBytes
	call.Keys = append(make([]string, 0, 2+2*len(pages)), s.Keys.State(lane), s.Keys.Names(lane))
	call.Args = append(make([]any, 0, 2+2*len(pages)), dictionary.Versions(lane).String(), &call.ReplyBytes)
	for _, page := range pages {
		call.Keys = append(call.Keys, s.Keys.Packed(page.At))
		if !page.At.Sheet {
			call.Keys = append(call.Keys, s.Keys.Plain(page.At))
		}
		call.Args = append(call.Args, page.Known.header, page.wantArgument())
		call.ReplyBytes += page.Size
	}
	// A sheet can be larger than a script's reply should be.
	call.ReplyBytes = min(call.ReplyBytes, max(redisrun.ScriptBytes, pages[0].Size))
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
	return load
}
