// Command bench measures rollcall beside the usual alternatives, in one run on
// a real Redis, and checks every answer against an exact set.
//
//	go run ./bench --rate 50000 --flush 100ms,1s,5s
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	if isChild() {
		serveParent()
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// urlCredentials catches a URL typed in the wrong place, which errors echo.
var urlCredentials = regexp.MustCompile(`://\S*@`)

// run executes one command line and returns its exit code. Only --help exits by itself.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	fail := func(code int, err error) int {
		fmt.Fprintln(stderr, "bench:", urlCredentials.ReplaceAllString(err.Error(), "://***@"))
		return code
	}
	var line commandLine
	parsed, err := kong.Must(&line,
		kong.Name("bench"),
		kong.Description("Measure rollcall beside the alternatives. A wrong answer fails the run; a missed target does not."),
		kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	).Parse(args)
	if err != nil {
		return fail(exitUsage, fmt.Errorf("%w (see go run ./bench --help)", err))
	}
	suites := line.chosen(parsed.Selected())
	for _, s := range suites {
		if err := s.check(); err != nil {
			return fail(exitUsage, fmt.Errorf("%s: %w", s.name(), err))
		}
	}
	if err := runSuites(ctx, line, suites, stdout, stderr); err != nil {
		return fail(exitFailure, err)
	}
	return 0
}

func runSuites(ctx context.Context, line commandLine, suites []suite, stdout, stderr io.Writer) (err error) {
	if err := os.MkdirAll(line.Out, 0o755); err != nil {
		return fmt.Errorf("--out %q: %w; name a folder that you can write to", line.Out, err)
	}
	r, err := openRig(ctx, line.Redis, line.Out, stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close(ctx)) }()

	for _, s := range suites {
		results := newReport(s, r.setting)
		if err := s.run(ctx, r, results); err != nil {
			return fmt.Errorf("%s: %w", s.name(), err)
		}
		results.print(stdout)
		if err := r.saveJSON(s.name()+".json", results); err != nil {
			return err
		}
	}
	return nil
}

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
