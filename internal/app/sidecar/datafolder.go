package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/buffer/spool"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/backup"
)

const dataFileName = "rollcall.backup"

// dataFolder keeps the embedded store, and is locked for this process. It holds an
// ordinary backup, and a log of the marks that have been made since.
type dataFolder struct {
	path  string // of the backup
	lock  *flock.Flock
	marks *spool.Log // nil until the folder is loaded
}

func openDataFolder(dir string) (*dataFolder, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, unusable(err)
	}
	lock, err := spool.LockFolder(dir)
	if errors.Is(err, spool.ErrInUse) {
		return nil, fmt.Errorf("the data folder %q is in use by another process; "+
			"give each process a folder of its own with --data, share a Redis with --redis, "+
			"or keep nothing with --ephemeral", dir)
	}
	if err != nil {
		return nil, unusable(err)
	}
	return &dataFolder{path: filepath.Join(dir, dataFileName), lock: lock}, nil
}

func unusable(err error) error {
	return fmt.Errorf("the data folder cannot be used; name another with --data, or keep nothing with --ephemeral: %w",
		err)
}

func (d *dataFolder) close() { _ = d.lock.Unlock() }

// load fills an empty store from the folder. It returns the options for the aggregator that serves:
// those of the flags, less what the folder overrides, and one that has it write the log.
func (d *dataFolder) load(
	ctx context.Context, rdb redis.UniversalClient, options []aggregator.Option, log *zap.Logger,
) ([]aggregator.Option, error) {
	flags := config.Default()
	for _, option := range options {
		option(&flags)
	}
	// What a killed save has left may hold users who have been erased since.
	if err := atomicfile.RemoveDrafts(d.path); err != nil {
		return nil, unusable(err)
	}
	marks, logged, err := spool.OpenLog(filepath.Dir(d.path))
	if err != nil {
		return nil, unusable(err)
	}
	d.marks = marks
	options = append(options, func(c *config.Config) { c.Record = marks.Append })

	dir := zap.String("folder", filepath.Dir(d.path))
	// Lstat, since a link whose target is gone, as on a disk that is not mounted, is no fresh start.
	if _, err := os.Lstat(d.path); errors.Is(err, fs.ErrNotExist) {
		if len(logged) > 0 {
			return nil, d.unloadable(errors.New("it is missing, though the folder has a log of later marks"))
		}
		log.Info("starting a new data folder", dir)
		return options, d.create(ctx, rdb, flags)
	}
	file, err := os.Open(d.path)
	if err != nil {
		return nil, d.unloadable(err)
	}
	defer func() { _ = file.Close() }()
	header, err := backup.ReadHeader(fromStart(file))
	if err != nil {
		return nil, d.unloadable(err)
	}
	// A first start without flags must not fix the zone and the retention for good.
	if len(logged) == 0 && backup.IsEmpty(fromStart(file)) {
		log.Info("the data folder has no marks yet", dir)
		_ = file.Close() // Windows replaces no file that is open
		return options, d.create(ctx, rdb, withDefaults(flags, header))
	}
	if err := d.compare(flags, header, log); err != nil {
		return nil, err
	}

	log.Info("loading the data folder", dir, zap.Int("marks_in_log", buffer.Weigh(logged).Marks))
	began := time.Now()
	flags.Zone = header.Zone
	setKeep(&flags, header.Keep)
	if err := d.restore(ctx, rdb, flags, file, logged); err != nil {
		return nil, err
	}
	log.Info("loaded the data folder", zap.Duration("took", time.Since(began)))
	return append(options, aggregator.WithKeep(aggregator.Keep{})), nil
}

func fromStart(file *os.File) io.Reader { return io.NewSectionReader(file, 0, math.MaxInt64) }

func setKeep(c *config.Config, keep calendar.Keep) {
	c.KeepMinutes = keep[calendar.Minute]
	c.KeepHours = keep[calendar.Hour]
	c.KeepDays = keep[calendar.Day]
}

// withDefaults takes the zone and the retention that the flags leave unset from a backup, as far as they fit together.
func withDefaults(flags config.Config, saved backup.Header) config.Config {
	flags.Zone = cmp.Or(flags.Zone, saved.Zone)
	keep := flags.Keep()
	for _, tier := range calendar.Tiers {
		keep[tier] = cmp.Or(keep[tier], saved.Keep[tier])
	}
	if keep.Check() == nil {
		setKeep(&flags, keep)
	}
	return flags
}

// create starts a folder that has no marks.
// It saves at once, since the log does not say by which zone and retention its marks were taken.
func (d *dataFolder) create(ctx context.Context, rdb redis.UniversalClient, flags config.Config) error {
	return withLoader(ctx, rdb, flags, nil, func(loader *aggregator.Aggregator) error {
		if err := d.save(ctx, loader); err != nil {
			return unusable(err)
		}
		return nil
	})
}

// restore fills the store from the backup and then from the log. It changes neither the backup nor the log.
func (d *dataFolder) restore(
	ctx context.Context, rdb redis.UniversalClient, flags config.Config, file *os.File, logged []buffer.Entry,
) error {
	err := withLoader(ctx, rdb, flags, nil, func(loader *aggregator.Aggregator) error {
		_, err := loader.Restore(ctx, file)
		return err
	})
	if err != nil {
		return d.unloadable(err)
	}
	// Only now is the erase log there to check the logged marks against.
	return withLoader(ctx, rdb, flags, logged, func(*aggregator.Aggregator) error { return nil })
}

// withLoader delivers logged marks, and then calls use, on an aggregator without limits. Those are for new names
// and events, as with a Redis that outlives the process: a lower limit must neither lose data nor stop the start.
func withLoader(
	ctx context.Context, rdb redis.UniversalClient, flags config.Config, logged []buffer.Entry,
	use func(*aggregator.Aggregator) error,
) error {
	// The time of an erase is known only to within a round trip, and a mark made just after one has to stay.
	// This brings back nobody whose erase was confirmed: the save before that took their marks out of the log.
	for i := range logged {
		logged[i].Begun = logged[i].Begun.Add(redisrun.RoundTripLimit)
	}
	loader, err := aggregator.New(rdb, func(c *config.Config) {
		c.Prefix = flags.Prefix
		c.Zone = flags.Zone
		c.Clock = flags.Clock
		c.Log = zap.NewNop()
		setKeep(c, flags.Keep())
		c.MaxNames = math.MaxInt32
		c.MaxEvents = math.MaxInt32
		c.Pending = logged
		c.Resumes = true
	})
	if err != nil {
		return err
	}
	err = loader.Flush(ctx)
	if err == nil || errors.Is(err, aggregator.ErrTooOld) { // marks can expire while no process runs
		err = use(loader)
	}
	return errors.Join(err, loader.Close(ctx))
}

// save replaces the backup, and takes out of the log what that now holds.
func (d *dataFolder) save(ctx context.Context, from savedAggregator) error {
	return d.marks.Replace(func() error {
		return atomicfile.Write(d.path, func(file io.Writer) error { return from.Backup(ctx, file) })
	})
}

// compare checks the flags against the backup's zone and retention.
// The backup's retention wins, since it may have been changed in place after the flags were written.
func (d *dataFolder) compare(flags config.Config, saved backup.Header, log *zap.Logger) error {
	if flags.Zone != nil && !calendar.SameZone(flags.Zone, saved.Zone) {
		return fmt.Errorf("--zone is %s but %q counts days in %s; leave --zone unset, or use another --data",
			flags.Zone, d.path, saved.Zone)
	}
	wanted := flags.Keep()
	for _, tier := range calendar.Tiers {
		if wanted[tier] != 0 && wanted[tier] != saved.Keep[tier] {
			log.Warn("the retention in --data applies, not the flag's; "+
				"change it with `rollcall settings`, or leave the flag unset",
				zap.String("flag", tier.Flag()),
				zap.String("given", calendar.FormatDuration(wanted[tier])),
				zap.String("kept", calendar.FormatDuration(saved.Keep[tier])))
		}
	}
	return nil
}

// warnOfEmbeddedHistory tells a sidecar on Redis that its folder also holds an embedded store, which it does not read.
func warnOfEmbeddedHistory(dir string, log *zap.Logger) {
	file, err := os.Open(filepath.Join(dir, dataFileName))
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	if !backup.IsEmpty(file) || spool.HasLog(dir) {
		log.Warn("the data folder holds an embedded store's history, "+
			"which neither queries nor erases reach with --redis; "+
			"to move it, stop that sidecar cleanly, `rollcall restore` the file, and delete it",
			zap.String("file", file.Name()))
	}
}

func (d *dataFolder) unloadable(err error) error {
	return fmt.Errorf("--data: %q cannot be loaded, and is left as it is (to start anew, move the whole folder away, "+
		"and then `rollcall restore` a good backup): %w", d.path, err)
}
