package store

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var readScript = redisrun.NewScript(Lua(luaFiles, "proofs", "look_inside", "read"))

const (
	// PagesPerTrip is how many pages are worth asking for at once.
	PagesPerTrip = 2048
	// maxPageBytes is both keys of a page at their largest.
	maxPageBytes = 2 * bitpage.MaxValueBytes
)

// What to want of a page, apart from a few of its bits. lua/read.lua has the details.
const (
	BothKeys   = ""
	PackedKey  = "-"
	WholeSheet = "="
)

// WantBits is what to want of a location for some users alone. If toChange is
// set, the checksummed value comes too where it may hold any of them.
func WantBits(at Location, offsets *roaring.Bitmap, toChange bool) string {
	if at.Sheet {
		return WholeSheet + string(bitpage.OffsetsOf(offsets))
	}
	want := []byte{'?'}
	if toChange {
		want[0] = '!'
	}
	for offset := range roaring.Values(offsets) {
		want = append(strconv.AppendUint(want, uint64(offset), 10), ' ')
	}
	return string(want)
}

// Fetch is one page or sheet to read, and then what was read.
type Fetch struct {
	At   Location
	Want string
	// header is that of the value which the caller already has.
	Header string
	// bytes is what the page will take of a reply, or 0 until a reply has told.
	Bytes int

	// Unread is set if the round trip had no room for the page. Ask again.
	Unread bool
	Packed bitpage.Packed
	Sheet  bitpage.Sheet
	// Plain is the key's bytes or, for each bit that was wanted, '1' if it is known to be set.
	Plain   string
	Err     error
	Damaged bool // Err is about one of the page's own keys

	// The keys that are as the caller has them.
	SameValue, SamePlain bool
	Lane                 *LaneAtRead
}

// LaneAtRead is a lane at the instant at which some of its pages were read.
type LaneAtRead struct {
	Epoch, Stamp string
	Head         journal.Position
	Folded       int64
	KeepRevision int64
}

func (p *Fetch) load() redisrun.Load {
	const keyBytes = 64 // apart from the page's name
	load := redisrun.Load{Args: 4, Bytes: 2*(keyBytes+len(p.At.Name)) + len(p.Want) + p.Bytes, Commands: 4}
	switch {
	case p.At.Sheet && p.Want != WholeSheet:
		load.Commands += 8 + len(p.Want)
	case strings.HasSuffix(p.Want, " "):
		load.Commands += 20 + len(p.Want)
	}
	return load
}

// Trip is the pages to ask for in one round trip. Nobody knows a page's size
// before Redis has told, so the scripts return what fits their share of unsized,
// and of the other pages only the sizes, by which the next trip is planned.
type Trip struct {
	Pages   []*Fetch
	Room    int // what is left of a round trip's bytes
	Sized   int // the bytes of the pages whose size is known
	Unsized int // the bytes for the others
}

// add reports whether the page fits. The first always does.
func (t *Trip) Add(page *Fetch) bool {
	bytes := page.load().Bytes
	if len(t.Pages) == PagesPerTrip || (bytes > t.Room && len(t.Pages) > 0) {
		return false
	}
	t.Pages, t.Room, t.Sized = append(t.Pages, page), t.Room-bytes, t.Sized+page.Bytes
	if page.Bytes == 0 {
		t.Unsized += maxPageBytes
	}
	t.Unsized = max(0, min(t.Unsized, t.Room))
	return true
}

// FetchSome reads as many of the pages as fit a trip. It leaves the others unread.
func FetchSome(ctx context.Context, s *Store, pages []*Fetch) {
	t, fits := &Trip{Room: s.Redis.TripBytes()}, true
	for _, page := range pages {
		page.Unread, fits = true, fits && t.Add(page)
	}
	FetchTrip(ctx, s, t, nil)
}

// FetchEach reads all the pages, a trip at a time, and hands each trip's to
// use, after which it lets go of what they hold.
func FetchEach(ctx context.Context, s *Store, pages []*Fetch, use func([]*Fetch) error) error {
	for len(pages) > 0 {
		FetchSome(ctx, s, pages)
		var read, unread []*Fetch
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
			*page = Fetch{}
		}
		pages = unread
	}
	return nil
}

// fetch makes the round trip, and reports errors page by page. Ordinals in
// the pages mean what they meant when the dictionary was seen.
func FetchTrip(ctx context.Context, s *Store, t *Trip, dictionary *Dictionary) {
	var byLane [bitpage.Lanes][]*Fetch
	for _, page := range t.Pages {
		byLane[page.At.Lane] = append(byLane[page.At.Lane], page)
	}
	var asked [][]*Fetch
	for _, pages := range byLane {
		for some := range redisrun.Split(pages, (*Fetch).load) {
			asked = append(asked, some)
		}
	}
	calls := make([]redisrun.Call, len(asked))
	for n, some := range asked {
		lane, c := some[0].At.Lane, &calls[n]
		c.Script, c.ReplyBytes = readScript, t.Unsized/len(asked)
		c.Keys = append(make([]string, 0, 2+2*len(some)), s.Keys.State(lane), s.Keys.Names(lane))
		c.Args = append(make([]any, 0, 2+2*len(some)), dictionary.Versions(lane).String(), &c.ReplyBytes)
		for _, page := range some {
			if c.Keys = append(c.Keys, s.Keys.Packed(page.At)); !page.At.Sheet {
				c.Keys = append(c.Keys, s.Keys.Plain(page.At))
			}
			c.Args = append(c.Args, page.Header, page.Want)
			c.ReplyBytes += page.Bytes
		}
		c.ReplyBytes = min(c.ReplyBytes, max(redisrun.ScriptBytes, some[0].Bytes)) // a sheet can be larger than a script should be
	}
	for n, result := range s.Redis.Run(ctx, calls...) {
		const laneItems = 6
		lane := &LaneAtRead{}
		err := result.Scan(&lane.Epoch, &lane.Stamp, &lane.Head.Offset, &lane.Head.Tag, &lane.Folded, &lane.KeepRevision)
		for i, page := range asked[n] {
			if page.Lane, page.Err, page.Unread = lane, err, false; err == nil {
				page.Err = page.decode(s, result.Reply[laneItems+2*i], result.Reply[laneItems+2*i+1])
				page.Damaged = redisrun.CauseOf(page.Err) == redisrun.BadKey
			}
		}
	}
}

func (p *Fetch) decode(s *Store, packed, plain any) (err error) {
	const noRoom = -1
	switch value := packed.(type) {
	case string:
		if p.At.Sheet {
			p.Sheet, err = bitpage.DecodeSheet(value)
		} else {
			p.Packed, err = bitpage.DecodePacked(value)
		}
	case int64:
		if bytes, _ := plain.(int64); value == noRoom {
			// A little more, or a page that grows with every flush might never fit.
			p.Unread, p.Bytes = true, int(bytes+bytes/32+64)
			return nil
		}
		p.SameValue = value == 0
	default:
		err = problemIn(value)
	}
	if err != nil {
		return s.Redis.BadKey(s.Keys.Packed(p.At), err)
	}
	switch value := plain.(type) {
	case string:
		p.Plain = value
	case int64:
		p.SamePlain = true
	default:
		return s.Redis.BadKey(s.Keys.Plain(p.At), problemIn(value))
	}
	return nil
}

// problemIn reads an item of {error}.
func problemIn(item any) error {
	var text []string
	if err := (redisrun.Reply{item}).Scan(&text); err != nil {
		return err
	}
	return errors.New(text[0])
}
