package main

import (
	"context"
	"fmt"
	"time"

	"github.com/alecthomas/kong"
)

// suite is one group of measurements. Its fields are its flags.
type suite interface {
	name() string
	// check refuses bad flags before anything is started.
	check() error
	// run fails on a wrong answer, never on a missed target.
	run(ctx context.Context, r *rig, results *report) error
}

type commandLine struct {
	Redis string `placeholder:"URL" help:"Use this server, under a key prefix that is removed afterwards. The load will slow its other clients. Default: start a redis-server."`
	Out   string `default:"bench-results" help:"Folder for the JSON and the chart."`

	Marks marksSuite `cmd:"" default:"withargs" help:"Sweep flush intervals under your traffic, beside the peers (the default)."`
}

func (c *commandLine) chosen(command *kong.Node) []suite {
	return []suite{command.Target.Addr().Interface().(suite)}
}

func positive[N int | time.Duration](flag string, value N) error {
	if value <= 0 {
		return fmt.Errorf("%s is %v: use a value above zero", flag, value)
	}
	return nil
}

// maxSpread leaves room for probes among the IDs that are their own bit position.
const maxSpread = 250_000_000

// fitsSpread checks that so many distinct IDs can be drawn from the spread.
func fitsSpread(flag string, users, spread int) error {
	if spread < 1 || spread > maxSpread {
		return fmt.Errorf("--spread is %d: use 1 to %d", spread, maxSpread)
	}
	if users > spread {
		return fmt.Errorf("%s needs %d distinct IDs, but --spread is %d: lower the one or raise the other", flag, users, spread)
	}
	return positive(flag, users)
}
