// Package write delivers one flush: it resolves names, registers pages, chooses
// their form, and notices from its receipts what Redis has lost.
package write

import (
	"context"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/store"
)

// Writer delivers marks for one process and remembers what it has been told
// about each lane. Scripts check that memory before they write, so a stale one
// costs a Sync, never a wrong bit. It is not safe for concurrent use.
type Writer struct {
	// Fold makes room in a lane's journal. It must be set before the first Write.
	Fold func(context.Context, bitpage.LaneSet) error
	// Reclaim, if it is set, makes room in a dictionary that is full, and returns how many names it has removed.
	Reclaim func(context.Context) (int, error)

	store   *store.Store
	limits  Limits
	process string
	scripts int // how many were sent, to give each a token
	// oldestMark bounds how far back erasures can matter.
	oldestMark time.Time

	found           store.Metadata // as of the latest Sync
	lanes           [bitpage.Lanes + 1]laneMemory
	registered      map[eventPage]store.DayRange
	registeredSince time.Time
	// sheetPages is the pages that this process has sent to sheets.
	sheetPages map[bitpage.Page]bool
	// unrecordedLoss is the time of a loss that the meta does not show yet, or 0.
	unrecordedLoss int64
	// busy holds the pages that have earned keys of their own on a day.
	busy map[pageOnDay]bool
	// removals is the meta's count of erases and drops at the last look, if Redis had only snapshots then.
	removals int64
	// eraseNotice is the latest one after which every lane has been inspected.
	eraseNotice   string
	inspected     bool
	onlyEvents    map[string]struct{}
	lacksBitfield bool
	// rebuilt identifies the latest rebuilding of the registry that has been followed.
	rebuilt string
	// staleWrites counts the writes in a row that found the process behind. attemptTook is the time of the latest, with its Sync.
	staleWrites int
	attemptTook time.Duration
	// mustAnnounceResend is set from a loss until the meta says that this process sends its marks again.
	mustAnnounceResend bool
	// allocatedNames and allocatedBytes are those of the names that this process has added to the dictionary.
	allocatedNames, allocatedBytes int
	// noTTL is set once every lane has been told that history goes without TTLs.
	noTTL bool
}

type laneMemory struct {
	session      *store.Session
	epoch        string
	eraseVersion string
	// pastEraseVersions is the stamps before it. A failover can bring one back, with nothing new to apply.
	pastEraseVersions  []string
	dictionaryVersions store.DictionaryVersions
	names              nameCache
	busyRead           int64 // how far the busy list has been read
	// epochChanged is set when two replies have shown different epochs.
	epochChanged bool
	replay       replayWindow
}

// New returns the writer of a process that holds no marks made before oldestMark.
func New(s *store.Store, limits Limits, oldestMark time.Time) *Writer {
	w := &Writer{store: s, limits: limits, process: store.NewToken(), oldestMark: oldestMark, busy: map[pageOnDay]bool{}, sheetPages: map[bitpage.Page]bool{}}
	for lane := range bitpage.Lanes + 1 {
		w.forgetLane(lane)
	}
	w.forgetRegistry()
	return w
}

func (w *Writer) forgetRegistry() {
	w.registered = map[eventPage]store.DayRange{}
	w.registeredSince = time.Now()
}

// forgetLane starts a lane's session again, knowing nothing.
func (w *Writer) forgetLane(lane bitpage.Lane) {
	w.lanes[lane] = laneMemory{session: w.store.NewSession(lane, w.process, store.ReceiptTTL)}
}
