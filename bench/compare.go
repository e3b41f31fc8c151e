package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
)

// comparison is one row of the table in table.go.
type comparison struct {
	workload       *workload
	question       string
	unit           unit
	higherIsBetter bool
	rounds         int
	// prepare runs before each round, and may be nil. A comparison that has one
	// also gets a first round that does not count, in which warmUp is true.
	prepare  func(ctx context.Context, warmUp bool) error
	rollcall measurement
	peers    []contender // none where only rollcall's own figure matters
	// remark, if it is set, returns words to put after rollcall's figure.
	remark func() string
}

// title is what --rows matches.
func (c comparison) title() string { return c.workload.name + ": " + c.question }

// workload is the data or the traffic that some comparisons share.
type workload struct {
	name, description string
	// open and close run around the workload's comparisons. Both are nil if it keeps nothing in Redis between them.
	open, close func(context.Context) error
}

// measurement does the work once, checks the result, and returns a figure.
type measurement func(context.Context) (float64, error)

// contender is a named way to do the work. Of those that share a name, the best one counts.
type contender struct {
	name    string
	measure measurement
}

// comparer is the command that measures the table.
type comparer struct {
	Rows   *regexp.Regexp `placeholder:"REGEXP" help:"Measure only the rows whose 'workload: question' matches, such as 'UUIDs: last seen'."`
	Write  string         `type:"existingfile" placeholder:"FILE" help:"Put the figures between the markers in this file, such as docs/performance.md."`
	Scale  float64        `default:"1" help:"Shrink the sizes and durations by this factor, to try the table out."`
	Rounds int            `default:"100" help:"The most rounds for a row. Each workload has a number of its own."`
}

func (c *comparer) check() error {
	switch {
	case !(c.Scale > 0 && c.Scale <= 1):
		return fmt.Errorf("--scale is %v: use a number above 0, up to 1", c.Scale)
	case c.Write != "" && c.Rows != nil:
		return errors.New("--write replaces all the figures, so it cannot go with --rows: leave one of them out")
	case c.Write != "":
		if _, _, err := aroundFigures(c.Write); err != nil {
			return err
		}
	}
	return positive("--rounds", c.Rounds)
}

func (c *comparer) run(ctx context.Context, bed *testbed, stdout io.Writer) error {
	chosen := slices.DeleteFunc(comparisons(bed, scale(c.Scale)), func(row comparison) bool {
		return c.Rows != nil && !c.Rows.MatchString(row.title())
	})
	if len(chosen) == 0 {
		return fmt.Errorf("--rows %q matches no row: docs/performance.md has the workloads and their questions", c.Rows)
	}
	figures := methodText(bed.machine)
	for len(chosen) > 0 {
		shared := 1
		for shared < len(chosen) && chosen[shared].workload == chosen[0].workload {
			shared++
		}
		results, err := c.measureWorkload(ctx, bed, chosen[:shared])
		if err != nil {
			return err
		}
		figures += workloadText(results)
		chosen = chosen[shared:]
	}

	fmt.Fprint(stdout, figures)
	if err := bed.save("compare.md", []byte(figures)); err != nil || c.Write == "" {
		return err
	}
	return replaceFigures(c.Write, figures)
}

// measureWorkload takes rows that share a workload.
func (c *comparer) measureWorkload(ctx context.Context, bed *testbed, rows []comparison) (results []comparisonResult, err error) {
	if w := rows[0].workload; w.open != nil {
		bed.progress("%s: filling Redis", w.name)
		defer func() { err = errors.Join(err, w.close(context.WithoutCancel(ctx))) }()
		if err := w.open(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
	}
	for _, row := range rows {
		bed.progress("%s", row.title())
		row.rounds = min(row.rounds, c.Rounds)
		result, err := measureRow(ctx, row)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", row.title(), err)
		}
		results = append(results, result)
	}
	return results, nil
}

// comparisonResult is the medians of a row's rounds.
type comparisonResult struct {
	row      comparison
	rollcall float64
	peers    []peerResult
}

type peerResult struct {
	name   string
	figure float64
	lead   float64 // how many times as good rollcall is; below 1 the peer wins
}

// measureRow is the one method of timing. In each round every contender has one
// turn. What ran just before decides how warm the processor's caches are, so the order is shuffled.
func measureRow(ctx context.Context, row comparison) (comparisonResult, error) {
	contenders := append([]contender{{"rollcall", row.rollcall}}, row.peers...)
	samples := make([][]float64, len(contenders))
	order := rand.New(rand.NewPCG(1, 1))
	for round := range row.rounds + 1 {
		warmUp := round == 0
		if row.prepare != nil {
			if err := row.prepare(ctx, warmUp); err != nil {
				return comparisonResult{}, err
			}
		} else if warmUp {
			continue
		}
		for _, i := range order.Perm(len(contenders)) {
			sample, err := contenders[i].measure(ctx)
			if err != nil {
				return comparisonResult{}, fmt.Errorf("%s: %w", contenders[i].name, err)
			}
			if !warmUp {
				samples[i] = append(samples[i], sample)
			}
		}
	}
	return summarize(row, samples[0], samples[1:]), nil
}

// summarize takes rollcall's figure in each round, and those of each peer.
func summarize(row comparison, ours []float64, peers [][]float64) comparisonResult {
	result := comparisonResult{row: row, rollcall: median(ours)}
	for i, theirs := range peers {
		// The ratio is taken within each round, which cancels a slow spell of the machine.
		leads := make([]float64, len(ours))
		for round := range leads {
			leads[round] = theirs[round] / ours[round]
			if row.higherIsBetter {
				leads[round] = 1 / leads[round]
			}
		}
		peer := peerResult{row.peers[i].name, median(theirs), median(leads)}
		earlier := slices.IndexFunc(result.peers, func(other peerResult) bool { return other.name == peer.name })
		if earlier < 0 {
			result.peers = append(result.peers, peer)
		} else if peer.lead < result.peers[earlier].lead {
			result.peers[earlier] = peer
		}
	}
	return result
}
