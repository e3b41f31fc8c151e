package backup

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// ReadHeader reads the start of a backup, and perhaps a little more.
func ReadHeader(r io.Reader) (Header, error) {
	d, err := newDecoder(r)
	return d.Header, err
}

// decoder reads a backup a frame at a time, and trusts nothing in it.
type decoder struct {
	Header
	// These two are set once walk has returned nil.
	footer
	note sourceNote

	in  *bufio.Reader
	sum *xxhash.Digest
	// read counts the bytes so far, and frameAt those before the current frame.
	read, frameAt int64
	buffer        []byte
	items         bitpage.Scanner // what is left of the current frame

	page    bitpage.Page
	hasPage bool
	named   roaring.Bitmap
	buckets map[[2]int64]calendar.Bucket // by tier and start
}

// itemHandlers is told of a backup's items, each once its frame has passed its
// checksum. Any function may be nil. The texts share their frame's memory.
type itemHandlers struct {
	// frame follows the items of the frame that starts at a byte.
	frame func(start int64) error
	erase func(store.EraseLogEntry) error
	page  func(bitpage.Page) error
	name  func(offset uint32, at nameSpan)
	row   func(fileRow) error
}

// nameSpan is where a name is in a backup: its position, and then its length in lengthBits.
type nameSpan int64

const lengthBits = 9

func newDecoder(r io.Reader) (*decoder, error) {
	d := &decoder{in: bufio.NewReader(r), sum: xxhash.New(), buckets: map[[2]int64]calendar.Bucket{}}
	if err := d.readVersion(); err != nil {
		return d, err
	}
	kind, err := d.readFrame()
	if err != nil {
		return d, err
	}
	zone := d.items.Text(1)
	for tier := range d.Keep {
		d.Keep[tier] = time.Duration(d.number(1, int64(calendar.MaxKeep/time.Minute))) * time.Minute
	}
	for lane := range d.began {
		d.began[lane] = d.number(0, maxScore)
	}
	if kind != headerFrame || d.items.Failed || d.items.Rest != "" || zone == "" || d.Keep.Check() != nil {
		return d, d.damaged("is not a header")
	}
	d.Zone, err = time.LoadLocation(zone)
	if err != nil {
		return d, fault.New(fault.ErrConflict, "the backup uses zone %.80q, which this machine does not know: "+
			"install tzdata, or import time/tzdata", zone)
	}
	return d, nil
}

// maxScore is the last integer that a sorted set tells from the next.
const maxScore = store.MaxEraseScore

func (d *decoder) readVersion() error {
	const ours, longestLine = magic + version + "\n", 32
	peeked, err := d.in.Peek(longestLine)
	start := string(peeked)
	line, _, isLine := strings.Cut(start, "\n")
	number, numberErr := strconv.ParseUint(strings.TrimPrefix(line, magic), 10, 32)
	switch {
	case strings.HasPrefix(start, ours):
		_, err = d.take(len(ours))
		return err
	case err != nil && !errors.Is(err, io.EOF):
		return d.unreadable(err)
	case start == "":
		return fault.New(fault.ErrBadRequest, "the backup is empty: give a file that `rollcall backup` has written")
	case strings.HasPrefix(ours, start):
		d.read = int64(len(start))
		return d.unreadable(io.EOF)
	case isLine && strings.HasPrefix(line, magic) && numberErr == nil && number > 1:
		return fault.New(fault.ErrBadRequest, "the backup has format %d, which is "+
			"newer than this release's format %s: upgrade rollcall", number, version)
	case strings.HasPrefix(start, "\x1f\x8b"), strings.HasPrefix(start, "\x28\xb5\x2f\xfd"), strings.HasPrefix(start, "PK\x03\x04"):
		return fault.New(fault.ErrBadRequest, "this is not a rollcall backup but a compressed file: unpack it first")
	case line == magic+version+"\r", strings.HasPrefix(start, "\xff\xfer\x00"), strings.HasPrefix(start, "\xef\xbb\xbf"+magic):
		return fault.New(fault.ErrBadRequest, "the backup is damaged, because it was saved or copied as text: "+
			"take it again, and treat it as binary")
	}
	return fault.New(fault.ErrBadRequest, "this is not a rollcall backup, which starts with %q: "+
		"give a file that `rollcall backup` has written", ours)
}

// take returns the next bytes, which are valid until the next call.
func (d *decoder) take(count int) ([]byte, error) {
	d.buffer = slices.Grow(d.buffer[:0], count)[:count]
	got, err := io.ReadFull(d.in, d.buffer)
	d.read += int64(got)
	if err != nil {
		return nil, d.unreadable(err)
	}
	_, _ = d.sum.Write(d.buffer) // it takes everything
	return d.buffer, nil
}

func (d *decoder) unreadable(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.New(fault.ErrBadRequest, "the backup is truncated: it ends after %d bytes, "+
			"without its end marker; take or copy it again", d.read)
	}
	return fmt.Errorf("the backup cannot be read: %w", err)
}

func (d *decoder) damaged(format string, args ...any) error {
	return fault.New(fault.ErrBadRequest, "the backup is damaged: the frame at byte %d %s; use another copy",
		d.frameAt, fmt.Sprintf(format, args...))
}

func (d *decoder) readFrame() (kind byte, err error) {
	d.frameAt = d.read
	head, err := d.take(frameHeadBytes)
	if err != nil {
		return 0, err
	}
	kind = head[0]
	size := binary.BigEndian.Uint32(head[1:])
	if size > maxFrameBytes {
		return 0, d.damaged("is oversized: it claims %d bytes, and the limit is %d", size, maxFrameBytes)
	}
	body, err := d.take(int(size))
	if err != nil {
		return 0, err
	}
	d.items = bitpage.Scanner{Rest: string(body)}
	want := d.sum.Sum64()
	sum, err := d.take(frameSumBytes)
	if err == nil && binary.BigEndian.Uint64(sum) != want {
		err = d.damaged("does not match its checksum")
	}
	return kind, err
}

// number takes what encoder.number wrote. One out of range fails the frame.
func (d *decoder) number(least, most int64) int64 {
	zigzag := d.items.Number()
	number := int64(zigzag>>1) ^ -int64(zigzag&1)
	if number < least || number > most {
		d.items.Failed = true
		return least
	}
	return number
}

var errMalformed = errors.New("malformed")

// walk reads the frames after the header, through the end marker.
func (d *decoder) walk(v itemHandlers) error {
	readers := map[byte]func(itemHandlers) error{
		erasesFrame: d.readErase,
		pageFrame:   d.readPage,
		namesFrame:  d.readName,
		rowsFrame:   d.readRow,
	}
	for {
		kind, err := d.readFrame()
		switch {
		case err != nil:
			return err
		case kind == endFrame:
			return d.readEnd()
		case readers[kind] == nil:
			return d.damaged("is of the unknown kind %q", kind)
		}
		err = readers[kind](v) // a frame has at least one item
		for err == nil && d.items.Rest != "" {
			err = readers[kind](v)
		}
		if errors.Is(err, errMalformed) {
			return d.damaged("is malformed")
		}
		if err == nil && v.frame != nil {
			err = v.frame(d.frameAt)
		}
		if err != nil {
			return err
		}
	}
}

func (d *decoder) readErase(v itemHandlers) error {
	entry := store.EraseLogEntry{
		Lane:   bitpage.Lane(d.number(0, int64(bitpage.MetaLane))),
		Score:  d.number(1, maxScore),
		Member: d.items.Text(1),
	}
	if d.items.Failed || len(entry.Member) > maxMemberBytes {
		return errMalformed
	}
	isNote := strings.HasPrefix(entry.Member, notePrefix)
	if isNote && entry.Lane == bitpage.MetaLane && entry.Score == d.began[entry.Lane] {
		return d.note.read(entry.Member)
	}
	if isNote || v.erase == nil {
		return nil
	}
	return v.erase(entry)
}

func (d *decoder) readPage(v itemHandlers) error {
	d.page = bitpage.Page{
		Lane:   bitpage.Lane(d.number(0, int64(bitpage.Lanes-1))),
		Number: uint16(d.number(0, math.MaxUint32/bitpage.Bits)),
	}
	d.hasPage = true
	d.named.Clear()
	isPossible := d.page.Lane.HoldsNames() ||
		(d.page.Base() < ident.SmallLimit && bitpage.SmallBit(d.page.Base()).Page == d.page)
	if d.items.Failed || !isPossible {
		return errMalformed
	}
	if v.page == nil {
		return nil
	}
	return v.page(d.page)
}

func (d *decoder) readName(v itemHandlers) error {
	offset := uint32(d.number(0, bitpage.Bits-1))
	name := d.items.Text(1)
	if d.items.Failed || !isNameIn(d.page.Lane, name) || d.named.Contains(offset) {
		return errMalformed
	}
	d.named.Add(offset)
	if v.name != nil {
		position := d.read - int64(frameSumBytes+len(d.items.Rest)+len(name))
		v.name(offset, nameSpan(position<<lengthBits)+nameSpan(len(name)))
	}
	return nil
}

func isNameIn(lane bitpage.Lane, name string) bool {
	return lane.HoldsNames() && ident.Check(name) == nil && bitpage.LaneOf(name) == lane
}

func (d *decoder) readRow(v itemHandlers) (err error) {
	const earliestMinute = -1 << 28 // in the year 1459, which still has four digits
	r := fileRow{event: d.items.Text(1)}
	start := 60 * d.number(earliestMinute, math.MaxInt32)
	flags := d.number(0, packedFlag+int64(calendar.Day))
	if flags&packedFlag == 0 {
		r.users = d.items.Offsets().Bitmap()
	} else if packed, err := bitpage.DecodePacked(d.items.Text(1)); err == nil && packed.Users != nil {
		r.users = packed.Users.Clone()
	}
	tier := calendar.Tier(flags &^ packedFlag)
	if d.items.Failed || r.users == nil || tier > calendar.Day || !d.hasPage || !d.canHold(r.users) {
		return errMalformed
	}
	if err := ident.CheckEvent(r.event); err != nil {
		return fault.New(fault.ErrBadRequest, "the backup has an event that this release cannot store: %w", err)
	}
	r.bucket, err = d.bucket(tier, start)
	if err != nil || v.row == nil {
		return err
	}
	return v.row(r)
}

// canHold reports whether each offset stands for a user in the current page.
func (d *decoder) canHold(users *roaring.Bitmap) bool {
	if d.page.Lane.HoldsNames() {
		return users.AndCardinality(&d.named) == users.GetCardinality()
	}
	return users.IsEmpty() || d.page.Base()+users.Maximum() < ident.SmallLimit
}

func (d *decoder) bucket(tier calendar.Tier, start int64) (calendar.Bucket, error) {
	const mostRemembered = 8192
	key := [2]int64{int64(tier), start}
	bucket, known := d.buckets[key]
	if known {
		return bucket, nil
	}
	bucket = calendar.Calendar{Zone: d.Zone}.Buckets(start)[tier]
	if bucket.Start != start {
		return bucket, fault.New(fault.ErrConflict, "the backup has a %s that starts at %s, "+
			"where this machine's rules for zone %s start none: use the same tzdata as the backup's machine",
			tier, time.Unix(start, 0).UTC().Format(time.RFC3339), d.Zone)
	}
	if len(d.buckets) == mostRemembered {
		clear(d.buckets)
	}
	d.buckets[key] = bucket
	return bucket, nil
}

func (d *decoder) readEnd() error {
	const latest = 60 * math.MaxInt32
	d.lostAt = d.number(0, latest)
	for tier := range d.wholeSince {
		d.wholeSince[tier] = d.number(-latest, latest)
	}
	if d.items.Failed || d.items.Rest != "" {
		return d.damaged("is malformed")
	}
	switch _, err := d.in.Peek(1); {
	case err == nil:
		return fault.New(fault.ErrBadRequest, "the backup is damaged: more follows its end marker at byte %d; "+
			"restore one backup at a time", d.frameAt)
	case !errors.Is(err, io.EOF):
		return d.unreadable(err)
	}
	return nil
}
