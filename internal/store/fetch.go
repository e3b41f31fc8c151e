package store

import (
	"context"
	"errors"
	"slices"
)

var readScript = loadScript("read")

const (
	// pagesPerScript bounds how long one script keeps Redis from other clients.
	pagesPerScript = 128
	// PagesPerTrip is how many pages are worth asking for at once.
	PagesPerTrip = 2048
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
	packed packedPage
	want   string

	plain       string
	plainNumber int64 // a count, if that was wanted
	plainSame   bool  // the key is as it was at the wanted write stamp
	epoch       string
	stamp       string
	err         error
}

// fetch reads pages in one round trip, and reports errors page by page.
// Ordinals in them mean what they meant when the dictionary was seen.
func (s *Store) fetch(ctx context.Context, pages []*fetching, dictionary *Dictionary) {
	var byLane [Lanes][]*fetching
	for _, page := range pages {
		byLane[page.at.lane] = append(byLane[page.at.lane], page)
	}
	var calls []call
	var asked [][]*fetching
	for lane := range Lanes {
		for some := range slices.Chunk(byLane[lane], pagesPerScript) {
			c := call{readScript, make([]string, 0, 2+2*len(some)), make([]any, 0, 2+2*len(some))}
			c.keys = append(c.keys, s.keys.state(lane), s.keys.names(lane))
			c.args = append(c.args, dictionary.proofs(lane).String(), "")
			for _, page := range some {
				c.keys = append(c.keys, s.keys.packed(page.at), s.keys.plain(page.at))
				c.args = append(c.args, page.packed.header, page.want)
			}
			calls, asked = append(calls, c), append(asked, some)
		}
	}
	for n, result := range s.run(ctx, calls...) {
		for i, page := range asked[n] {
			if page.err = result.err; page.err == nil {
				page.epoch, page.stamp = result.text(0), result.text(1)
				page.err = s.decode(page, result.reply[2+2*i], result.reply[3+2*i])
			}
		}
	}
}

func (s *Store) decode(page *fetching, packed, plain any) (err error) {
	switch value := packed.(type) {
	case string:
		page.packed, err = decodePacked(value)
	case []any:
		err = errors.New(reply(value).text(0))
	}
	if err != nil {
		return badKey(s.keys.packed(page.at), err)
	}
	switch value := plain.(type) {
	case string:
		page.plain = value
	case int64:
		page.plainNumber, page.plainSame = value, page.want != plainCount
	case []any:
		return badKey(s.keys.plain(page.at), errors.New(reply(value).text(0)))
	}
	return nil
}
