// Package write delivers one flush: it resolves names, registers pages, chooses
// their form, and notices from its receipts what Redis has lost.
package write

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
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

//go:embed lua/writer.lua
var openingLua string

// newScript returns a script that begins with openWriter.
func newScript(sources ...string) *redisrun.Script {
	opening := []string{store.VersionsLua, store.ExpiryLua, store.SessionLua, openingLua}
	return store.NewGrowingScript(append(opening, sources...)...)
}

// newCall starts the call of a script from newScript.
func (w *Writer) newCall(script *redisrun.Script, lane bitpage.Lane) redisrun.Call {
	memory := &w.lanes[lane]
	if memory.epoch == "" {
		memory.session.SetGuards(store.GuardEraseVersion(memory.eraseVersion))
	} else {
		memory.session.SetGuards(store.GuardEraseVersion(memory.eraseVersion), store.GuardEpoch(memory.epoch))
	}
	w.scripts++
	token := w.found.Meta.Epoch + "." + w.process + "." + strconv.Itoa(w.scripts)
	return memory.session.Call(script, []string{w.store.Keys.Names(lane)}, memory.dictionaryVersions.String(), token)
}

// run runs calls from newCall, one lane given for each. The replies that it returns start after the receipt and the epoch.
func (w *Writer) run(ctx context.Context, calls []redisrun.Call, lanes []bitpage.Lane) []redisrun.Result {
	sessions := make([]*store.Session, len(lanes))
	for i, lane := range lanes {
		sessions[i] = w.lanes[lane].session
	}
	results := w.store.RunInSessions(ctx, sessions, calls)
	for i, lane := range lanes {
		var epoch string
		if err := results[i].Take(&epoch); err != nil {
			results[i].Err = err
			// The lane may be one that Sync passes over as unused.
			w.inspected = w.inspected && redisrun.CauseOf(err) != redisrun.Stale
			continue
		}
		memory := &w.lanes[lane]
		if memory.epoch != "" && memory.epoch != epoch {
			memory.epochChanged = true
		}
		memory.epoch = epoch
		if len(memory.dictionaryVersions) > 1 { // every proof was checked in one script, so checking the newest is enough
			memory.dictionaryVersions = store.DictionaryVersions{slices.MaxFunc(memory.dictionaryVersions, store.ByCount)}
		}
	}
	for i, lane := range lanes {
		if w.lanes[lane].epochChanged {
			results[i] = redisrun.Result{Err: redisrun.Fail(redisrun.Stale, errors.New("a failover split the pipeline"))}
		}
	}
	return results
}
