package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/metrics"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

// Copier backs up or restores in a child process, whose heap holds nothing else.
type Copier struct{}

// CopyPlan describes a backup or a restore to another process.
type CopyPlan struct {
	RedisURL, Namespace, Path string
	Now                       time.Time
	Restore                   bool
}

// Copied is what that took.
type Copied struct{ Seconds, PeakHeap float64 }

// Run replies once the file is written, or its marks are in Redis.
func (*Copier) Run(plan CopyPlan, copied *Copied) error {
	ctx := context.Background()
	rdb, err := newClient(plan.RedisURL)
	if err != nil {
		return err
	}
	agg, err := openAggregator(ctx, rdb, aggregator.WithPrefix(plan.Namespace), func(c *config.Config) { c.Clock = config.NewManualClock(plan.Now) })
	if err != nil {
		return err
	}
	file, err := os.OpenFile(plan.Path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	err = alongside(ctx, func(ctx context.Context) error { copied.PeakHeap = peakHeap(ctx); return nil }, func() error {
		return timed(&copied.Seconds, func() error {
			if !plan.Restore {
				return agg.Backup(ctx, file)
			}
			_, err := agg.Restore(ctx, file)
			return err
		})
	})
	return errors.Join(err, file.Close(), agg.Close(ctx))
}

// peakHeap watches until ctx ends. It counts garbage that has not been collected too.
func peakHeap(ctx context.Context) (peak float64) {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for more := true; more; more = sleep(ctx, 2*time.Millisecond) == nil {
		metrics.Read(sample)
		peak = max(peak, float64(sample[0].Value.Uint64()))
	}
	return peak
}

// copying is a backup and its restore into an empty namespace.
type copying struct {
	backup, restore Copied
	fileBytes       float64
}

func copyAndCheck(ctx context.Context, line *timeline, truth *ledger) (c copying, err error) {
	r := line.rig
	plan := CopyPlan{RedisURL: r.redisURL, Namespace: line.namespace, Path: filepath.Join(r.tempDir, "backup"), Now: truth.now}
	defer os.Remove(plan.Path)
	r.progress("operating: backing up")
	if c.backup, err = copyInChild(ctx, plan); err != nil {
		return c, err
	}
	file, err := os.Stat(plan.Path)
	if err != nil {
		return c, err
	}
	r.progress("operating: restoring")
	c.fileBytes, plan.Namespace, plan.Restore = float64(file.Size()), r.namespace("restored"), true
	if c.restore, err = copyInChild(ctx, plan); err != nil {
		return c, err
	}
	restored, err := openAggregator(ctx, r.rdb, append(line.options(), aggregator.WithPrefix(plan.Namespace))...)
	if err != nil {
		return c, err
	}
	if err := cmp.Or(truth.check(ctx, restored), restored.Close(ctx)); err != nil {
		return c, fmt.Errorf("after the restore: %w", err)
	}
	return c, r.removeKeys(ctx, plan.Namespace+":*")
}

func copyInChild(ctx context.Context, plan CopyPlan) (Copied, error) {
	process, err := startChild()
	if err != nil {
		return Copied{}, err
	}
	defer process.kill()
	return ask[Copied](ctx, process, "Copier.Run", plan)
}

func (s *operatingSuite) compareCopies(ctx context.Context, line *timeline, truth *ledger, results *report) (err error) {
	if s.copied, err = copyAndCheck(ctx, line, truth); err != nil {
		return err
	}
	s.copies = results.table("A backup, and its restore into an empty namespace", column{"file", inBytes},
		column{"backup", inSeconds}, column{"its peak heap", inBytes}, column{"restore", inSeconds}, column{"and its peak heap", inBytes})
	s.copied.addTo(s.copies, truth)
	results.atMostIn(inSeconds, "a backup", s.copied.backup.Seconds, mostCopying.Seconds())
	results.atMostIn(inSeconds, "a restore", s.copied.restore.Seconds, mostCopying.Seconds())
	return nil
}

func (s *operatingSuite) compareLargerCopies(ctx context.Context, line *timeline, truth *ledger, results *report) error {
	larger, err := copyAndCheck(ctx, line, truth)
	if err != nil {
		return err
	}
	larger.addTo(s.copies, truth)
	results.atMost("a backup of 10x the users: peak heap", larger.backup.PeakHeap/s.copied.backup.PeakHeap, flatHeap)
	results.atMost("a restore of 10x the users: peak heap", larger.restore.PeakHeap/s.copied.restore.PeakHeap, flatHeap)
	return nil
}

func (c copying) addTo(figures *table, truth *ledger) {
	figures.add(withCommas(len(truth.visits))+" rows", c.fileBytes, c.backup.Seconds, c.backup.PeakHeap, c.restore.Seconds, c.restore.PeakHeap)
}
