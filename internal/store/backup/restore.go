package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/store/write"
)

// RestoreConfig says where a backup is restored to, and how.
type RestoreConfig struct {
	Store     *store.Store
	Compactor *compact.Compactor
	Admin     *admin.Admin
	Limits    write.Limits
	// Partial allows leaving out the days that the target keeps for less long than the backup does.
	Partial bool
	// Resumes is set if the target carries on from the backup's source, as a data folder does at each start.
	// The time since the backup is then no loss, and the target takes on the source's identity.
	Resumes bool
}

// Restored says what became of a backup's marks. Package aggregator documents it.
type Restored struct {
	Began                             time.Time
	Marks, TooOld, TooOldDays, Erased int64
	ErasesUnknown                     bool
}

// restoreRun is one restore.
type restoreRun struct {
	config RestoreConfig
	store  *store.Store
	result Restored

	contents *contents
	lanes    *laneSessions
	writer   *write.Writer
	found    store.Metadata
	erased   erasedSince
	// planned is the target's zone and retention, or if adopts is set, those that it is to take from the backup.
	planned store.KeepPolicy
	adopts  bool
	// lead is by how many microseconds each lane of the source is known to have been ahead of the target's.
	lead [allLanes]int64

	// users is those of the backup's page that is being read.
	users pageUsers
	// behind is set when the restore itself may have changed an erase version.
	behind bool
}

// Restore checks the whole backup, and then merges it into the target.
// After an error it is safe to call again.
func Restore(ctx context.Context, backup io.Reader, config RestoreConfig) (Restored, error) {
	staged := newRereadable(backup)
	defer staged.close()
	lanes := newLaneSessions(config.Store)
	r := &restoreRun{config: config, store: config.Store, lanes: lanes, adopts: true}
	err := r.run(ctx, staged.first, staged)
	if errors.Is(err, errNotAdopted) { // the backup has to be checked against the target as it is now
		again := io.NewSectionReader(r.users.backup, 0, r.contents.size)
		r = &restoreRun{config: config, store: config.Store, lanes: lanes}
		err = r.run(ctx, again, staged)
	}
	const advice = "Redis lost writes, or users kept being erased, while the restore ran, so it is incomplete: run it again"
	return r.result, explain(err, advice)
}

func (r *restoreRun) run(ctx context.Context, backup io.Reader, staged *rereadable) (err error) {
	r.contents, err = r.check(ctx, backup)
	if err != nil {
		return err
	}
	r.result.Began = r.contents.header.Began()
	r.users.backup, err = staged.again()
	if err != nil {
		return err
	}
	if err := r.begin(ctx); err != nil {
		return err
	}
	if err := r.merge(ctx); err != nil {
		return err
	}
	if err := r.finish(ctx); err != nil {
		return err
	}
	store.ReportProgress(ctx, r.contents.size, r.contents.size)
	return nil
}

// begin learns who has been erased since the backup began, and records what the backup lacks before any of it shows.
func (r *restoreRun) begin(ctx context.Context) error {
	if err := r.lanes.visit(ctx, nil); err != nil {
		return err
	}
	for _, lane := range everyLane {
		state := &r.lanes.of[lane]
		r.lead[lane] = max(0, r.contents.latest[lane]-state.laterErasesAfter)
		state.logRead = r.contents.header.began[lane] - r.lead[lane]
	}
	// The sweep of an erase from before the backup would take the marks that came after it.
	if err := r.config.Admin.FinishErasing(ctx); err != nil {
		return err
	}
	r.writer = write.New(r.store, write.Config{
		Limits:     r.config.Limits,
		OldestMark: time.Now(),
		Fold:       r.config.Compactor.Fold,
	})
	if err := r.sync(ctx); err != nil {
		return err
	}
	if err := r.checkRetention(); err != nil {
		return err
	}
	if err := r.checkLimits(ctx); err != nil {
		return err
	}
	if err := r.adopt(ctx); err != nil {
		return err
	}
	return r.recordLacking(ctx)
}

var errNotAdopted = errors.New("the namespace has been written to or changed meanwhile")

// adopt gives a target without marks the zone and the retention that were planned.
func (r *restoreRun) adopt(ctx context.Context) error {
	if !r.adopts {
		return nil
	}
	err := r.store.ResetCalendar(ctx, r.found, r.planned)
	if errors.Is(err, store.ErrKeepPolicyChanged) {
		return errNotAdopted
	}
	if err != nil {
		return err
	}
	r.behind = true
	// This copies the retention to the lanes, whose erase logs must last as long as the days.
	return r.config.Admin.SetKeep(ctx, calendar.Keep{}, false)
}

// sync catches up with the target. The erase logs are read after the writer has taken on their
// versions, so Redis refuses the writer's scripts after any erase that this has not read.
func (r *restoreRun) sync(ctx context.Context) error {
	synced, err := r.writer.Sync(ctx, true)
	if synced.Lost {
		return errUndone
	}
	if err != nil {
		return err
	}
	return r.lanes.visit(ctx, r.erased.note)
}

// eachBatch reads the backup again, and hands on its rows a few at a time, while r.users is at their page.
func (r *restoreRun) eachBatch(v itemHandlers, use func([]fileRow) error) error {
	// rowOverhead is what a row takes in memory apart from its users.
	const batchBytes, rowOverhead = 4 << 20, 256
	var batch []fileRow
	var bytes uint64
	endBatch := func() error {
		full := batch
		batch, bytes = nil, 0
		if len(full) == 0 {
			return nil
		}
		return use(full)
	}
	v.name = r.users.noteName
	v.page = func(page bitpage.Page) error {
		defer r.users.turnTo(page)
		return endBatch()
	}
	v.row = func(next fileRow) error {
		batch = append(batch, next)
		bytes += rowOverhead + min(bitpage.OffsetBytes*next.users.GetCardinality(), bitpage.PlainBytes)
		if bytes < batchBytes {
			return nil
		}
		return endBatch()
	}
	d, err := newDecoder(io.NewSectionReader(r.users.backup, 0, r.contents.size))
	if err != nil {
		return err
	}
	if err := d.walk(v); err != nil {
		return err
	}
	if d.sum.Sum64() != r.contents.checksum {
		return errChanged
	}
	return endBatch()
}

// merge reads the backup again, and writes its erase log and its rows to the target.
func (r *restoreRun) merge(ctx context.Context) error {
	var entries []store.EraseLogEntry // of one lane, not yet in its log
	addEntries := func() error {
		if len(entries) == 0 {
			return nil
		}
		err := r.addToLog(ctx, entries)
		entries = nil
		return err
	}
	return r.eachBatch(itemHandlers{
		frame: func(start int64) error {
			store.ReportProgress(ctx, start, r.contents.size)
			return cmp.Or(ctx.Err(), addEntries())
		},
		erase: func(entry store.EraseLogEntry) (err error) {
			if len(entries) == erasesPerScript || (len(entries) > 0 && entries[0].Lane != entry.Lane) {
				err = addEntries()
			}
			entry.Score = max(1, entry.Score-r.lead[entry.Lane])
			entries = append(entries, entry)
			return err
		},
	}, func(batch []fileRow) error { return r.write(ctx, batch) })
}

func (r *restoreRun) addToLog(ctx context.Context, entries []store.EraseLogEntry) error {
	r.store.Follow(&r.found)
	r.behind = true
	return r.lanes.add(ctx, entries, r.found.Policy.JournalTTL())
}

// write delivers a batch. It catches up and tries again whenever
// a script finds that an erase, a drop or a change of retention has come between.
func (r *restoreRun) write(ctx context.Context, batch []fileRow) error {
	const syncEvery = 3 * time.Second
	mustSync := r.behind || time.Since(r.lanes.visited) > syncEvery
	syncFailed := false
	mayPass := func(err error) bool {
		cause := redisrun.CauseOf(err)
		return !syncFailed && (cause == redisrun.Stale || cause == redisrun.Conflict || cause == redisrun.Dropping)
	}
	return redisrun.Retry{Attempts: 20, If: mayPass, Pause: true}.Do(ctx, func() error {
		if mustSync {
			r.behind = false
			if err := r.sync(ctx); err != nil {
				syncFailed = true
				return err
			}
		}
		mustSync = true // before any further attempt
		return r.tryToWrite(ctx, batch)
	})
}

func (r *restoreRun) tryToWrite(ctx context.Context, batch []fileRow) error {
	if version := r.lanes.of[r.users.page.Lane].eraseVersion; version != r.users.eraseVersion {
		r.users.eraseVersion = version
		r.users.forget()
	}
	// Until the first page is registered, a process that starts can still change the zone.
	kept := r.store.KnownCalendar()
	if err := r.checkZone(r.contents.header, kept.Zone); err != nil {
		return err
	}
	counts := r.result
	rows, err := r.sift(batch, kept, &counts)
	if err != nil {
		return err
	}
	translated, err := r.users.translate(ctx, r.writer, rows)
	if err != nil {
		return err
	}
	if err := r.writer.WriteRows(ctx, translated); err != nil {
		return err
	}
	r.result = counts
	return nil
}

// sift returns what the target is to get of a batch, and counts the rest.
func (r *restoreRun) sift(batch []fileRow, kept calendar.Calendar, counts *Restored) ([]fileRow, error) {
	now := r.store.Now()
	// A day that had marks for its date before it began can be kept for longer than the erases of that time.
	var lastTooOld calendar.Date
	if r.store.SlowerClock(r.found).Unix()-r.result.Began.Unix() > r.planned.JournalTTL() {
		lastTooOld = kept.LastDay(r.result.Began)
	}
	live := slices.DeleteFunc(slices.Clone(batch), func(old fileRow) bool {
		if kept.TTL(old.bucket, now) > 0 && old.bucket.Date > lastTooOld {
			return false
		}
		counts.TooOld += int64(old.users.GetCardinality())
		if old.bucket.Tier == calendar.Day {
			counts.TooOldDays += int64(old.users.GetCardinality())
		}
		return true
	})
	scrubbed, err := r.users.scrub(live, &r.erased)
	counts.Marks += marksIn(scrubbed)
	counts.Erased += marksIn(live) - marksIn(scrubbed)
	return scrubbed, err
}

func marksIn(rows []fileRow) (marks int64) {
	for _, r := range rows {
		marks += int64(r.users.GetCardinality())
	}
	return marks
}

// finish returns once Redis, and a replica if it has one, is known to hold all that was written.
func (r *restoreRun) finish(ctx context.Context) error {
	if err := r.recordLacking(ctx); err != nil { // again, in case a failover undid only that
		return err
	}
	found, err := r.store.ReadMetadata(ctx)
	if err != nil {
		return err
	}
	if err := r.sync(ctx); err != nil {
		return err
	}
	// Each receipt has just been written, after everything else in its lane.
	for _, lane := range everyLane {
		err := r.lanes.sessions[lane].Confirm(ctx)
		if redisrun.CauseOf(err) == redisrun.Unconfirmed {
			return redisrun.Advise(redisrun.Unconfirmed,
				"no replica has confirmed the restore, so a failover could undo it: check replication and run it again",
				errors.New("WAIT timed out"))
		}
		if err != nil {
			return err
		}
	}
	// Only the source's own erase log has the erases since the backup, and only if it has lost nothing.
	r.result.ErasesUnknown = found.Meta.Origin != r.contents.note.origin || found.Meta.LostAt >= r.result.Began.Unix()
	if err := r.narrowLoss(ctx, found); err != nil {
		return err
	}
	if !r.config.Resumes {
		return nil
	}
	return r.resume(ctx, found)
}
