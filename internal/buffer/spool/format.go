package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/ident"
)

// A file is a line "rollcall-spool SUM", where SUM is the XXH64 of the rest in
// hex, and then a JSON document. Old files outlive a release: a test pins this.
const (
	firstFormat = 1
	// datedFormat is for files with marks for a date, which a release that
	// knows only the first format would take for marks of a minute.
	datedFormat = 2
)

// farthestMinute bounds the minute of an entry, at some three thousand years from 1970.
const farthestMinute = 1e11

type document struct {
	Format  int           `json:"format"`
	Prefix  string        `json:"prefix"`
	Entries []storedEntry `json:"entries"`
}

type storedEntry struct {
	Event    string    `json:"event"`
	Minute   int64     `json:"minute"`
	Dated    bool      `json:"dated,omitempty"`
	Begun    time.Time `json:"begun"`
	Backfill bool      `json:"backfill,omitempty"`
	Small    []byte    `json:"small"` // a portable roaring bitmap
	Names    []string  `json:"names,omitempty"`
	// These are an entry's [buffer.Delays]. DelayOf has an index for each small ID, and then for each name.
	Delays  []time.Duration `json:"delays,omitempty"`
	DelayOf []uint8         `json:"delay_of,omitempty"`
}

func firstLine(body []byte) []byte {
	return fmt.Appendf(nil, "rollcall-spool %016x", xxhash.Sum64(body))
}

func encode(prefix string, entries []buffer.Entry) ([]byte, error) {
	doc := document{Format: firstFormat, Prefix: prefix}
	for _, entry := range entries {
		small, err := entry.Users.Small.ToBytes()
		if err != nil {
			return nil, err
		}
		if entry.Dated {
			doc.Format = datedFormat
		}
		stored := storedEntry{
			Event:    entry.Event,
			Minute:   entry.Minute,
			Dated:    entry.Dated,
			Begun:    entry.Begun.UTC(),
			Backfill: entry.Backfill,
			Small:    small,
			Names:    slices.Sorted(maps.Keys(entry.Users.Names)),
		}
		if delays := entry.Delays; delays != nil {
			stored.Delays = delays.Values
			stored.DelayOf = slices.Clone(delays.Small)
			for _, name := range stored.Names {
				stored.DelayOf = append(stored.DelayOf, delays.Names[name])
			}
		}
		doc.Entries = append(doc.Entries, stored)
	}
	body, err := json.Marshal(doc)
	return slices.Concat(firstLine(body), []byte("\n"), body), err
}

// decode fails with fault.ErrConflict for a sound file that is not ours to
// deliver. Any other error means damage.
func decode(prefix string, file []byte) ([]buffer.Entry, error) {
	line, body, _ := bytes.Cut(file, []byte("\n"))
	if !bytes.Equal(line, firstLine(body)) {
		return nil, errors.New("its checksum does not match")
	}
	var doc document
	err := json.Unmarshal(body, &doc) // fills in what it can, so a later format is still recognised
	switch {
	case doc.Format > datedFormat:
		return nil, fault.New(fault.ErrConflict,
			"it has format %d, but this version knows format %d: upgrade rollcall", doc.Format, datedFormat)
	case err != nil:
		return nil, err
	case doc.Format < firstFormat:
		return nil, errors.New("it names no format")
	case doc.Prefix != prefix:
		return nil, fault.New(fault.ErrConflict,
			"it holds marks for prefix %q, not %q: use that prefix, or another --spool", doc.Prefix, prefix)
	}
	entries := make([]buffer.Entry, len(doc.Entries))
	for i, r := range doc.Entries {
		users, err := r.users()
		if err != nil {
			return nil, err
		}
		if ident.CheckEvent(r.Event) != nil || !r.hasValidMinute() {
			return nil, fmt.Errorf("entry %d has event %.80q and minute %d", i, r.Event, r.Minute)
		}
		delays, err := r.delays(users)
		if err != nil {
			return nil, err
		}
		entries[i] = buffer.Entry{
			Event: r.Event, Minute: r.Minute, Dated: r.Dated, Users: users,
			Begun: r.Begun, Delays: delays, Backfill: r.Backfill,
		}
	}
	return entries, nil
}

func (r storedEntry) hasValidMinute() bool {
	unit := int64(60)
	if r.Dated {
		unit = 24 * 60 * 60
	}
	return r.Minute%unit == 0 && -farthestMinute <= r.Minute && r.Minute <= farthestMinute
}

func (r storedEntry) users() (*ident.Users, error) {
	users := &ident.Users{}
	if err := users.Small.UnmarshalBinary(r.Small); err != nil {
		return nil, err
	}
	if err := users.Small.Validate(); err != nil {
		return nil, err
	}
	if !users.Small.IsEmpty() && users.Small.Maximum() >= ident.SmallLimit {
		return nil, fmt.Errorf("%d is not a small ID", users.Small.Maximum())
	}
	for _, name := range r.Names {
		if _, isSmall := ident.Small(name); isSmall || ident.Check(name) != nil {
			return nil, fmt.Errorf("%.80q is not a name", name)
		}
		users.AddName(name)
	}
	return users, nil
}

func (r storedEntry) delays(users *ident.Users) (*buffer.Delays, error) {
	if len(r.Delays) == 0 {
		return nil, nil
	}
	small := int(users.Small.GetCardinality())
	isPastTheEnd := func(index uint8) bool { return int(index) >= len(r.Delays) }
	isAscending := r.Delays[0] == 0 && slices.IsSorted(r.Delays)
	if !isAscending || len(r.DelayOf) != small+len(r.Names) || slices.ContainsFunc(r.DelayOf, isPastTheEnd) {
		return nil, errors.New("an entry's delays do not fit its users")
	}
	delays := &buffer.Delays{Values: r.Delays, Small: r.DelayOf[:small], Names: map[string]uint8{}}
	for i, index := range r.DelayOf[small:] {
		if index > 0 {
			delays.Names[r.Names[i]] = index
		}
	}
	return delays, nil
}
