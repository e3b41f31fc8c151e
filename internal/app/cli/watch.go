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
	Last      string      `xor:"window" placeholder:"DURATION" help:"How long a user stays online after a mark. Default: 5m."`
	Connected bool        `xor:"window" help:"In place of --last: the users who are connected now."`
	Event     string      `help:"The event to follow, or a pattern such as 'course:*'. Default: active."`
	By        *string     `enum:"event" placeholder:"event" help:"Keep the events of a pattern apart, and print each user's."`
	IDs       []string    `name:"id" sep:"none" placeholder:"ID" help:"Follow only this user. Repeat it for up to 1,000."`
	Filters   paramFlags  `embed:""`
	Client    client      `embed:""`
	Format    formatFlags `embed:""`
}

// watchRun is one run of the command. It outlasts connections, so that it prints each arrival once.
type watchRun struct {
	client  client
	params  api.Params
	format  formatFlags
	term    console
	byEvent bool

	// The keys of these two maps are events, or "" in a stream that is not by event.
	online map[string]onlineUsers
	parts  map[string][]string // of a snapshot that is not whole yet

	begun    bool // a snapshot has been printed
	troubled bool
}

// printedChange is a line of --json. It has no as_of where it comes from a snapshot.
type printedChange struct {
	Joined []string  `json:"joined"`
	Left   []string  `json:"left"`
	Event  string    `json:"event,omitempty"`
	Count  int       `json:"count"`
	AsOf   time.Time `json:"as_of,omitzero"`
}

func (w *watchCommand) Run(ctx context.Context, term console) error {
	params := w.Filters.given()
	params.Set("last", w.Last)
	params.Set("event", w.Event)
	if w.Connected {
		params.Set(api.ConnectedParam.Name, "true")
	}
	if w.By != nil {
		params.Set("by", *w.By)
	}
	params["id"] = w.IDs
	run := watchRun{
		client: w.Client, params: params, format: w.Format, term: term,
		byEvent: w.By != nil, online: map[string]onlineUsers{},
	}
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
		return isBusy(err) || (w.begun && isRestart(err))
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
	w.parts = map[string][]string{}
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
	w.parts[part.Event] = append(w.parts[part.Event], part.IDs...)
	if part.More || (w.byEvent && !part.Complete) {
		return nil
	}
	if w.format.CSV && !w.begun {
		if err := w.term.printCSV(w.row("change", "id", "event")); err != nil {
			return err
		}
	}
	w.begun = true
	w.endTrouble()

	snapshot := w.parts
	w.parts = map[string][]string{}
	// The users of an event that is not in the snapshot have all left.
	events := slices.AppendSeq(slices.Collect(maps.Keys(snapshot)), maps.Keys(w.online))
	slices.Sort(events)
	for _, event := range slices.Compact(events) {
		change := printedChange{Event: event, Count: len(snapshot[event])}
		change.Joined, change.Left = w.online[event].changeTo(snapshot[event])
		if err := w.apply(change); err != nil {
			return err
		}
	}
	return nil
}

func (w *watchRun) takeChange(change api.Change) error {
	w.term.warn(change.Warnings)
	w.endTrouble()
	return w.apply(printedChange{change.Joined, change.Left, change.Event, change.Count, change.AsOf})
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

func (w *watchRun) endTrouble() {
	if w.troubled {
		w.troubled = false
		w.term.report("note: up to date again")
	}
}

// row leaves out the event, unless the stream is by event.
func (w *watchRun) row(change, id, event string) []string {
	if w.byEvent {
		return []string{change, id, event}
	}
	return []string{change, id}
}

func (w *watchRun) apply(change printedChange) error {
	if w.byEvent && len(change.Joined)+len(change.Left) == 0 {
		return nil
	}
	users := w.online[change.Event]
	if users == nil {
		users = onlineUsers{}
		w.online[change.Event] = users
	}
	users.apply(change.Joined, change.Left)
	if len(users) == 0 {
		delete(w.online, change.Event)
	}

	// IDs and events may both have spaces, but no tab.
	lineEnd := ""
	if w.byEvent {
		lineEnd = "\t" + change.Event
	}
	var rows [][]string
	var lines []string
	add := func(verb string, ids []string) {
		for _, id := range ids {
			rows = append(rows, w.row(verb, csvtext.Escape(id), csvtext.Escape(change.Event)))
			lines = append(lines, verb+" "+id+lineEnd)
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
