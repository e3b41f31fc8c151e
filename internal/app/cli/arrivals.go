package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	// pollWait is well within the minute after which proxies give up on a server.
	pollWait = 30 * time.Second
	// blockedAfter is how long a line may take before the output counts as blocked.
	blockedAfter = 500 * time.Millisecond
	// staleAfter is how long a batch may take. The rest of it is left to come again, since
	// the group's lease is unknown here, and another consumer may soon have those arrivals.
	staleAfter = 5 * time.Second
	// ackPatience is for an acknowledgement that a signal must not cut short.
	ackPatience = 5 * time.Second
)

type arrivalsCommand struct {
	Group   string       `arg:"" help:"The group, which the first call creates."`
	Event   string       `help:"The event of a new group. Default: active."`
	Gap     duration     `placeholder:"DURATION" help:"How long a user must have been away, for a new group. Default: 30m."`
	Lease   duration     `placeholder:"DURATION" help:"After how long an arrival that was not acknowledged comes again, for a new group. Default: 60s."`
	Wait    string       `placeholder:"DURATION" help:"Exit once nobody has arrived for this long; 0s prints what is waiting. Default: run until interrupted."`
	Limit   int          `default:"100" help:"How many arrivals to take at a time."`
	Delete  bool         `help:"Delete the group and the arrivals that wait in it."`
	Confirm confirmation `embed:""`
	Client  client       `embed:""`
	Format  formatFlags  `embed:""`

	patience time.Duration // Wait, once it is parsed
}

func (a *arrivalsCommand) Validate() error {
	if a.Group == "." || a.Group == ".." { // which would be another path
		return fmt.Errorf("%q cannot name a group in a URL; use a name such as curves", a.Group)
	}
	if a.Delete && (a.Event != "" || a.Gap != 0 || a.Lease != 0 || a.Wait != "") {
		return errors.New("--delete takes no --event, --gap, --lease or --wait; it deletes the whole group")
	}
	if a.Limit < 1 {
		return fmt.Errorf("--limit is %d; use a whole number of at least 1", a.Limit)
	}
	if a.Wait == "" {
		return nil
	}
	var err error
	a.patience, err = calendar.ParseDuration(a.Wait)
	if err != nil || a.patience < 0 {
		return fmt.Errorf("--wait is %.64q; use a duration such as 0s or 10m", a.Wait)
	}
	return nil
}

func (a *arrivalsCommand) path() string { return api.ArrivalsPath + url.PathEscape(a.Group) }

func (a *arrivalsCommand) Run(ctx context.Context, term console) error {
	if a.Delete {
		return a.delete(ctx, term)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A closed pipe then fails the write, where it would otherwise end the process before the acknowledgement.
	closedPipe := make(chan os.Signal, 1)
	signal.Notify(closedPipe, syscall.SIGPIPE)
	defer signal.Stop(closedPipe)

	run := arrivalsRun{command: a, term: term}
	err := run.follow(ctx)
	if ctx.Err() != nil || errors.Is(err, syscall.EPIPE) {
		err = nil
	}
	if ackErr := run.acknowledge(ctx); ackErr != nil {
		return errors.Join(err, fmt.Errorf("%s may be printed again, for lack of an acknowledgement: %w",
			api.CountOf(len(run.printed), "arrival"), ackErr))
	}
	return err
}

func (a *arrivalsCommand) delete(ctx context.Context, term console) error {
	if err := a.Confirm.ask(term, fmt.Sprintf("Delete the group %q and the arrivals that wait in it?", a.Group)); err != nil {
		return err
	}
	deletion := operation{doing: "deleting", method: http.MethodDelete, path: a.path(), onNoContent: func(http.Header) {}}
	if err := a.Client.operate(ctx, term, deletion, &struct{}{}); err != nil {
		return err
	}
	rows := [][]string{{"deleted"}, {csvtext.Escape(a.Group)}}
	return a.Format.print(term, map[string]string{"deleted": a.Group}, rows, "deleted "+a.Group)
}

// arrivalsRun is one run of the command.
type arrivalsRun struct {
	command *arrivalsCommand
	term    console

	begun   bool     // the server has answered once
	printed []string // the tokens of arrivals that are written out, and not yet acknowledged
}

// printedArrival is a line of --json.
type printedArrival struct {
	ID string    `json:"id"`
	At time.Time `json:"at"`
}

func (r *arrivalsRun) follow(ctx context.Context) error {
	lastArrival := time.Now()
	for ctx.Err() == nil {
		wait := pollWait
		if r.command.Wait != "" {
			wait = min(wait, max(0, r.command.patience-time.Since(lastArrival)))
		}
		if !r.begun {
			wait = 0 // so that a restart of the server is waited out from now on
		}
		arrivals, err := r.take(ctx, wait)
		if err != nil {
			return err
		}
		if r.command.Format.CSV && !r.begun {
			if err := r.term.printCSV([]string{"id", "at"}); err != nil {
				return err
			}
		}
		r.begun = true
		if err := r.printAll(ctx, arrivals); err != nil {
			return err
		}
		switch {
		case len(arrivals) > 0:
			lastArrival = time.Now()
		case r.command.Wait != "" && time.Since(lastArrival) >= r.command.patience:
			return nil
		}
	}
	return nil
}

// take acknowledges what has been printed, and returns the next batch.
func (r *arrivalsRun) take(ctx context.Context, wait time.Duration) ([]aggregator.Arrival, error) {
	params := api.Params{"wait": {wait.String()}, "limit": {strconv.Itoa(r.command.Limit)}}
	params.Set("event", r.command.Event)
	for name, value := range map[string]duration{"gap": r.command.Gap, "lease": r.command.Lease} {
		if value != 0 {
			params.Set(name, time.Duration(value).String())
		}
	}
	warned := false
	isTemporary := func(err error) bool {
		if ctx.Err() != nil || !r.begun || !isRestart(err) {
			return false
		}
		if !warned {
			r.term.report("warning: " + err.Error() + "; trying again")
			warned = true
		}
		return true
	}
	return retryWhile(ctx, isTemporary, func() ([]aggregator.Arrival, error) { return r.post(ctx, params) })
}

// isRestart reports whether an error is what a client sees while the server or its Redis restarts.
func isRestart(err error) bool {
	code := refusalCode(err)
	return code == "" || code == api.RedisUnavailable || code == api.ShuttingDown
}

func (r *arrivalsRun) post(ctx context.Context, params api.Params) ([]aggregator.Arrival, error) {
	var reply api.Arrivals
	if err := r.command.Client.post(ctx, r.command.path(), params, api.Acknowledgements{Ack: r.printed}, &reply); err != nil {
		return nil, err
	}
	if reply.Arrivals == nil {
		return nil, errors.New("the reply is not a rollcall server's; check --server")
	}
	r.printed = nil
	return reply.Arrivals, nil
}

// acknowledge takes no more arrivals, and works even after ctx has ended.
func (r *arrivalsRun) acknowledge(ctx context.Context) error {
	if len(r.printed) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ackPatience)
	defer cancel()
	_, err := r.post(ctx, api.Params{"limit": {"0"}})
	return err
}

// printAll finishes the batch even after a signal, unless the output is blocked.
func (r *arrivalsRun) printAll(ctx context.Context, arrivals []aggregator.Arrival) error {
	staleAt := time.Now().Add(min(staleAfter, cmp.Or(time.Duration(r.command.Lease)/2, staleAfter)))
	for _, arrival := range arrivals {
		if time.Now().After(staleAt) {
			break
		}
		if err := r.print(ctx, arrival); err != nil {
			return err
		}
		r.printed = append(r.printed, arrival.Token)
	}
	return nil
}

// print writes one line by itself, so that a failure leaves no doubt about which lines are out.
func (r *arrivalsRun) print(ctx context.Context, arrival aggregator.Arrival) error {
	at := api.FormatTime(arrival.At)
	rows := [][]string{{csvtext.Escape(arrival.ID), at}}
	written := make(chan error, 1)
	go func() { // a write to a full pipe cannot be interrupted
		written <- r.command.Format.print(r.term, printedArrival{arrival.ID, arrival.At}, rows, at+" "+arrival.ID)
	}()
	select {
	case err := <-written:
		return err
	case <-time.After(blockedAfter):
	}
	// The reader may take longer than the lease of the lines that it has. If this fails, the next request repeats it.
	_ = r.acknowledge(ctx)
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
