// Package backup writes a namespace into one stream, and merges such a stream
// into a namespace. docs/backup.md describes the format, which is kept for good.
package backup

import (
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

const (
	magic   = "rollcall-backup "
	version = "1"

	frameHeadBytes, frameSumBytes = 5, 8
	// A frame is ended once it has fullFrameBytes. No item can take it from there to maxFrameBytes.
	fullFrameBytes, maxFrameBytes = 128 << 10, 1 << 20

	// packedFlag, added to a row's tier, says that its users are a packed value.
	packedFlag = 4
	// mostListed is how many users take fewer bytes as a list than as a packed value.
	mostListed = 128
	// maxMemberBytes is more than any member of the erase log has: a hash and an event.
	maxMemberBytes = 2 * ident.MaxEventBytes
)

// The kinds of frame.
const (
	headerFrame = 'H'
	erasesFrame = 'E'
	pageFrame   = 'P'
	namesFrame  = 'N'
	rowsFrame   = 'R'
	endFrame    = 'Z'
)

// allLanes includes the meta's.
const allLanes = bitpage.MetaLane + 1

// Header is what a backup says of itself before any data.
type Header struct {
	Zone *time.Location
	Keep calendar.Keep
	// began is, for each lane, a score of its erase log: that of any later erase is higher.
	began [allLanes]int64
}

// Began is when the backup began, by Redis's clock.
func (h Header) Began() time.Time { return time.UnixMicro(h.began[bitpage.MetaLane]).In(h.Zone) }

// footer is what is known only once the last page has been read.
type footer struct {
	// lostAt is the time up to which history may be missing, or 0.
	lostAt int64
	// wholeSince is, for each tier, the time before which buckets have expired.
	wholeSince [len(calendar.Tiers)]int64
}

// fileRow is some of an event's users in one bucket, as offsets in the current page.
// A row without users says only that the event exists.
type fileRow struct {
	event  string
	bucket calendar.Bucket
	users  *roaring.Bitmap
}

// encoder gathers items into frames. After an error it writes nothing more.
type encoder struct {
	w     io.Writer
	sum   *xxhash.Digest // of all that has been written
	frame []byte         // the open frame, or empty
	err   error
}

func newEncoder(w io.Writer, header Header) *encoder {
	e := &encoder{w: w, sum: xxhash.New()}
	e.write([]byte(magic + version + "\n"))
	e.item(headerFrame)
	e.text(header.Zone.String())
	for _, keep := range header.Keep {
		e.number(int64(keep / time.Minute))
	}
	for _, score := range header.began {
		e.number(score)
	}
	return e
}

func (e *encoder) write(bytes []byte) {
	if e.err != nil {
		return
	}
	_, _ = e.sum.Write(bytes) // it takes everything
	if _, err := e.w.Write(bytes); err != nil {
		e.err = fmt.Errorf("the backup cannot be written: %w", err)
	}
}

// item makes sure that a frame of the kind is open and has room.
func (e *encoder) item(kind byte) {
	if len(e.frame) == 0 || e.frame[0] != kind || len(e.frame) >= fullFrameBytes {
		e.endFrame()
		e.frame = append(e.frame, kind, 0, 0, 0, 0)
	}
}

func (e *encoder) endFrame() {
	if len(e.frame) == 0 {
		return
	}
	binary.BigEndian.PutUint32(e.frame[1:], uint32(len(e.frame)-frameHeadBytes))
	e.write(e.frame)
	e.write(e.sum.Sum(nil))
	e.frame = e.frame[:0]
}

func (e *encoder) number(number int64) { e.frame = binary.AppendVarint(e.frame, number) }
func (e *encoder) text(text string)    { e.frame = bitpage.AppendText(e.frame, text) }

func (e *encoder) erase(entry store.EraseLogEntry) {
	e.item(erasesFrame)
	e.number(int64(entry.Lane))
	e.number(entry.Score)
	e.text(entry.Member)
}

func (e *encoder) page(page bitpage.Page) {
	e.item(pageFrame)
	e.number(int64(page.Lane))
	e.number(int64(page.Number))
	e.endFrame()
}

func (e *encoder) name(offset uint32, name string) {
	e.item(namesFrame)
	e.number(int64(offset))
	e.text(name)
}

func (e *encoder) row(r fileRow) {
	e.item(rowsFrame)
	e.text(r.event)
	e.number(r.bucket.Start / 60)
	if r.users.GetCardinality() <= mostListed {
		e.number(int64(r.bucket.Tier))
		e.frame = bitpage.AppendOffsets(e.frame, bitpage.OffsetsOf(r.users))
	} else {
		e.number(int64(r.bucket.Tier) + packedFlag)
		e.text(string(bitpage.EncodePacked(r.users.Clone())))
	}
}

func (e *encoder) rows(rows []fileRow) {
	for _, r := range rows {
		e.row(r)
	}
}

func (e *encoder) end(f footer) error {
	e.item(endFrame)
	e.number(f.lostAt)
	for _, since := range f.wholeSince {
		e.number(since)
	}
	e.endFrame()
	return e.err
}
