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
	"github.com/rollcall/rollcall/internal/backup"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/spool"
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
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, unusable(err)
	}
	folder := &dataFolder{path: filepath.Join(dir, dataFileName), lock: flock.New(filepath.Join(dir, "lock"))}
	locked, err := folder.lock.TryLock()
	if err != nil {
		return nil, unusable(err)
	}
	if !locked {
		return nil, fmt.Errorf("the data folder %q is in use by another process; give each process a folder of its own with --data, "+
			"share a Redis with --redis, or keep nothing with --ephemeral", dir)
	}
	return folder, nil
}

func unusable(err error) error {
	return fmt.Errorf("the data folder cannot be used; name another with --data, or keep nothing with --ephemeral: %w", err)
}

func (d *dataFolder) close() { _ = d.lock.Unlock() }

// load fills an empty store from the folder. It returns the options for the aggregator that serves:
// those of the flags, less what the folder overrides, and one that has it write the log.
func (d *dataFolder) load(ctx context.Context, rdb redis.UniversalClient, options []aggregator.Option, log *zap.Logger) ([]aggregator.Option, error) {
	flags := config.Default()
	for _, option := range options {
		option(&flags)
	}
	marks, logged, err := spool.OpenLog(filepath.Dir(d.path))
	if err != nil {
		return nil, unusable(err)
	}
	d.marks = marks

	began := time.Now()
	// Lstat, since a link whose target is gone, as on a disk that is not mounted, is no fresh start.
	if _, err = os.Lstat(d.path); errors.Is(err, fs.ErrNotExist) {
		log.Info("starting a new data folder", zap.String("folder", filepath.Dir(d.path)))
		err = d.create(ctx, rdb, flags, logged)
	} else {
		log.Info("loading the data folder", zap.String("folder", filepath.Dir(d.path)))
		if err = d.restore(ctx, rdb, flags, logged, log); err == nil {
			log.Info("loaded the data folder", zap.Duration("took", time.Since(began)))
		}
	}
	if err != nil {
		return nil, err
	}
	options = append(options, aggregator.WithKeep(aggregator.Keep{}), func(c *config.Config) { c.Record = marks.Append })
	// A draft may hold users who have been erased since.
	return options, atomicfile.RemoveDrafts(d.path)
}

// create saves at once, since the log does not say by which zone and retention its marks were taken.
func (d *dataFolder) create(ctx context.Context, rdb redis.UniversalClient, flags config.Config, logged []buffer.Entry) error {
	return withLoader(ctx, rdb, flags, logged, func(loader *aggregator.Aggregator) error {
		if err := d.save(ctx, loader); err != nil {
			return unusable(err)
		}
		return nil
	})
}

// restore changes neither the backup nor the log, unless --zone gives a folder without marks another zone.
func (d *dataFolder) restore(ctx context.Context, rdb redis.UniversalClient, flags config.Config, logged []buffer.Entry, log *zap.Logger) error {
	file, err := os.Open(d.path)
	if err != nil {
		return d.unloadable(err)
	}
	defer func() { _ = file.Close() }()
	header, err := backup.ReadHeader(file)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return d.unloadable(err)
	}
	warnOfOtherRetention(flags, header, log)
	zone := cmp.Or(flags.Zone, header.Zone)
	flags.Zone = header.Zone
	flags.KeepMinutes, flags.KeepHours, flags.KeepDays = header.Keep[calendar.Minute], header.Keep[calendar.Hour], header.Keep[calendar.Day]

	err = withLoader(ctx, rdb, flags, nil, func(loader *aggregator.Aggregator) error {
		_, err := loader.Restore(backup.Resuming(ctx), file)
		return err
	})
	if err != nil {
		return d.unloadable(err)
	}
	if !calendar.SameZone(zone, header.Zone) {
		flags.Zone = zone
		return d.changeZone(ctx, rdb, flags, header.Zone, logged)
	}
	if len(logged) == 0 {
		return nil
	}
	// Only now is the erase log there to check them against.
	log.Info("adding the marks that were made after the last save", zap.Int("marks", buffer.Weigh(logged).Marks))
	return withLoader(ctx, rdb, flags, logged, func(*aggregator.Aggregator) error { return nil })
}

// changeZone saves the loaded store again under the flags' zone, which the store refuses if it has marks.
func (d *dataFolder) changeZone(ctx context.Context, rdb redis.UniversalClient, flags config.Config, saved *time.Location, logged []buffer.Entry) error {
	if len(logged) == 0 {
		if err := d.create(ctx, rdb, flags, nil); !errors.Is(err, aggregator.ErrConflict) {
			return err
		}
	}
	return fmt.Errorf("--zone is %s but %q has marks in the days of %s; leave --zone unset, or use another --data", flags.Zone, d.path, saved)
}

// withLoader delivers logged marks, and then calls use, on an aggregator without limits. Those are for new names
// and events, as with a Redis that outlives the process: a lower limit must neither lose data nor stop the start.
func withLoader(ctx context.Context, rdb redis.UniversalClient, flags config.Config, logged []buffer.Entry, use func(*aggregator.Aggregator) error) error {
	// The time of an erase is known only to within a round trip, and a mark made just after one has to stay.
	// This brings back nobody whose erase was confirmed: the save before that took their marks out of the log.
	for i := range logged {
		logged[i].Begun = logged[i].Begun.Add(redisrun.RoundTripLimit)
	}
	loader, err := aggregator.New(rdb, func(c *config.Config) {
		c.Prefix, c.Zone, c.Clock, c.Log = flags.Prefix, flags.Zone, flags.Clock, zap.NewNop()
		c.KeepMinutes, c.KeepHours, c.KeepDays = flags.KeepMinutes, flags.KeepHours, flags.KeepDays
		c.MaxNames, c.MaxEvents = math.MaxInt32, math.MaxInt32
		c.Pending = logged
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
func (d *dataFolder) save(ctx context.Context, from source) error {
	return d.marks.Replace(func() error {
		return atomicfile.Write(d.path, func(file io.Writer) error { return from.Backup(ctx, file) })
	})
}

// warnOfOtherRetention says that the file's retention wins, since it may have been changed in place after the flags were written.
func warnOfOtherRetention(flags config.Config, saved backup.Header, log *zap.Logger) {
	wanted := calendar.Keep{flags.KeepMinutes, flags.KeepHours, flags.KeepDays}
	for _, tier := range calendar.Tiers {
		if wanted[tier] != 0 && wanted[tier] != saved.Keep[tier] {
			log.Warn("the retention in --data applies, not the flag's; change it with `rollcall settings`, or leave the flag unset", zap.String("flag", tier.Flag()),
				zap.String("given", calendar.FormatDuration(wanted[tier])), zap.String("kept", calendar.FormatDuration(saved.Keep[tier])))
		}
	}
}

func (d *dataFolder) unloadable(err error) error {
	return fmt.Errorf("--data: %q cannot be loaded, and is left as it is (to start without it, move it away): %w", d.path, err)
}
