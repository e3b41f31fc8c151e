// Package cli is the rollcall command line: serve, and the clients of a running server.
package cli

import (
	"context"
	"io"
	"runtime"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// command is an entry of rollcall --help.
type command struct {
	name string
	// grammar points to a struct that has the command's flags and its Run method, as kong takes it.
	grammar any
	help    string
}

// commands returns all of them, in the order of rollcall --help.
func commands() []command {
	first := []command{
		{"serve", &serveCommand{}, "Run the sidecar."},
		{"mark", &markCommand{}, "Mark users as active."},
		{"session", &sessionCommand{}, "Start, renew or end a session, which keeps users connected."},
	}
	last := []command{
		{"arrivals", &arrivalsCommand{}, "Print the users who come back after a gap, once among all consumers of a group."},
		{"forget", &forgetCommand{}, "Erase users from all history, in every event or in one."},
		{"drop-event", &dropEventCommand{}, "Remove an event and all its history."},
		{"settings", &settingsCommand{}, "Print the zone and retention, or change the retention in place."},
		{"reclaim", &reclaimCommand{}, "Remove the names of users who are in nothing that is kept, " +
			"to make room under --max-names."},
		{"import", &importCommand{}, "Load past activity from CSV or JSON."},
		{"export", newExportCommand(), "Print activity as id,time,event rows, by default all that is kept."},
		{"backup", &backupCommand{}, "Write the whole namespace to a file."},
		{"restore", &restoreCommand{}, "Merge a backup into the namespace."},
		{"status", &statusCommand{}, "Print the server's settings, usage, warnings and arrival groups."},
		{"health", &healthCommand{}, "Exit 0 if the server is serving."},
		{"version", &versionCommand{}, "Print the version."},
	}
	return slices.Concat(first, queryCommands(), last)
}

// Run executes one command line and returns its exit code. Only --help exits by itself.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	term := console{out: stdout, err: stderr, reported: map[string]bool{}}
	parsed, err := parse(newParser(ctx, term), args)
	if err != nil {
		term.report(err.Error() + " (see rollcall --help)")
		return exitUsage
	}
	if err := parsed.Run(); err != nil {
		term.report(err.Error())
		return exitFailure
	}
	return 0
}

func newParser(ctx context.Context, term console) *kong.Kong {
	options := []kong.Option{
		kong.Name("rollcall"),
		kong.Description("Know exactly who is active."),
		kong.PostBuild(readVariables),
		kong.Vars{
			"listen":        defaultListen,
			"data":          defaultData,
			"save_interval": calendar.FormatDuration(sidecar.DefaultSaveInterval),
			"example_term":  exampleTerm,
			"term_fields":   termFields,
			"encoding_help": "The encoding of a file without a byte-order mark, such as windows-1252. Default: UTF-8.",
			"multiline_help": "Whether quotes may enclose lines that look like rows. " +
				"By default such lines stop the command.",
			"hyphen_hint": api.HyphenHint,
		},
		kong.Writers(term.out, term.err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(term),
	}
	for _, c := range commands() {
		options = append(options, kong.DynamicCommand(c.name, c.help, "", c.grammar))
	}
	return kong.Must(&usageChecks{}, options...)
}

type versionCommand struct{}

func (versionCommand) Run(term console) error {
	return term.printLines("rollcall " + api.Version() + " " + runtime.Version())
}
