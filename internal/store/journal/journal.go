// Package journal is the format of the records in which each lane logs its
// changes. It knows no Redis; docs/storage.md says how records are used.
package journal

import (
	"encoding/binary"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
)

// RecordBytes is what a record counts for beyond its changes.
const RecordBytes = 64

// KeptBytes is how far behind the head folded records are kept, for readers to catch up with.
const KeptBytes = 1 << 20

// Position is a place between two records.
type Position struct {
	// Offset counts the bytes that have ever been logged.
	Offset int64
	// Tag is that of the record before, since a failover can use an offset again.
	Tag string
}

// Tiers is a set of tiers.
type Tiers uint8

// AllTiers is a minute, its hour and its day.
const AllTiers Tiers = 1<<len(calendar.Tiers) - 1

// TierSet returns the set of one tier.
func TierSet(tier calendar.Tier) Tiers { return 1 << tier }

// Has reports whether the tier is in the set.
func (t Tiers) Has(tier calendar.Tier) bool { return t&TierSet(tier) != 0 }

// unfoldedFlag is the bit of a change's first byte that follows its tiers.
const unfoldedFlag = 8

// Change says that users were added to one page, in some of the buckets that hold a minute.
type Change struct {
	Event  string
	Page   bitpage.Page
	Minute int64
	Tiers  Tiers
	// Users is empty if there were too many to list, so that the pages must be read again.
	Users bitpage.Offsets
	// Unfolded users belong in sheets and are nowhere else yet. Others are in the pages' own keys.
	Unfolded bool
}

// AppendTo appends the change to a record's body.
func (c Change) AppendTo(body []byte) []byte {
	flags := byte(c.Tiers)
	if c.Unfolded {
		flags |= unfoldedFlag
	}
	body = append(body, flags)
	body = binary.AppendUvarint(body, uint64(c.Page.Number))
	body = binary.AppendUvarint(body, uint64(uint32(c.Minute/60)))
	body = bitpage.AppendText(body, c.Event)
	return bitpage.AppendOffsets(body, c.Users)
}

// TakeChange takes what AppendTo wrote, and does not check its users. The change shares the text's memory.
func TakeChange(in *bitpage.Scanner, lane bitpage.Lane) Change {
	flags := in.Number()
	change := Change{Tiers: Tiers(flags) & AllTiers, Unfolded: flags&unfoldedFlag != 0}
	change.Page = bitpage.Page{Lane: lane, Number: uint16(in.Number())}
	change.Minute = int64(int32(in.Number())) * 60
	change.Event = in.Text(1)
	change.Users = bitpage.Offsets(in.Text(bitpage.OffsetBytes))
	return change
}

// Record is what one script changed.
type Record struct {
	From, To Position
	Changes  []Change
	// Unlisted is set if the lane has also changed in ways that no record describes.
	Unlisted bool
}

// Parse reads a record of the lane: a line "OFFSET TAG-BEFORE TAG", and then a body.
// Its changes share the text's memory.
func Parse(lane bitpage.Lane, text string) (Record, error) {
	header, body, _ := strings.Cut(text, "\n")
	start, tags, _ := strings.Cut(header, " ")
	before, tag, _ := strings.Cut(tags, " ")
	offset, err := strconv.ParseInt(start, 10, 64)
	record := Record{
		From: Position{offset, before},
		To:   Position{offset + int64(len(body)) + RecordBytes, strings.Clone(tag)},
	}
	in := bitpage.Scanner{Rest: body}
	for in.Rest != "" {
		if in.Rest[0] == 0 {
			in.Number()
			record.Unlisted = true
			continue
		}
		change := TakeChange(&in, lane)
		in.Failed = in.Failed || !change.Users.Valid()
		if record.Changes == nil {
			record.Changes = make([]Change, 0, likelyChanges(len(body), len(body)-len(in.Rest)))
		}
		record.Changes = append(record.Changes, change)
	}
	if err != nil || tag == "" || in.Failed {
		return Record{}, fmt.Errorf("its record %.40q is malformed", header)
	}
	return record, nil
}

// likelyChanges guesses how many changes a body has by the size of its first. Growing their slice would cost more than parsing them.
func likelyChanges(bodyBytes, firstBytes int) int {
	changes := bodyBytes / firstBytes
	return changes + changes/8
}

// Bodies encodes changes into as few bodies of at most maxBytes as their order
// allows. It yields each with the number of changes in it.
func Bodies(changes []Change, maxBytes int) iter.Seq2[[]byte, int] {
	return func(yield func([]byte, int) bool) {
		var body []byte
		count := 0
		for _, change := range changes {
			longer := change.AppendTo(body)
			if len(longer) > maxBytes && count > 0 {
				if !yield(body, count) {
					return
				}
				longer = change.AppendTo(nil)
				count = 0
			}
			body = longer
			count++
		}
		if count > 0 {
			yield(body, count)
		}
	}
}
