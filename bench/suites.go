package main

import (
	"context"
	"fmt"
	"time"

	"github.com/alecthomas/kong"
)

// suite is one group of measurements. Its fields are its flags. To add one,
// give it a field in commandLine and in allSuites, and list it in chosen.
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

	Marks     marksSuite     `cmd:"" default:"withargs" help:"Sweep flush intervals under your traffic, beside the peers (the default)."`
	CPU       cpuSuite       `cmd:"" name:"cpu" help:"Redis CPU per mark, against SETBIT + EXPIRE."`
	HTTP      httpSuite      `cmd:"" name:"http" help:"The Gin middleware and the sidecar, under wrk."`
	StatsD    statsDSuite    `cmd:"" name:"statsd" help:"The StatsD listener's rate and losses against HTTP, and a client's CPU against SETBIT."`
	Counts    countsSuite    `cmd:"" help:"Redis memory and the speed of counts, against plain bitmaps and a sorted set."`
	Scale     scaleSuite     `cmd:"" help:"Ten times the users, marks and window; the heap over a simulated day."`
	Names     namesSuite     `cmd:"" help:"UUIDs and 64-bit integers as IDs: repeat marks, round trips and Redis memory."`
	History   historySuite   `cmd:"" help:"A monthly count, retention, engagement and imports, against BITOP and optionally ClickHouse."`
	Limits    limitsSuite    `cmd:"" help:"Memory and script times of queries over 400 days; slow links; what idling costs."`
	Events    eventsSuite    `cmd:"" help:"Thousands of small events: Redis CPU, memory and erasing, against a key per event."`
	Fleet     fleetSuite     `cmd:"" help:"Hundreds of aggregators far from Redis: how long marks wait, and whether flushes fail."`
	Sizing    sizingSuite    `cmd:"" help:"Redis memory beside what the sizing rule predicts."`
	Presence  presenceSuite  `cmd:"" help:"Live views, their changes, and counts of thousands of events, against sorted sets."`
	Operating operatingSuite `cmd:"" help:"Export, backup, restore, erasing, dropping, retention and reclaiming, among thousands of tenants."`
	All       allSuites      `cmd:"" help:"Every suite."`
}

type allSuites struct {
	Marks     marksSuite     `embed:"" prefix:"marks-"`
	CPU       cpuSuite       `embed:"" prefix:"cpu-"`
	HTTP      httpSuite      `embed:"" prefix:"http-"`
	StatsD    statsDSuite    `embed:"" prefix:"statsd-"`
	Counts    countsSuite    `embed:"" prefix:"counts-"`
	Scale     scaleSuite     `embed:"" prefix:"scale-"`
	Names     namesSuite     `embed:"" prefix:"names-"`
	History   historySuite   `embed:"" prefix:"history-"`
	Limits    limitsSuite    `embed:"" prefix:"limits-"`
	Events    eventsSuite    `embed:"" prefix:"events-"`
	Fleet     fleetSuite     `embed:"" prefix:"fleet-"`
	Sizing    sizingSuite    `embed:"" prefix:"sizing-"`
	Presence  presenceSuite  `embed:"" prefix:"presence-"`
	Operating operatingSuite `embed:"" prefix:"operating-"`
}

func (c *commandLine) chosen(command *kong.Node) []suite {
	if one, ok := command.Target.Addr().Interface().(suite); ok {
		return []suite{one}
	}
	return []suite{
		&c.All.Marks, &c.All.CPU, &c.All.HTTP, &c.All.StatsD, &c.All.Counts, &c.All.Scale, &c.All.Names, &c.All.History, &c.All.Limits,
		&c.All.Events, &c.All.Fleet, &c.All.Sizing, &c.All.Presence, &c.All.Operating,
	}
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
