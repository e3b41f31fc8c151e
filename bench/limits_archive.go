package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

const (
	mostRedisGrowth = 16e6
	mostRSS         = 256 << 20
	mostCrowdRSS    = 512 << 20
	mostScriptTime  = 10 * time.Millisecond

	crowdSize = 8
	megabit   = 1e6 / 8 // bytes
)

// archiveRun is the parts of the limits suite that need a long history.
type archiveRun struct {
	*archive
	results *report
	figures *table
}

// cost is what one case took, in seconds and bytes.
type cost struct{ time, redisGrowth, sidecarRSS, sidecarCPU float64 }

func (s *limitsSuite) measureArchive(ctx context.Context, r *rig, results *report) error {
	figures := results.table(fmt.Sprintf("%d days of %s users over %s IDs; each query has a new sidecar", s.Days, withCommas(s.PerDay), withCommas(s.Spread)),
		column{"time", inSeconds}, column{"longest script", inSeconds}, column{"Redis grows by", inBytes}, column{"sidecar's peak RSS", inBytes}, column{"sidecar's CPU", inSeconds})
	if r.setting.SharedRedis {
		results.note("On a server given by --redis, scripts are not timed and memory is sampled every %v.", memoryPause)
	} else {
		results.note("Script times are by the wall clock, so a busy machine lengthens them. Those under %v count as 0.", slowlogThreshold)
	}
	var dense, sparse cost
	err := r.onArchive(ctx, s.Days, s.PerDay, s.Spread, func(a *archive) error {
		run := archiveRun{a, results, figures}
		if err := run.fill(ctx, ""); err != nil {
			return err
		}
		for _, step := range []struct {
			part limitsPart
			run  func(context.Context) error
		}{
			{queriesPart, run.askEach},
			{crowdPart, run.askAtOnce},
			{linkPart, run.askOverLink},
			{cpuPart, func(ctx context.Context) (err error) { dense, err = run.tabulate(ctx); return err }},
			{dormantPart, run.findDormant},
			// Last, since they change the answers.
			{repeatPart, run.askAgain},
			{erasePart, run.erase},
		} {
			if !s.wants(step.part) {
				continue
			}
			if err := step.run(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || !s.wants(cpuPart) {
		return err
	}
	return r.onArchive(ctx, s.Days, max(1, s.PerDay/growth), s.Spread, func(a *archive) (err error) {
		run := archiveRun{a, results, figures}
		if err := run.fill(ctx, ", a tenth of the users"); err != nil {
			return err
		}
		if sparse, err = run.tabulate(ctx); err == nil {
			results.atMost("cohort=active, a tenth of the users: CPU", sparse.sidecarCPU/dense.sidecarCPU, 1)
		}
		return err
	})
}

func (a archiveRun) fill(ctx context.Context, qualifier string) error {
	step := func(title string, work func(context.Context) error) error {
		_, err := a.measure(ctx, title+qualifier, func(c *cost) error { return timed(&c.time, func() error { return work(ctx) }) })
		return err
	}
	if err := step("filling", a.fillPast); err != nil {
		return err
	}
	return step("a new day and packing", func(ctx context.Context) error {
		return cmp.Or(a.turnDay(ctx), a.settle(ctx, time.Minute, a.results))
	})
}

// wholeQuestion is about every day of the archive.
type wholeQuestion struct {
	title string
	question
}

func (a archiveRun) wholeCount() wholeQuestion { return wholeQuestion{"period=all", a.countSince(0)} }

func (a archiveRun) wholeTable(kind cohortKind) wholeQuestion {
	return wholeQuestion{"cohort=" + string(kind), a.retentionSince(0, kind)}
}

func (a archiveRun) askEach(ctx context.Context) error {
	for _, q := range []wholeQuestion{a.wholeCount(), a.wholeTable(newCohorts), a.wholeTable(activeCohorts)} {
		c, err := a.askOne(ctx, q.title, a.rig.redisURL, q.question)
		if err != nil {
			return err
		}
		a.results.atMostIn(inBytes, q.title+": Redis grows by", c.redisGrowth, mostRedisGrowth)
		a.results.atMostIn(inBytes, q.title+": sidecar's peak RSS", c.sidecarRSS, mostRSS)
	}
	return nil
}

func (a archiveRun) askAtOnce(ctx context.Context) error {
	var questions []question
	for day := 0; len(questions) < crowdSize; day++ { // each starts on another day, so that no two share an answer
		questions = append(questions, a.retentionSince(day, activeCohorts), a.retentionSince(day, newCohorts), a.countSince(day))
	}
	title := fmt.Sprintf("%d questions at once", crowdSize)
	var refused atomic.Int64
	c, err := a.measureSidecar(ctx, title, a.rig.redisURL, func(s sidecarChild) error {
		return inParallel(crowdSize, func(i int) error {
			err := s.check(ctx, questions[i])
			if errors.Is(err, errBusy) && refused.Add(1) < crowdSize { // to refuse them all is a failure
				return nil
			}
			return err
		})
	})
	if err != nil {
		return err
	}
	a.results.note("Of %s, %d got 429.", title, refused.Load())
	a.results.atMostIn(inBytes, title+": sidecar's peak RSS", c.sidecarRSS, mostCrowdRSS)
	return nil
}

func (a archiveRun) askOverLink(ctx context.Context) error {
	return a.rig.overLink(slowlink.Config{BytesPerSecond: 100 * megabit}, func(redisURL string) error {
		for _, q := range []wholeQuestion{a.wholeCount(), a.wholeTable(newCohorts)} {
			if _, err := a.askOne(ctx, q.title+" over 100 Mbit/s", redisURL, q.question); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a archiveRun) tabulate(ctx context.Context) (cost, error) {
	q := a.wholeTable(activeCohorts)
	return a.askOne(ctx, fmt.Sprintf("%s, %s a day", q.title, withCommas(a.perDay)), a.rig.redisURL, q.question)
}

func (a archiveRun) erase(ctx context.Context) error {
	return a.rig.overLink(slowlink.Config{BytesPerSecond: 50 * megabit}, func(redisURL string) error {
		_, err := a.measureSidecar(ctx, "an erase over 50 Mbit/s", redisURL, func(s sidecarChild) error {
			_, err := s.request(ctx, http.MethodDelete, fmt.Sprint("/v1/users/", regular), http.StatusNoContent)
			return err
		})
		if err != nil {
			return err
		}
		if err := a.checkErased(ctx); err != nil {
			return fmt.Errorf("after the erase: %w", err)
		}
		return nil
	})
}

func (a archiveRun) askOne(ctx context.Context, title, redisURL string, q question) (cost, error) {
	return a.measureSidecar(ctx, title, redisURL, func(s sidecarChild) error { return s.check(ctx, q) })
}

// measureSidecar is measure for requests to a new sidecar.
func (a archiveRun) measureSidecar(ctx context.Context, title, redisURL string, requests func(sidecarChild) error) (cost, error) {
	return a.measure(ctx, title, func(c *cost) error {
		s, err := a.startSidecar(ctx, redisURL)
		if err != nil {
			return err
		}
		c.redisGrowth, err = a.rig.memoryGrowth(ctx, func() error { return timed(&c.time, func() error { return requests(s) }) })
		c.sidecarRSS = s.peakRSS()
		s.kill()
		c.sidecarCPU = s.cpuSeconds()
		return err
	})
}

// measure adds a row with the figures that work fills in and its longest script, and that script's target.
func (a archiveRun) measure(ctx context.Context, title string, work func(*cost) error) (cost, error) {
	a.rig.progress("limits: %s", title)
	c := cost{redisGrowth: unmeasured, sidecarRSS: unmeasured, sidecarCPU: unmeasured}
	longest, err := a.rig.longestScript(ctx, func() error { return work(&c) })
	if err != nil {
		return c, fmt.Errorf("%s: %w", title, err)
	}
	a.figures.add(title, c.time, longest, c.redisGrowth, c.sidecarRSS, c.sidecarCPU)
	if !a.rig.setting.SharedRedis {
		a.results.atMostIn(inSeconds, title+": longest script", longest, mostScriptTime.Seconds())
	}
	return c, nil
}

func timed(seconds *float64, work func() error) error {
	began := time.Now()
	err := work()
	*seconds = time.Since(began).Seconds()
	return err
}
