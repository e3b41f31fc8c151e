package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/csvtext"
)

// reconnectPause keeps a server that ends every stream at once from being called in a tight loop.
const reconnectPause = 500 * time.Millisecond

type watchCommand struct {
	Last   string      `placeholder:"DURATION" help:"How long a user stays online after a mark. Default: 5m."`
	Event  string      `help:"The event to follow, or a pattern such as 'course:*'. Default: active."`
	Client client      `embed:""`
	Format formatFlags `embed:""`
}

// watchRun is one run of the command. It outlasts connections, so that it prints each arrival once.
type watchRun struct {
	client client
	params api.Params
	format formatFlags
	term   console

	online   onlineUsers
	parts    []string // of a snapshot that is not whole yet
	begun    bool     // a snapshot has been printed
	troubled bool
}

// printedChange is a line of --json. It has no as_of where it comes from a snapshot.
type printedChange struct {
	Joined []string  `json:"joined"`
	Left   []string  `json:"left"`
	Count  int       `json:"count"`
	AsOf   time.Time `json:"as_of,omitzero"`
}

func (w *watchCommand) Run(ctx context.Context, term console) error {
	params := api.Params{}
	params.Set("last", w.Last)
	params.Set("event", w.Event)
	run := watchRun{client: w.Client, params: params, format: w.Format, term: term, online: onlineUsers{}}
	for {
		lost, err := run.follow(ctx)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if err != nil {
			return err
		}
		run.warnOfTrouble(lost.Error() + "; connecting again")
		time.Sleep(reconnectPause)
	}
}

// connect waits out a busy server. Once it has had a stream, it waits out a restart too.
func (w *watchRun) connect(ctx context.Context) (*eventStream, error) {
	isTemporary := func(err error) bool {
		code := refusalCode(err)
		isRestart := code == "" || code == api.RedisUnavailable || code == api.ShuttingDown
		return code == api.Busy || (w.begun && isRestart)
	}
	return retryWhile(ctx, isTemporary, func() (*eventStream, error) {
		return w.client.openStream(ctx, "/v1/active/changes", w.params)
	})
}

// follow prints one connection's events. It returns why that was lost, or an error that ends the command.
func (w *watchRun) follow(ctx context.Context) (lost, err error) {
	stream, err := w.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer stream.close()
	w.parts = nil
	for {
		name, data, lost := stream.next()
		switch {
		case lost != nil:
			return lost, nil
		case name == api.SnapshotEvent:
			err = decodeEvent(data, w.takeSnapshot)
		case name == api.ChangeEvent:
			err = decodeEvent(data, w.takeChange)
		case name == api.TroubleEvent:
			err = decodeEvent(data, w.takeTrouble)
		}
		if err != nil {
			return nil, err
		}
	}
}

func decodeEvent[T any](data string, use func(T) error) error {
	var event T
	if err := json.Unmarshal([]byte(data), &event); err != nil {
		return fmt.Errorf("the stream has an event that is not rollcall's (%w); check --server", err)
	}
	return use(event)
}

// takeSnapshot prints how the snapshot, once it is whole, differs from what has been printed.
func (w *watchRun) takeSnapshot(part api.Snapshot) error {
	w.term.warn(part.Warnings)
	w.parts = append(w.parts, part.IDs...)
	if part.More {
		return nil
	}
	if w.format.CSV && !w.begun {
		if err := w.term.printCSV([]string{"change", "id"}); err != nil {
			return err
		}
	}
	change := printedChange{Count: len(w.parts)}
	change.Joined, change.Left = w.online.changeTo(w.parts)
	w.parts = nil
	w.begun = true
	return w.apply(change)
}

func (w *watchRun) takeChange(change api.Change) error {
	w.term.warn(change.Warnings)
	return w.apply(printedChange{change.Joined, change.Left, change.Count, change.AsOf})
}

func (w *watchRun) takeTrouble(trouble api.Failure) error {
	if trouble.Error != nil {
		w.warnOfTrouble(withCode(trouble.Error).Error())
	}
	return nil
}

func (w *watchRun) warnOfTrouble(message string) {
	w.troubled = true
	w.term.report("warning: " + message)
}

func (w *watchRun) apply(change printedChange) error {
	if w.troubled {
		w.troubled = false
		w.term.report("note: up to date again")
	}
	w.online.apply(change.Joined, change.Left)
	var rows [][]string
	var lines []string
	add := func(verb string, ids []string) {
		for _, id := range ids {
			rows = append(rows, []string{verb, csvtext.Escape(id)})
			lines = append(lines, verb+" "+id)
		}
	}
	add("joined", change.Joined)
	add("left", change.Left)
	return w.format.print(w.term, change, rows, lines...)
}

// onlineUsers is the set that a stream of changes describes.
type onlineUsers map[string]struct{}

func (o onlineUsers) apply(joined, left []string) {
	for _, id := range joined {
		o[id] = struct{}{}
	}
	for _, id := range left {
		delete(o, id)
	}
}

// changeTo returns who must join and leave for the set to be ids.
func (o onlineUsers) changeTo(ids []string) (joined, left []string) {
	missing := maps.Clone(o)
	for _, id := range ids {
		if _, known := o[id]; !known {
			joined = append(joined, id)
		}
		delete(missing, id)
	}
	return joined, slices.Sorted(maps.Keys(missing))
}
