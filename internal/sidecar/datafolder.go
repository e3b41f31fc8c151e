package sidecar

import (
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
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/config"
)

const dataFileName = "rollcall.backup"

// dataFolder is the folder of --data, locked for this process. Its one file is an ordinary backup.
type dataFolder struct {
	path string // of the file
	lock *flock.Flock
}

func openDataFolder(dir string) (*dataFolder, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("--data cannot be created: %w", err)
	}
	folder := &dataFolder{path: filepath.Join(dir, dataFileName), lock: flock.New(filepath.Join(dir, "lock"))}
	if locked, err := folder.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("--data cannot be locked: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("--data %q is in use by another process; give each process a folder of its own, or share a Redis with --redis", dir)
	}
	return folder, nil
}

func (d *dataFolder) close() { _ = d.lock.Unlock() }

// load fills an empty Redis from the file, if there is one, and never changes the file.
// It returns the flags' options, less the retention that the file overrides.
func (d *dataFolder) load(ctx context.Context, rdb redis.UniversalClient, options []aggregator.Option, log *zap.Logger) ([]aggregator.Option, error) {
	// Lstat, since a link whose target is gone, as on a disk that is not mounted, is no fresh start.
	if _, err := os.Lstat(d.path); errors.Is(err, fs.ErrNotExist) {
		log.Info("starting empty, since --data has no file yet", zap.String("file", d.path))
		return options, atomicfile.RemoveDrafts(d.path)
	}
	file, err := os.Open(d.path)
	if err != nil {
		return nil, d.unloadable(err)
	}
	defer func() { _ = file.Close() }()
	header, err := backup.ReadHeader(file)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, d.unloadable(err)
	}
	flags := config.Default()
	for _, option := range options {
		option(&flags)
	}
	if err := d.compare(flags, header, log); err != nil {
		return nil, err
	}

	log.Info("loading the data", zap.String("file", d.path))
	began := time.Now()
	restored, err := restoreAll(ctx, rdb, flags.Prefix, header, file)
	if err != nil {
		return nil, d.unloadable(err)
	}
	log.Info("loaded the data", zap.Time("saved", restored.Began), zap.Int64("marks", restored.Marks), zap.Int64("expired", restored.TooOld), zap.Duration("took", time.Since(began)))
	// A draft may hold users who have been erased since.
	return append(options, aggregator.WithKeep(aggregator.Keep{})), atomicfile.RemoveDrafts(d.path)
}

// restoreAll has an aggregator of its own, without limits. Those are for new names and events, as with
// a Redis that outlives the process: a lower limit must neither lose data nor stop the start.
func restoreAll(ctx context.Context, rdb redis.UniversalClient, prefix string, header backup.Header, file *os.File) (aggregator.Restored, error) {
	loader, err := aggregator.New(rdb, aggregator.WithPrefix(prefix), aggregator.WithZone(header.Zone),
		aggregator.WithKeep(aggregator.Keep{Minutes: header.Keep[calendar.Minute], Hours: header.Keep[calendar.Hour], Days: header.Keep[calendar.Day]}),
		aggregator.WithMaxNames(math.MaxInt32), aggregator.WithMaxEvents(math.MaxInt32))
	if err != nil {
		return aggregator.Restored{}, err
	}
	restored, err := loader.Restore(ctx, file)
	return restored, errors.Join(err, loader.Close(ctx))
}

// compare lets the file's retention win, since it may have been changed in place after the flags were written.
func (d *dataFolder) compare(flags config.Config, saved backup.Header, log *zap.Logger) error {
	if flags.Zone != nil && flags.Zone.String() != saved.Zone.String() {
		return fmt.Errorf("--zone is %s but %q counts days in %s, which cannot change; leave --zone unset, or use another --data", flags.Zone, d.path, saved.Zone)
	}
	wanted := calendar.Keep{flags.KeepMinutes, flags.KeepHours, flags.KeepDays}
	for _, tier := range calendar.Tiers {
		if wanted[tier] != 0 && wanted[tier] != saved.Keep[tier] {
			log.Warn("the retention in --data applies, not the flag's; change it with `rollcall settings`, or leave the flag unset", zap.String("flag", tier.Flag()),
				zap.String("given", calendar.FormatDuration(wanted[tier])), zap.String("kept", calendar.FormatDuration(saved.Keep[tier])))
		}
	}
	return nil
}

func (d *dataFolder) unloadable(err error) error {
	return fmt.Errorf("--data: %q cannot be loaded, and is left as it is (to start without it, move it away): %w", d.path, err)
}
