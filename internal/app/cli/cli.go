// Package cli is the rollcall command line: serve, and the clients of a running server.
package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"

	"github.com/alecthomas/kong"

	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Serve     serveCommand     `cmd:"" help:"Run the sidecar."`
	Mark      markCommand      `cmd:"" help:"Mark users as active."`
	Count     countCommand     `cmd:"" help:"Print how many users were active, by default in the last 5 minutes."`
	Counts    countsCommand    `cmd:"" help:"Print how many users each of many events had, by default in the last 5 minutes."`
	Watch     watchCommand     `cmd:"" help:"Print who is online, and then who joins and who leaves."`
	List      listCommand      `cmd:"" help:"Print the users who were active, by default in the last 5 minutes."`
	Seen      seenCommand      `cmd:"" help:"Print when users were last active, by default in all that is kept."`
	Series    seriesCommand    `cmd:"" help:"Print a count for each minute, hour, day, week or month."`
	Retention retentionCommand `cmd:"" help:"Print how many of each day's, week's or month's users came back."`
	Activity  activityCommand  `cmd:"" help:"Print the days on which a user was active, and their streaks."`
	Frequency frequencyCommand `cmd:"" help:"Print how many users were active on one day, on two, and so on."`
	Lifecycle lifecycleCommand `cmd:"" help:"Print the new, returning, resurrected and dormant users of each day, week or month."`
	Segment   segmentCommand   `cmd:"" help:"Print the users who were active in some windows and events, and not in others."`
	Events    eventsCommand    `cmd:"" help:"Print the events that have marks."`
	Forget    forgetCommand    `cmd:"" help:"Erase users from all history, in every event or in one."`
	DropEvent dropEventCommand `cmd:"" help:"Remove an event and all its history."`
	Settings  settingsCommand  `cmd:"" help:"Print the zone and retention, or change the retention in place."`
	Reclaim   reclaimCommand   `cmd:"" help:"Remove the names of users who are in nothing that is kept, to make room under --max-names."`
	Import    importCommand    `cmd:"" help:"Load past activity from CSV or JSON."`
	Export    exportCommand    `cmd:"" help:"Print activity as id,time,event rows, by default all that is kept."`
	Backup    backupCommand    `cmd:"" help:"Write the whole namespace to a file."`
	Restore   restoreCommand   `cmd:"" help:"Merge a backup into the namespace."`
	Health    healthCommand    `cmd:"" help:"Exit 0 if the server is serving."`
	Version   versionCommand   `cmd:"" help:"Print the version."`
}

// console is where a command prints: answers to out, everything else to err.
type console struct {
	out, err io.Writer
	reported map[string]bool
}

// Run executes one command line and returns its exit code. Only --help exits by itself.
func Run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	term := console{out: stdout, err: stderr, reported: map[string]bool{}}
	command, err := parse(newParser(ctx, term), args, term)
	if err != nil {
		term.report(err.Error() + " (see rollcall --help)")
		return exitUsage
	}
	if err := command.Run(); err != nil {
		term.report(err.Error())
		return exitFailure
	}
	return 0
}

func newParser(ctx context.Context, term console) *kong.Kong {
	return kong.Must(&commands{},
		kong.Name("rollcall"),
		kong.Description("Know exactly who is active."),
		kong.DefaultEnvars("ROLLCALL"),
		kong.Vars{
			"listen":         defaultListen,
			"data":           defaultData,
			"save_interval":  calendar.FormatDuration(sidecar.DefaultSaveInterval),
			"example_term":   exampleTerm,
			"term_fields":    termFields,
			"calendar_steps": "One of day, week and month. Without a window: the last 30, 12 or 12 of them.",
			"encoding_help":  "The encoding of a file without a byte-order mark, such as windows-1252. Default: UTF-8.",
			"multiline_help": "Whether quotes may enclose lines that look like rows. By default such lines stop the command.",
			"hyphen_hint":    "Put -- before an ID that starts with a hyphen and is not a number.",
		},
		kong.Writers(term.out, term.err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(term),
	)
}

// These catch a URL typed in the wrong place, which errors echo. A Sentinel
// URL has a password in its query too.
var (
	urlCredentials = regexp.MustCompile(`://\S*@`)
	urlPassword    = regexp.MustCompile(`(?i)([?&]\w*password=)\S+`)
)

// report prints message as one line that is safe for a terminal and a log.
func (c console) report(message string) {
	message = urlPassword.ReplaceAllString(message, "${1}***")
	message = urlCredentials.ReplaceAllString(message, "://***@")
	message = strings.Join(strings.FieldsFunc(message, unicode.IsControl), "; ")
	_, _ = fmt.Fprintln(c.err, "rollcall:", message)
}
