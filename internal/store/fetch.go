package store

import (
	"context"
	"errors"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var readScript = redisrun.NewScript(lua("common", "read"))

const (
	// PagesPerTrip is how many pages are worth asking for at once.
	PagesPerTrip = 2048
	// maxPageBytes is both keys of a page at their largest.
	maxPageBytes = 2 * bitpage.MaxValueBytes
)

// What fetch can be asked for of a plain key. lua/read.lua lists the others.
const (
	plainBytes   = ""
	plainNothing = "-"
	plainCount   = "#"
)

// fetching is one page to read, and then what was read.
type fetching struct {
	at location
	// packed is what the caller already has, and then what Redis has.
	packed bitpage.Packed
	want   string
	// bytes is what the page will take of a reply, or 0 until a reply has told.
	bytes int

	// unread is set if the round trip had no room for the page. Ask again.
	unread      bool
	plain       string
	plainNumber int64 // a count, if that was wanted
	plainSame   bool  // the key is as it was at the wanted write stamp
	epoch       string
	stamp       string
	err         error
	damaged     bool // err is about one of the page's own keys
}

func (p *fetching) load() redisrun.Load {
	const keyBytes, digitsPerProbe = 64, 7 // apart from the page's name
	commands := 4 + len(p.want)/digitsPerProbe
	if p.want == plainCount {
		commands += 20
	}
	return redisrun.Load{Args: 4, Bytes: 2*(keyBytes+len(p.at.name)) + len(p.want) + p.bytes, Commands: commands}
}

// trip is the pages to ask for in one round trip. Nobody knows a page's size
// before Redis has told, so the scripts return what fits their share of spare,
// and of the other pages only the sizes, by which the next trip is planned.
type trip struct {
	pages []*fetching
	room  int // what is left of a round trip's bytes
	sized int // the bytes of the pages whose size is known
	spare int // the bytes for the others
}

func (s *Store) newTrip() *trip { return &trip{room: s.TripBytes()} }

// add reports whether the page fits. The first always does.
func (t *trip) add(page *fetching) bool {
	bytes := page.load().Bytes
	if len(t.pages) == PagesPerTrip || (bytes > t.room && len(t.pages) > 0) {
		return false
	}
	t.pages, t.room, t.sized = append(t.pages, page), t.room-bytes, t.sized+page.bytes
	if page.bytes == 0 {
		t.spare += maxPageBytes
	}
	t.spare = max(0, min(t.spare, t.room))
	return true
}

// fetchSome is fetch for as many of the pages as fit a trip. It leaves the others unread.
func (s *Store) fetchSome(ctx context.Context, pages []*fetching) {
	t, fits := s.newTrip(), true
	for _, page := range pages {
		page.unread, fits = true, fits && t.add(page)
	}
	s.fetch(ctx, t, nil)
}

// fetchEach reads all the pages, a trip at a time, and hands each trip's to
// use, after which it lets go of what they hold.
func (s *Store) fetchEach(ctx context.Context, pages []*fetching, use func([]*fetching) error) error {
	for len(pages) > 0 {
		s.fetchSome(ctx, pages)
		var read, unread []*fetching
		for _, page := range pages {
			if page.unread {
				unread = append(unread, page)
			} else {
				read = append(read, page)
			}
		}
		if err := use(read); err != nil {
			return err
		}
		for _, page := range read {
			*page = fetching{}
		}
		pages = unread
	}
	return nil
}

// fetch makes the round trip, and reports errors page by page. Ordinals in
// the pages mean what they meant when the dictionary was seen.
func (s *Store) fetch(ctx context.Context, t *trip, dictionary *Dictionary) {
	var byLane [bitpage.Lanes][]*fetching
	for _, page := range t.pages {
		byLane[page.at.lane] = append(byLane[page.at.lane], page)
	}
	var asked [][]*fetching
	for _, pages := range byLane {
		for some := range redisrun.Split(pages, (*fetching).load) {
			asked = append(asked, some)
		}
	}
	calls := make([]redisrun.Call, len(asked))
	for n, some := range asked {
		lane, c := some[0].at.lane, &calls[n]
		c.Script, c.ReplyBytes = readScript, t.spare/len(asked)
		c.Keys = append(make([]string, 0, 2+2*len(some)), s.keys.state(lane), s.keys.names(lane))
		c.Args = append(make([]any, 0, 2+2*len(some)), dictionary.proofs(lane).String(), &c.ReplyBytes)
		for _, page := range some {
			c.Keys = append(c.Keys, s.keys.packed(page.at), s.keys.plain(page.at))
			c.Args = append(c.Args, page.packed.Header, page.want)
			c.ReplyBytes += page.bytes
		}
		c.ReplyBytes = min(c.ReplyBytes, redisrun.ScriptBytes)
	}
	for n, result := range s.Run(ctx, calls...) {
		var epoch, stamp string
		err := result.Scan(&epoch, &stamp)
		for i, page := range asked[n] {
			if page.epoch, page.stamp, page.err, page.unread = epoch, stamp, err, false; err == nil {
				page.err = s.decode(page, result.Reply[2+2*i], result.Reply[3+2*i])
				page.damaged = redisrun.CauseOf(page.err) == redisrun.BadKey
			}
		}
	}
}

func (s *Store) decode(page *fetching, packed, plain any) (err error) {
	switch value := packed.(type) {
	case string:
		page.packed, err = bitpage.DecodePacked(value)
	case int64:
		if bytes, _ := plain.(int64); value < 0 {
			// A little more, or a page that grows with every flush might never fit.
			page.unread, page.bytes = true, min(int(bytes+bytes/32+64), maxPageBytes)
			return nil
		}
	default:
		err = problemIn(value)
	}
	if err != nil {
		return s.BadKey(s.keys.packed(page.at), err)
	}
	switch value := plain.(type) {
	case string:
		page.plain = value
	case int64:
		page.plainNumber, page.plainSame = value, page.want != plainCount
	default:
		return s.BadKey(s.keys.plain(page.at), problemIn(value))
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
