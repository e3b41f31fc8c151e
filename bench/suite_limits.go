package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

type limitsPart string

const (
	queriesPart limitsPart = "queries"
	crowdPart   limitsPart = "crowd"
	linkPart    limitsPart = "link"
	cpuPart     limitsPart = "cpu"
	dormantPart limitsPart = "dormant"
	repeatPart  limitsPart = "repeat"
	erasePart   limitsPart = "erase"
	syncPart    limitsPart = "sync"
	idlePart    limitsPart = "idle"
)

const (
	fewestDays = 3   // which a crowd's different questions need
	mostDays   = 400 // which are kept by default
)

type limitsSuite struct {
	Parts    []limitsPart  `default:"queries,crowd,link,cpu,dormant,repeat,erase,sync,idle" enum:"queries,crowd,link,cpu,dormant,repeat,erase,sync,idle" help:"What to run, of ${enum}."`
	Days     int           `default:"400" help:"Days of history."`
	PerDay   int           `default:"1000000" help:"Users a day, drawn afresh for each day. The cpu part also fills a tenth of this."`
	Spread   int           `default:"10000000" help:"Their IDs are spread from 0 up to this."`
	Duration time.Duration `default:"3s" help:"How long the synchronous marks go on in each case."`
	Idle     time.Duration `default:"15s" help:"How long each idle process is watched."`
}

func (*limitsSuite) name() string { return "limits" }

func (s *limitsSuite) check() error {
	return cmp.Or(checkDays(s.Days, fewestDays), fitsSpread("--per-day", s.PerDay, s.Spread), positive("--duration", s.Duration), positive("--idle", s.Idle))
}

func checkDays(days, fewest int) error {
	if days < fewest || days > mostDays {
		return fmt.Errorf("--days is %d: use %d to %d", days, fewest, mostDays)
	}
	return nil
}

// wants reports whether any of the parts was chosen.
func (s *limitsSuite) wants(parts ...limitsPart) bool {
	return slices.ContainsFunc(parts, func(part limitsPart) bool { return slices.Contains(s.Parts, part) })
}

func (s *limitsSuite) run(ctx context.Context, r *rig, results *report) error {
	for _, step := range []struct {
		wanted bool
		run    func(context.Context, *rig, *report) error
	}{
		{s.wants(queriesPart, crowdPart, linkPart, cpuPart, dormantPart, repeatPart, erasePart), s.measureArchive},
		{s.wants(syncPart), s.compareSyncMarks},
		{s.wants(idlePart), s.measureIdling},
	} {
		if !step.wanted {
			continue
		}
		if err := step.run(ctx, r, results); err != nil {
			return err
		}
	}
	return nil
}
