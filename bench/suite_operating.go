package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall/rollcall/internal/app/cli"
)

type operatingPart string

const (
	exportPart  operatingPart = "export"
	backupPart  operatingPart = "backup"
	changesPart operatingPart = "changes"
	growthPart  operatingPart = "growth"

	// mostCopying is for a backup, a restore and an export.
	mostCopying = 10 * time.Second
)

type operatingSuite struct {
	Parts []operatingPart `default:"export,backup,changes,growth" enum:"export,backup,changes,growth" help:"What to run, of ${enum}. The last repeats backup with ten times the users, which is slow."`
	Tenancy
	Erased   int           `default:"1000" help:"Users in the bulk erase."`
	PackWait time.Duration `default:"60s" help:"Longest wait for closed buckets to be packed."`

	// What the backup part has measured, for the growth part.
	copied copying
	copies *table
}

func (*operatingSuite) name() string { return "operating" }

func (s *operatingSuite) check() error {
	switch {
	case s.Events == 1:
		return errors.New("--events is 1: use at least 2, one to erase from and one to drop")
	case s.Erased+singleErases > s.Users:
		return fmt.Errorf("--erased is %d but --users is %d: leave at least %d users for the other erases", s.Erased, s.Users, singleErases)
	case slices.Contains(s.Parts, growthPart) && !slices.Contains(s.Parts, backupPart):
		return errors.New("--parts has growth, which is measured against backup: add that")
	}
	return cmp.Or(Catalogue{s.Events, 1}.check(1), checkDays(s.Days, fewestDays), positive("--erased", s.Erased))
}

type operatingStep struct {
	part operatingPart
	run  func(context.Context, *timeline, *ledger, *report) error
}

func (s *operatingSuite) run(ctx context.Context, r *rig, results *report) error {
	larger := s.Tenancy
	larger.Users *= growth
	if err := s.runOn(ctx, r, results, s.Tenancy, []operatingStep{{exportPart, s.compareExports}, {backupPart, s.compareCopies}, {changesPart, s.compareChanges}}); err != nil {
		return err
	}
	return s.runOn(ctx, r, results, larger, []operatingStep{{growthPart, s.compareLargerCopies}})
}

// runOn fills a namespace for those steps that were chosen. Its clock stands at
// the real time, since an erase goes by Redis's clock too, and would otherwise look in more places.
func (s *operatingSuite) runOn(ctx context.Context, r *rig, results *report, tenancy Tenancy, steps []operatingStep) error {
	if steps = slices.DeleteFunc(steps, func(step operatingStep) bool { return !slices.Contains(s.Parts, step.part) }); len(steps) == 0 {
		return nil
	}
	truth := newLedger(tenancy, time.Now().UTC())
	return r.onTimeline(ctx, truth.now, func(line *timeline) error {
		if err := cmp.Or(truth.fill(ctx, line), line.settle(ctx, s.PackWait, results)); err != nil {
			return err
		}
		for _, step := range steps {
			if err := step.run(ctx, line, truth, results); err != nil {
				return fmt.Errorf("%s: %w", step.part, err)
			}
		}
		return nil
	})
}

func workTable(results *report, title string) *table {
	return results.table(title, column{"time", inSeconds}, column{"Redis CPU", inSeconds}, column{"commands", inNumber})
}

// addWork adds a row to a workTable, and returns its time.
func (r *rig) addWork(ctx context.Context, figures *table, what string, run func() error) (seconds float64, err error) {
	work, err := r.workDuring(ctx, func() error { return timed(&seconds, run) })
	figures.add(what, seconds, work.cpuSeconds, work.commands)
	return seconds, err
}

func (s *operatingSuite) compareExports(ctx context.Context, line *timeline, truth *ledger, results *report) error {
	figures := workTable(results, "rollcall export of "+s.String()+", through a new sidecar")
	seconds, err := measureExport(ctx, line, figures, "everybody", truth.audit(24*time.Hour, time.Time{}))
	if err != nil {
		return err
	}
	results.atMostIn(inSeconds, "an export", seconds, mostCopying.Seconds())
	one := truth.audit(24*time.Hour, time.Time{})
	maps.DeleteFunc(one.missing, func(v visit, _ bool) bool { return v.user != 0 })
	_, err = measureExport(ctx, line, figures, "--id", one, "--id", uuidOf(0))
	return err
}

func measureExport(ctx context.Context, line *timeline, figures *table, what string, want audit, flags ...string) (seconds float64, err error) {
	line.rig.progress("operating: exporting, %s", what)
	sidecar, err := line.startSidecar(ctx, line.rig.redisURL)
	if err != nil {
		return 0, err
	}
	defer sidecar.kill()
	var rows, stderr strings.Builder
	seconds, err = line.rig.addWork(ctx, figures, fmt.Sprintf("%s: %s rows", what, withCommas(len(want.missing))), func() error {
		if cli.Run(ctx, append([]string{"export", "--server", "http://" + sidecar.address}, flags...), &rows, &stderr) != 0 {
			return errors.New(stderr.String())
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return seconds, want.csv(rows.String())
}
