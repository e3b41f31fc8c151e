// Package write delivers one flush: it resolves names, registers pages, chooses
// their form, and notices from its receipts what Redis has lost.
//
// Start with [Writer.Write] and [Writer.Sync]. guard.go says how Redis refuses a writer that has missed an erase.
package write

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Config is what a Writer needs besides its store.
type Config struct {
	Limits Limits
	// OldestMark is a time before which none of the process's marks was made. Earlier erases cannot concern them.
	OldestMark time.Time
	// Fold makes room in the journals of some lanes.
	Fold func(context.Context, bitpage.LaneSet) error
	// Reclaim makes room in a dictionary that is full, and returns how many names it has removed. It may be nil.
	Reclaim func(context.Context) (int, error)
}

// Writer delivers marks for one process and remembers what it has been told
// about each lane. Scripts check that memory before they write, so a stale one
// costs a Sync, never a wrong bit. It is not safe for concurrent use.
type Writer struct {
	store  *store.Store
	config Config
	// process is the token of the writer's session in every lane.
	process string
	// scripts counts those that were sent, to give each a token of its own.
	scripts int

	// found is the metadata as of the latest Sync.
	found store.Metadata
	lanes [bitpage.Lanes + 1]laneMemory
	// inspected is cleared when the next Sync must inspect every lane, even if the meta shows no change.
	inspected bool
	// eraseNotice is the latest one after which every lane has been inspected.
	eraseNotice string
	// noTTL is set once every lane has been told that history goes without TTLs.
	noTTL bool
	// staleWrites counts the writes in a row that found the process behind.
	staleWrites int
	// attemptTook is how long the latest of those took, together with its Sync.
	attemptTook time.Duration

	// registered is the days that the registry has acknowledged since registeredSince.
	registered      map[eventPage]store.DayRange
	registeredSince time.Time
	// rebuilt identifies the latest rebuilding of the registry after which they were registered again.
	rebuilt string
	// onlyEvents holds the named events if the namespace has room for no more.
	onlyEvents map[string]struct{}

	// sheetPages is the pages that this process has sent to sheets.
	sheetPages map[bitpage.Page]bool
	// busy holds the pages that have earned keys of their own on a day.
	busy   map[pageOnDay]bool
	growth growth
	// lacksBitfield is set once the server has refused BITFIELD.
	lacksBitfield bool
	// allocatedNames and allocatedBytes measure the names that this process has added to the dictionary.
	allocatedNames, allocatedBytes int

	// unrecordedLoss is the time of a loss that the meta does not show yet, or 0.
	unrecordedLoss int64
	// mustAnnounceResend is set from a loss until the meta says that this process sends its marks again.
	mustAnnounceResend bool
	// removals is the meta's count of erases and drops at the last look, if Redis had only snapshots then.
	removals int64
}

// laneMemory is what the writer believes about one lane.
type laneMemory struct {
	session *store.Session
	// epoch is "" until the lane has been seen to exist.
	epoch string
	// epochChanged is set when two replies have shown different epochs.
	epochChanged bool

	// eraseVersion is the one up to which Sync has reported the lane's erases. Only takeErases advances it.
	eraseVersion string
	// pastEraseVersions is those before it. A failover can bring one back, with nothing new to report.
	pastEraseVersions []string

	// dictionaryVersions is those that the ordinals in the writer's hands depend on.
	dictionaryVersions store.DictionaryVersions

	// busyRead is how far the lane's list of busy pages has been read.
	busyRead int64
	replay   replayWindow
}

// New does no I/O.
func New(s *store.Store, config Config) *Writer {
	w := &Writer{
		store:      s,
		config:     config,
		process:    store.NewToken(),
		sheetPages: map[bitpage.Page]bool{},
		busy:       map[pageOnDay]bool{},
	}
	for lane := range bitpage.Lanes + 1 {
		w.lanes[lane].session = w.newSession(lane)
	}
	w.forgetRegistry()
	return w
}

func (w *Writer) newSession(lane bitpage.Lane) *store.Session {
	return w.store.NewSession(lane, w.process, store.ReceiptTTL)
}

func (w *Writer) forgetRegistry() {
	w.registered = map[eventPage]store.DayRange{}
	w.registeredSince = time.Now()
}
