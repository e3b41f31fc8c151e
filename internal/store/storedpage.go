package store

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"strconv"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// StoredPage is one page of one bucket to fetch from Redis, and then what Redis held.
//
// A page is stored in a plain key (a Redis bitmap), a packed key (a roaring bitmap), both, or an entry of a sheet that
// it shares with other events. Callers ask a StoredPage for its users or for a changed value, and need not know which.
// Users that are not folded yet are in the journal, and are no part of it.
type StoredPage struct {
	// Ref is for the caller, and for EachEvent. The fetch takes its keys from At.
	Ref  Ref
	At   Location
	Want Want
	// Known is a copy that the caller has from an earlier fetch. Redis does not send what has stayed the same.
	Known PageCopy
	// Size is how many bytes the page will take of a reply, or 0 until a reply has told.
	Size int

	// Unread is set if the round trip did not bring the page. Fetch it again.
	Unread bool
	Err    error
	// Damaged is set if Err is about one of the page's own keys.
	Damaged bool
	// LacksSummary is set for a summary that is missing, damaged or does not stand for its days. Fetch those instead.
	LacksSummary bool
	// Lane is the state of the page's lane at the instant of the read.
	Lane *LaneAtRead

	// awaited is the header that the script found, while the value that has it is still to come by GET.
	awaited string
	// awaitGet is set once GetAhead has sent that GET.
	awaitGet func() redisrun.Result

	packed     bitpage.Packed
	sheet      bitpage.Sheet
	plain      *roaring.Bitmap // nil without a plain key
	plainValue string
	// samePacked and samePlain are set for the keys that are as Known has them. A sheet counts as a packed key.
	samePacked, samePlain bool
}

// NewStoredPage returns a page to fetch.
func NewStoredPage(ref Ref, want Want) *StoredPage {
	return &StoredPage{Ref: ref, At: ref.Location(), Want: want}
}

// NewStoredPages returns a page to fetch for each reference.
func NewStoredPages(refs []Ref, want Want) []*StoredPage {
	pages := make([]*StoredPage, len(refs))
	for i, ref := range refs {
		pages[i] = NewStoredPage(ref, want)
	}
	return pages
}

// Want says how much of a page to fetch. The zero value is all of it.
type Want struct {
	// ofPage and ofSheet are what lua/read.lua takes, or "" for everything.
	ofPage, ofSheet string
	// offsets is the users that Redis looks for, if it does.
	offsets []uint32
	// toRemove accepts a plain key that is too long, so that such damage keeps nobody from being erased.
	toRemove bool
}

// WantToAdd fetches what Adding needs.
func WantToAdd() Want { return Want{ofPage: "-"} }

// WantOnly has Redis look for a few users. The page is then exact for those alone.
func WantOnly(users *roaring.Bitmap) Want { return lookFor(users, '?') }

// WantToRemove fetches what Without needs to take out some users or, if users is nil, everybody.
func WantToRemove(users *roaring.Bitmap) Want {
	const fewUsers = 8 // for more, fetching the whole page costs less than looking inside it
	var want Want
	if users != nil && users.GetCardinality() <= fewUsers {
		want = lookFor(users, '!')
	}
	want.toRemove = true
	return want
}

func lookFor(users *roaring.Bitmap, kind byte) Want {
	offsets := users.ToArray()
	ofPage := append(make([]byte, 0, 64), kind)
	for _, offset := range offsets {
		ofPage = strconv.AppendUint(ofPage, uint64(offset), 10)
		ofPage = append(ofPage, ' ')
	}
	return Want{ofPage: string(ofPage), ofSheet: wholeSheet + string(bitpage.OffsetsOf(users)), offsets: offsets}
}

// IsHalfRead reports whether the script has found the page as it was at the instant of Lane, and only its value is
// missing. The next fetch of this same StoredPage is then a GET.
func (p *StoredPage) IsHalfRead() bool { return p.awaited != "" }

// IsUnderWay reports whether [Store.GetAhead] has sent the GET of a page that is half read.
func (p *StoredPage) IsUnderWay() bool { return p.awaitGet != nil }

// takeScriptReply takes in the two items of lua/read.lua's reply that are about the page.
func (p *StoredPage) takeScriptReply(s *Store, packedItem, plainItem any) {
	const noRoom, noSummary = -1, -3
	number, _ := packedItem.(int64)
	switch {
	case number == noRoom:
		bytes, _ := plainItem.(int64)
		p.Size = roomFor(int(bytes))
	case number == noSummary:
		p.finish(nil)
		p.LacksSummary = true
	case number > 0:
		p.Size = int(number)
		p.awaited, _ = plainItem.(string)
	default:
		p.finish(p.decode(s, packedItem, plainItem))
	}
}

// takeValue takes in the reply to the GET of a page that is half read. Any value but the awaited one leaves the page to
// the script, since the lane's state and the plain key may have changed with it.
func (p *StoredPage) takeValue(s *Store, result redisrun.Result) {
	header := p.awaited
	p.awaited = ""
	var value string
	err := result.Scan(&value)
	switch {
	case redisrun.StopsWork(err):
		p.finish(err)
	case strings.HasPrefix(value, header):
		p.finish(p.decode(s, value, ""))
	default:
		p.Size = roomFor(max(p.Size, min(len(value), bitpage.MaxSheetBytes)))
	}
}

// roomFor returns a little more than a page's size, or one that grows with every flush might never fit.
func roomFor(bytes int) int { return bytes + bytes/32 + 64 }

// finish ends the page's fetch.
func (p *StoredPage) finish(err error) {
	p.Unread = false
	p.Err = err
	p.Damaged = redisrun.CauseOf(err) == redisrun.BadKey
	if p.Damaged && p.Ref.IsSummary() { // that is no loss
		p.Err, p.Damaged, p.LacksSummary = nil, false, true
	}
}

func (p *StoredPage) decode(s *Store, packedItem, plainItem any) error {
	if err := p.decodePacked(packedItem); err != nil {
		return s.Redis.BadKey(s.Keys.Packed(p.At), err)
	}
	if err := p.decodePlain(plainItem); err != nil {
		return s.Redis.BadKey(s.Keys.Plain(p.At), err)
	}
	if value, _ := packedItem.(string); value != "" || p.plainValue != "" {
		p.Size = roomFor(len(value) + len(p.plainValue))
	}
	return nil
}

func (p *StoredPage) decodePacked(item any) (err error) {
	switch value := item.(type) {
	case int64: // any other number means that Redis only looked inside
		p.samePacked = value == 0
	case string:
		if !p.At.Sheet {
			p.packed, err = bitpage.DecodePacked(value)
			return err
		}
		sheet, err := bitpage.DecodeSheet(value)
		if err != nil {
			return err
		}
		p.sheet = sheet
	default:
		return errorIn(item)
	}
	return nil
}

func (p *StoredPage) decodePlain(item any) (err error) {
	switch value := item.(type) {
	case int64:
		p.samePlain = true
		return nil
	case string:
		p.plainValue = value
	default:
		return errorIn(item)
	}
	switch {
	case p.plainValue == "":
	case p.Want.offsets != nil: // the item has a '1' for each of them that either key is known to hold
		p.plain = roaring.New()
		for i, offset := range p.Want.offsets {
			if p.plainValue[i] == '1' {
				p.plain.Add(offset)
			}
		}
	case p.Want.toRemove:
		p.plain, err = bitpage.DecodePlain(p.plainValue[:min(len(p.plainValue), bitpage.PlainBytes)])
	default:
		p.plain, err = bitpage.DecodePlain(p.plainValue)
	}
	return err
}

// errorIn returns the error in an item of the form {error}.
func errorIn(item any) error {
	var text []string
	if err := (redisrun.Reply{item}).Scan(&text); err != nil {
		return err
	}
	return errors.New(text[0])
}

// PageCopy is the users of a page or a sheet, with what Redis needs to tell whether they have changed.
type PageCopy struct {
	// Parts holds the users between them. Either may be nil, and neither may be changed.
	Parts [2]*roaring.Bitmap
	// ViewBytes, unless it is 0, is the memory of the first part, which is a view of a packed value.
	ViewBytes int64
	// Sheet takes the place of Parts for a sheet.
	Sheet bitpage.Sheet

	header       string
	writeVersion string // the lane's, when the plain key was read
}

// CopyOfSheet returns the copy of a sheet that an earlier fetch has brought.
func CopyOfSheet(sheet bitpage.Sheet) PageCopy { return PageCopy{Sheet: sheet, header: sheet.Header} }

// Copy returns the page's users, with the parts of Known that Redis did not send again.
func (p *StoredPage) Copy() PageCopy {
	const packedPart, plainPart = 0, 1
	fresh := p.Known
	if !p.samePacked {
		fresh.header = p.Header()
		fresh.Parts[packedPart] = p.packed.Users
		fresh.ViewBytes = p.packed.HeapBytes
		fresh.Sheet = p.sheet
	}
	if !p.samePlain {
		fresh.Parts[plainPart] = p.plain
		if p.plain == nil {
			fresh.writeVersion = ""
		} else if p.Want.offsets == nil {
			fresh.writeVersion = p.Lane.WriteVersion
		}
	}
	return fresh
}

// EachEvent calls visit with the users of each event that the page holds: the Ref's, or all those of a sheet.
// The bitmaps are the caller's to change.
func (p *StoredPage) EachEvent(visit func(event string, users *roaring.Bitmap)) {
	switch {
	case p.At.Sheet:
		p.sheet.EachWith("", func(event []byte, users bitpage.Offsets) { visit(string(event), users.Bitmap()) })
	case p.plain != nil:
		visit(p.Ref.Event, p.packed.With(p.plain))
	case p.packed.Users != nil:
		visit(p.Ref.Event, p.packed.Users.Clone())
	}
}

// AddUsersTo adds the users of every event that the page holds to a bitmap.
func (p *StoredPage) AddUsersTo(all *roaring.Bitmap) {
	for _, users := range [...]*roaring.Bitmap{p.packed.Users, p.plain} {
		if users != nil {
			all.Or(users)
		}
	}
	p.sheet.EachWith("", func(_ []byte, users bitpage.Offsets) {
		for i := range users.Len() {
			all.Add(users.At(i))
		}
	})
}

// Header identifies the content of the packed key or sheet, and is "" if there is none.
// A script that replaces the value compares this first.
func (p *StoredPage) Header() string {
	if p.At.Sheet {
		return p.sheet.Header
	}
	return p.packed.Header
}

// PlainSum is the SHA-1 of the plain key, in hex. A script that deletes the key compares this first.
func (p *StoredPage) PlainSum() string {
	sum := sha1.Sum([]byte(p.plainValue))
	return hex.EncodeToString(sum[:])
}

// PlainBytes is how much of the plain key was fetched.
func (p *StoredPage) PlainBytes() int { return len(p.plainValue) }

// Adding returns the packed value with some more users, or nil if it has them all.
func (p *StoredPage) Adding(users *roaring.Bitmap) []byte { return p.packed.Adding(users) }

// Packing returns the packed value with the users of the plain key, or nil if it has them all.
func (p *StoredPage) Packing() []byte {
	if p.plain == nil {
		return nil
	}
	return p.packed.Adding(p.plain)
}

// AddingByEvent returns a sheet's value with some more users, or nil if it has them all, and the entries that it then
// has. A sheet that could not be read counts as empty.
func (p *StoredPage) AddingByEvent(added map[string]bitpage.Offsets) (value []byte, entries map[string]bitpage.Offsets) {
	entries = p.sheet.Entries()
	grew := false
	for event, users := range added {
		merged := entries[event].Or(users)
		grew = grew || merged.Len() > entries[event].Len()
		entries[event] = merged
	}
	if !grew {
		return nil, entries
	}
	return bitpage.EncodeSheet(entries), entries
}

// Without says how to take some users out of a page that was fetched with WantToRemove. It returns the new value of the
// packed key or sheet, or nil if that stays, and the bits to clear in the plain key. It adds the users who were there
// to found.
//
// Of a sheet, only the event's entry is changed, or every entry if event is "". Nil users empty those entries, and are
// for sheets alone.
func (p *StoredPage) Without(event string, users, found *roaring.Bitmap) (value []byte, plain bitpage.Offsets) {
	if p.At.Sheet {
		return p.sheetWithout(event, users, found), ""
	}
	if p.packed.Users != nil && p.packed.Users.Intersects(users) {
		found.Or(roaring.And(p.packed.Users, users))
		value = bitpage.EncodePacked(roaring.AndNot(p.packed.Users, users))
	}
	if p.plain != nil {
		held := roaring.And(p.plain, users)
		found.Or(held)
		plain = bitpage.OffsetsOf(held)
	}
	return value, plain
}

func (p *StoredPage) sheetWithout(event string, users, found *roaring.Bitmap) []byte {
	var entries map[string]bitpage.Offsets // nil until one has changed
	p.sheet.EachWith(event, func(name []byte, held bitpage.Offsets) {
		if event != "" && string(name) != event {
			return
		}
		var left bitpage.Offsets
		if users != nil {
			left = held.Except(users)
		}
		if left == held {
			return
		}
		if users != nil {
			found.Or(held.Among(users).Bitmap())
		}
		if entries == nil {
			entries = p.sheet.Entries()
		}
		entries[string(name)] = left
	})
	if entries == nil {
		return nil
	}
	return bitpage.EncodeSheet(entries)
}
