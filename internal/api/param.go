package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/query"
)

// Param is one parameter of a query: its name in the query string, its OpenAPI entry and its flag.
// A query reads it from [Request.Params] with Get, Int or Bool.
type Param struct {
	// Name has underscores where the flag has hyphens.
	Name string
	// Schema has the type and the limits. The server refuses a value that is not a boolean, not an integer of
	// at least Minimum, or not in Enum, as the schema says. Every other limit is for the aggregator to check.
	Schema Schema
	// Default is spelt as in a query string. A boolean has none, and is false unless it is given.
	Default string
	// IfMissing makes the parameter required, and is the message that refuses a request without it.
	IfMissing string
	// Description is for the OpenAPI document.
	Description string

	// Help is for the command line. A flag shows its Placeholder, or else its Default.
	Help, Placeholder string
	// Switch, if set, names a flag without a value, which gives the parameter the only value in its Enum.
	Switch string
	// Argument, if set, names the positional argument that gives the parameter in place of a flag.
	Argument string
	// CheckArgument, if set, lets the command refuse the argument before anything is sent.
	CheckArgument func(string) error

	// component names a parameter that the OpenAPI document states once, for all the routes that take it.
	component string
}

// check refuses a value that is missing, or that the schema forbids.
func (p *Param) check(params Params) (err error) {
	if p.Schema.Type == "" && p.IfMissing == "" {
		return nil // most parameters of the hot routes have nothing to check here
	}
	text := params.Get(p.Name)
	switch {
	case text == "" && p.IfMissing != "":
		err = Errorf(BadRequest, "%s", p.IfMissing)
	case text == "":
	case p.Schema.Type == "boolean":
		_, err = params.ParseBool(p.Name)
	case p.Schema.Type == "integer":
		_, err = ParseInt(p.Name, text, p.Schema.Minimum)
	case p.Name == "step":
		// The aggregator has a message that says more.
	case len(p.Schema.Enum) > 0 && !slices.Contains(p.Schema.Enum, text):
		err = Errorf(BadRequest, "%s is %.64q; use %s", p.Name, text, strings.Join(p.Schema.Enum, " or "))
	}
	return err
}

// Flag returns the name of the parameter's flag or argument.
func (p *Param) Flag() string {
	return cmp.Or(p.Argument, p.Switch, strings.ReplaceAll(p.Name, "_", "-"))
}

// Names returns the names of params, and then the others.
func Names(params []Param, others ...string) []string {
	return append(appendNames(nil, params), others...)
}

func appendNames(names []string, params []Param) []string {
	for i := range params {
		names = append(names, params[i].Name)
	}
	return names
}

// WindowAnd returns the parameters of a window, and then a query's own.
func WindowAnd(own ...Param) []Param {
	return append([]Param{lastParam, fromParam, toParam, periodParam, widenParam}, own...)
}

// EventWindowAnd returns the parameters of a query about one event or pattern in a window, and then its own.
func EventWindowAnd(own ...Param) []Param {
	return append(WindowAnd(eventParam), own...)
}

// componentParams come first among a query's parameters in the OpenAPI document, then its own, and then
// filterParams. Generated clients take that as the order of their arguments.
var componentParams = []Param{
	eventParam, lastParam, fromParam, toParam, widenParam, periodParam, calendarStepParam, maxAgeParam,
}

// The parameters that several queries take.
var (
	eventParam = Param{
		Name:        "event",
		Schema:      schemaNamed("Selector"),
		Description: "The default is active. A pattern stands for the union of its events, with each user once.",
		Help:        "The event to ask about, or a pattern such as 'course:*'. Default: active.",
		component:   "selector",
	}
	lastParam = Param{
		Name:   "last",
		Schema: schemaNamed("Duration"),
		Description: "From this long ago until now. " +
			"With a step of a day, week or month, a few minutes such as 12m are a bad_window.",
		Help:        "From this long ago until now, such as 2h.",
		Placeholder: "DURATION",
		component:   "last",
	}
	fromParam = Param{
		Name:        "from",
		Schema:      schemaNamed("Edge"),
		Help:        "The window's start: RFC 3339 or a date.",
		Placeholder: "TIME",
		component:   "from",
	}
	toParam = Param{
		Name:        "to",
		Schema:      schemaNamed("Edge"),
		Description: "Exclusive. The default is now.",
		Help:        "The window's end, exclusive. Default: now.",
		Placeholder: "TIME",
		component:   "to",
	}
	periodParam = Param{
		Name:      "period",
		Schema:    schemaNamed("Period"),
		Help:      "today, yesterday, 2026-03-08, 2026-W10, 2026-03, 2026 or all.",
		component: "period",
	}
	widenParam = Param{
		Name:   "widen",
		Schema: Schema{Type: "boolean"},
		Description: "Allows a window with both from and to to grow by over a quarter and over two minutes, " +
			"where finer buckets have expired. Without it that is a bad_window. " +
			"Last seen and the queries by step always allow it.",
		Help: "Answer even if the time from --from to --to grows by over a quarter, " +
			"because finer buckets have expired.",
		component: "widen",
	}
	maxAgeParam = Param{
		Name:        "max_age",
		Schema:      schemaNamed("Duration"),
		Description: "Allows a reply this old, which comes from memory while callers go on asking.",
		Help:        "Accept an answer up to this old.",
		Placeholder: "DURATION",
		component:   "maxAge",
	}
	calendarStepParam = Param{
		Name:      "step",
		Schema:    oneOf("day", "week", "month"),
		Default:   "day",
		Help:      "One of day, week and month. Without a window: the last 30, 12 or 12 of them.",
		component: "calendarStep",
	}
	userIDParam = Param{
		Name:          "id",
		Schema:        Schema{Type: "string", MinLength: 1, MaxLength: 256},
		IfMissing:     "there is no user to look for; add one, as in id=42",
		Help:          "The user. " + HyphenHint,
		Argument:      "id",
		CheckArgument: ident.Check,
	}
)

// ConnectedParam is for the queries that can ask who is connected. It comes last among their
// parameters, so that the other arguments of a generated client keep their places.
var ConnectedParam = Param{
	Name:        "connected",
	Schema:      Schema{Type: "boolean"},
	Description: "In place of a window: the users who have a connection or a session now.",
	Help:        "In place of a window: the users who are connected now.",
}

// OnlyParam and ExceptParam are the filters.
var (
	OnlyParam = Param{
		Name:        "only",
		Schema:      filterSchema,
		Description: "Only users who have a mark in each of these events or patterns, at any time that is kept.",
		Help:        "Only users who have ever been marked in each of these events or patterns, such as plan:pro.",
		Placeholder: "EVENT,...",
		component:   "only",
	}
	ExceptParam = Param{
		Name:        "except",
		Schema:      filterSchema,
		Description: "Without the users who have a mark in any of these events or patterns, at any time that is kept.",
		Help:        "Without the users who have ever been marked in any of these, such as 'staff,bot:*'.",
		Placeholder: "EVENT,...",
		component:   "except",
	}
	filterSchema = Schema{Type: "array", MinItems: 1, MaxItems: query.MaxFilterEvents, Items: new(schemaNamed("Selector"))}
)

var filterParams = []Param{OnlyParam, ExceptParam}

// WithFilters returns a query's parameters, and then the filters.
func WithFilters(params []Param) []Param { return append(params, filterParams...) }

// HyphenHint ends the help of an argument that is a user's ID.
const HyphenHint = "Put -- before an ID that starts with a hyphen and is not a number."
