package read

import (
	"cmp"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/follow.lua
	followLua    string
	followScript = store.NewScript(store.VersionsLua, store.JournalLua, followLua, "return followLanes()")
	// joinedScript is all that a warm query asks of a single server.
	joinedScript = store.NewScript(store.RegistryLua, store.MetadataLua, store.VersionsLua, store.JournalLua, followLua,
		"return {readMetadata(), followLanes()}")
)

// firstReadBytes is room for several seconds of a busy lane, and leaves room for all lanes in any round trip.
const firstReadBytes = 8 << 10

// journalCursor says where to read a lane's journal from. It is where the follower stood when the query asked.
type journalCursor struct {
	lane       bitpage.Lane
	generation uint64
	at         journal.Position
	folded     int64
	// fromFoldMark asks for the records after the fold mark instead.
	fromFoldMark bool
	// isUndone is set if a failover has taken back a record or a fold that the generation had seen.
	isUndone bool
}

// journalRead is a lane's state and its records after a cursor, at one instant.
type journalRead struct {
	cursor       journalCursor
	epoch        string
	writeVersion string
	head         journal.Position
	folded       int64
	records      []journal.Record
	erasing      bitpage.Pages
	// names and namesStamp are for [store.Dictionary.Set].
	names      store.DictionaryVersion
	namesStamp string
	// needsResync is set if the cursor's position is unknown, trimmed away or far behind.
	// There are then no records, and cursor is the one to read from next.
	needsResync bool
}

// start is where the records begin, as they tell it.
func (r *journalRead) start() journal.Position {
	if len(r.records) > 0 {
		return r.records[0].From
	}
	return r.head
}

// lacksRecords reports whether unfolded records, and so acknowledged marks, are gone.
func (r *journalRead) lacksRecords() bool {
	for i := 1; i < len(r.records); i++ {
		from := r.records[i].From
		if from != r.records[i-1].To && from.Offset > r.folded {
			return true
		}
	}
	return r.cursor.fromFoldMark && !r.needsResync && r.start().Offset > r.folded
}

// checkCursor sets needsResync unless the records go on from the cursor.
func (r *journalRead) checkCursor() {
	cursor := &r.cursor
	if r.folded < cursor.folded {
		cursor.isUndone = true
	}
	if cursor.fromFoldMark {
		return
	}
	isFarBehind := cursor.at.Offset < r.folded-journal.KeptBytes
	if !cursor.isUndone && !isFarBehind && r.start() == cursor.at {
		return
	}
	if cursor.at.Offset >= r.folded { // nothing past the fold mark is ever trimmed
		cursor.isUndone = true
	}
	cursor.fromFoldMark = true
	r.needsResync = true
	r.records = nil
}

// journalReader makes the calls that read the journals, and parses their replies. It is safe for concurrent use.
type journalReader struct {
	store *store.Store
	keys  [bitpage.Lanes][]string
	// lanesApart is set once what looks like one server has refused a script over several lanes.
	lanesApart atomic.Bool
}

func newJournalReader(s *store.Store) *journalReader {
	j := &journalReader{store: s}
	for lane := range bitpage.Lanes {
		j.keys[lane] = []string{s.Keys.State(lane), s.Keys.Journal(lane), s.Keys.Names(lane), s.Keys.Erasing(lane)}
	}
	return j
}

// call asks for some bytes of records after each cursor. Several cursors need a server that has all their lanes.
// With a dictionary, the call fails unless the ordinals still mean what they meant when that was read.
func (j *journalReader) call(dictionary *store.Dictionary, laneBytes int, cursors ...journalCursor) redisrun.Call {
	keys := make([]string, 0, 4*len(cursors))
	args := append(make([]any, 0, 2+2*len(cursors)), redisrun.ScriptBytes/2, laneBytes)
	for _, cursor := range cursors {
		keys = append(keys, j.keys[cursor.lane]...)
		args = append(args, dictionary.Versions(cursor.lane).String())
		if cursor.fromFoldMark {
			args = append(args, "")
		} else {
			args = append(args, cursor.at.Offset)
		}
	}
	call := followScript.Call(keys, args...)
	call.ReplyBytes = laneBytes * len(cursors)
	return call
}

// takeRead takes one lane off the front of a call's reply.
func (j *journalReader) takeRead(cursor journalCursor, result *redisrun.Result) (*journalRead, error) {
	var state string
	var records int
	if err := result.Take(&state, &records); err != nil {
		return nil, err
	}
	read, err := parseLaneState(cursor, state)
	if err != nil {
		return nil, j.store.Redis.BadKey(j.store.Keys.State(cursor.lane), err)
	}
	for range records {
		var text string
		if err := result.Take(&text); err != nil {
			return nil, err
		}
		record, err := journal.Parse(cursor.lane, text)
		if err != nil {
			return nil, j.store.Redis.BadKey(j.store.Keys.Journal(cursor.lane), err)
		}
		read.records = append(read.records, record)
	}
	read.checkCursor()
	return read, nil
}

// parseLaneState reads the text that lua/follow.lua puts before a lane's records.
func parseLaneState(cursor journalCursor, state string) (*journalRead, error) {
	const (
		headField = iota
		foldedField
		eraseVersionField
		tagField
		epochField
		writeVersionField
		reclaimedField
		ordinalsField
		allocationTagField
		fieldCount
	)
	var fields [fieldCount]string
	erasing := state
	for i := range fields {
		fields[i], erasing, _ = strings.Cut(erasing, "\x00")
	}
	head, headErr := strconv.ParseInt(cmp.Or(fields[headField], "0"), 10, 64)
	folded, foldedErr := strconv.ParseInt(cmp.Or(fields[foldedField], "0"), 10, 64)
	ordinals, ordinalsErr := strconv.ParseUint(cmp.Or(fields[ordinalsField], "0"), 10, 32)
	if err := errors.Join(headErr, foldedErr, ordinalsErr); err != nil {
		return nil, err
	}
	return &journalRead{
		cursor:       cursor,
		epoch:        fields[epochField],
		writeVersion: fields[writeVersionField],
		head:         journal.Position{Offset: head, Tag: fields[tagField]},
		folded:       folded,
		erasing:      store.ParseErasing(cursor.lane, strings.Fields(erasing)),
		names:        store.DictionaryVersion{Count: uint32(ordinals), Tag: fields[allocationTagField]},
		namesStamp:   fields[eraseVersionField] + fields[reclaimedField],
	}, nil
}

// firstCalls is a query's first look at some journals, which shares the round trip that reads the metadata.
type firstCalls struct {
	extra store.ExtraCalls
	// cursors has those of each call.
	cursors [][]journalCursor
}

// joinsLanes reports whether one script can read any lanes, and the metadata with them.
func (j *journalReader) joinsLanes() bool { return j.store.Redis.IsOneServer() && !j.lanesApart.Load() }

// firstCalls asks one script for everything where Redis allows that, since starting a script costs more than
// following a lane.
func (j *journalReader) firstCalls(cursors []journalCursor) *firstCalls {
	first := &firstCalls{}
	lanesPerCall := 1
	if j.joinsLanes() {
		lanesPerCall = int(bitpage.Lanes)
		first.extra.Joined = joinedScript
	}
	for some := range slices.Chunk(cursors, lanesPerCall) {
		first.extra.Calls = append(first.extra.Calls, j.call(nil, firstReadBytes, some...))
		first.cursors = append(first.cursors, some)
	}
	return first
}

// eachFirstRead calls use with each read that the calls have brought. It passes over those that failed or had no room.
func (j *journalReader) eachFirstRead(first *firstCalls, use func(*journalRead)) {
	if first.extra.JoinIsCrossSlot {
		j.lanesApart.Store(true)
	}
	for i, result := range first.extra.Results {
		for _, cursor := range first.cursors[i] {
			read, err := j.takeRead(cursor, &result)
			if err != nil {
				break
			}
			use(read)
		}
	}
}
