package reader

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
)

var readScript = redisrun.NewScript(store.Lua(luaFiles, "proofs", "read"))

const (
	// PagesPerTrip is how many pages are worth asking for at once.
	PagesPerTrip = 2048
	// maxPageBytes is both keys of a page at their largest.
	maxPageBytes = 2 * bitpage.MaxValueBytes
)

// What fetch can be asked for of a plain key. lua/read.lua lists the others.
const (
	PlainBytes   = ""
	PlainNothing = "-"
	PlainCount   = "#"
)

// Fetch is one page to read, and then what was read.
type Fetch struct {
	At store.Location
	// Packed is what the caller already has, and then what Redis has.
	Packed bitpage.Packed
	Want   string
	// bytes is what the page will take of a reply, or 0 until a reply has told.
	bytes int

	// Unread is set if the round trip had no room for the page. Ask again.
	Unread      bool
	Plain       string
	PlainNumber int64 // a count, if that was wanted
	plainSame   bool  // the key is as it was at the wanted write stamp
	epoch       string
	stamp       string
	Err         error
	Damaged     bool // err is about one of the page's own keys
}

func (p *Fetch) load() redisrun.Load {
	const keyBytes, digitsPerProbe = 64, 7 // apart from the page's name
	commands := 4 + len(p.Want)/digitsPerProbe
	if p.Want == PlainCount {
		commands += 20
	}
	return redisrun.Load{Args: 4, Bytes: 2*(keyBytes+len(p.At.Name)) + len(p.Want) + p.bytes, Commands: commands}
}

// trip is the pages to ask for in one round trip. Nobody knows a page's size
// before Redis has told, so the scripts return what fits their share of unsized,
// and of the other pages only the sizes, by which the next trip is planned.
type trip struct {
	pages   []*Fetch
	room    int // what is left of a round trip's bytes
	sized   int // the bytes of the pages whose size is known
	unsized int // the bytes for the others
}

// add reports whether the page fits. The first always does.
func (t *trip) add(page *Fetch) bool {
	bytes := page.load().Bytes
	if len(t.pages) == PagesPerTrip || (bytes > t.room && len(t.pages) > 0) {
		return false
	}
	t.pages, t.room, t.sized = append(t.pages, page), t.room-bytes, t.sized+page.bytes
	if page.bytes == 0 {
		t.unsized += maxPageBytes
	}
	t.unsized = max(0, min(t.unsized, t.room))
	return true
}

// FetchSome reads as many of the pages as fit a trip. It leaves the others unread.
func FetchSome(ctx context.Context, s *store.Store, pages []*Fetch) {
	t, fits := &trip{room: s.TripBytes()}, true
	for _, page := range pages {
		page.Unread, fits = true, fits && t.add(page)
	}
	fetch(ctx, s, t, nil)
}

// FetchEach reads all the pages, a trip at a time, and hands each trip's to
// use, after which it lets go of what they hold.
func FetchEach(ctx context.Context, s *store.Store, pages []*Fetch, use func([]*Fetch) error) error {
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
func fetch(ctx context.Context, s *store.Store, t *trip, dictionary *store.Dictionary) {
	var byLane [bitpage.Lanes][]*Fetch
	for _, page := range t.pages {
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
		c.Script, c.ReplyBytes = readScript, t.unsized/len(asked)
		c.Keys = append(make([]string, 0, 2+2*len(some)), s.Keys.State(lane), s.Keys.Names(lane))
		c.Args = append(make([]any, 0, 2+2*len(some)), dictionary.Proofs(lane).String(), &c.ReplyBytes)
		for _, page := range some {
			c.Keys = append(c.Keys, s.Keys.Packed(page.At), s.Keys.Plain(page.At))
			c.Args = append(c.Args, page.Packed.Header, page.Want)
			c.ReplyBytes += page.bytes
		}
		c.ReplyBytes = min(c.ReplyBytes, redisrun.ScriptBytes)
	}
	for n, result := range s.Run(ctx, calls...) {
		var epoch, stamp string
		err := result.Scan(&epoch, &stamp)
		for i, page := range asked[n] {
			if page.epoch, page.stamp, page.Err, page.Unread = epoch, stamp, err, false; err == nil {
				page.Err = decode(s, page, result.Reply[2+2*i], result.Reply[3+2*i])
				page.Damaged = redisrun.CauseOf(page.Err) == redisrun.BadKey
			}
		}
	}
}

func decode(s *store.Store, page *Fetch, packed, plain any) (err error) {
	switch value := packed.(type) {
	case string:
		page.Packed, err = bitpage.DecodePacked(value)
	case int64:
		if bytes, _ := plain.(int64); value < 0 {
			// A little more, or a page that grows with every flush might never fit.
			page.Unread, page.bytes = true, min(int(bytes+bytes/32+64), maxPageBytes)
			return nil
		}
	default:
		err = problemIn(value)
	}
	if err != nil {
		return s.BadKey(s.Keys.Packed(page.At), err)
	}
	switch value := plain.(type) {
	case string:
		page.Plain = value
	case int64:
		page.PlainNumber, page.plainSame = value, page.Want != PlainCount
	default:
		return s.BadKey(s.Keys.Plain(page.At), problemIn(value))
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
