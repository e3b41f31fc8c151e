// Command bench measures rollcall beside the usual alternatives, which it calls
// peers, on a real Redis. It checks every answer, and fails on a wrong one.
//
//	go run ./bench --rate 50000 --flush 100ms,1s,5s   # the tuner; see tuner.go
//	go run ./bench compare                            # the figures of the manual; see table.go
//
// Both run on a testbed. Marks come from child processes, as a load (load.go) or through
// a web server (web.go). Questions (question.go) are asked (asking.go) of a history (history.go).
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

type commandLine struct {
	Redis string `placeholder:"URL" help:"Use this server, under a key prefix that is removed afterwards. The load will slow its other clients. Default: start a redis-server."`
	Out   string `default:"bench-results" help:"Folder for the results."`

	Marks   tuner    `cmd:"" default:"withargs" help:"Sweep flush intervals under your traffic, beside the peers (the default)."`
	Compare comparer `cmd:"" help:"Measure the table of docs/performance.md, in about half an hour."`
}

// command is one of the commands of commandLine. Its fields are its flags.
type command interface {
	// check refuses bad flags before anything is started.
	check() error
	run(ctx context.Context, bed *testbed, stdout io.Writer) error
}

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

// urlCredentials matches the password of a URL that was typed in the wrong place, and that an error repeats.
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
		kong.Description("Measure rollcall beside the alternatives. A wrong answer fails the run."),
		kong.Writers(stdout, stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
	).Parse(args)
	if err != nil {
		return fail(exitUsage, fmt.Errorf("%w (see go run ./bench --help)", err))
	}
	chosen := parsed.Selected().Target.Addr().Interface().(command)
	if err := chosen.check(); err != nil {
		return fail(exitUsage, err)
	}

	bed, err := openTestbed(ctx, line.Redis, line.Out, stderr)
	if err != nil {
		return fail(exitFailure, err)
	}
	err = chosen.run(ctx, bed, stdout)
	if err := errors.Join(err, bed.close(ctx)); err != nil {
		return fail(exitFailure, err)
	}
	return 0
}

func positive[N int | time.Duration](flag string, value N) error {
	if value <= 0 {
		return fmt.Errorf("%s is %v: use a value above zero", flag, value)
	}
	return nil
}
