// Package api describes the HTTP API once, for the server, the sidecar's token check, the
// OpenAPI document and the command line. [Routes], in routes.go, is the table of all routes.
package api

import (
	"context"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
)

// Route is one row of [Routes].
type Route struct {
	// ID is the route's operationId in the OpenAPI document.
	ID string
	// Method and Path are spelt as Gin takes them.
	Method, Path string
	Scope        TokenScope
	// Command is the query's entry on the command line, if it has one.
	Command Command

	// Query is a [Returning], or nil for a special route. That has a handler of its own
	// in httpapi and a hand-written entry in openapi.yaml, and leaves the other fields unset.
	Query Query
	// Params are the parameters of the query string, and the command's flags.
	Params []Param
	// TakesUsers says that the request has a body such as {"ids":[7,"ann"]}.
	TakesUsers bool
	// A server runs only so many queries at a time, and the others wait for one of those slots (httpapi/gate.go).
	// IsLight picks the requests that cost too little to need one. Without it all do, and so does any with a filter.
	IsLight func(Request) bool
	// SharesSlot is for a count, which the aggregator answers once for all who ask the same together.
	SharesSlot bool
	Doc        Doc
}

// TokenScope says who may call a route on a sidecar that has tokens. The full token may call every route.
type TokenScope int

// The scopes.
const (
	FullScope     TokenScope = iota // needs the full token
	OperatorScope                   // likewise, and is mounted only by httpapi.RegisterOperations
	ReadScope                       // also takes the read token
	MarkScope                       // also takes the mark token
	OpenScope                       // needs no token
)

// ScopeOf returns the scope of a route. One that is not in the table needs the full token.
func ScopeOf(method, path string) TokenScope {
	// The routes that mark come first, so this costs them less than a map would.
	for i := range Routes {
		route := &Routes[i]
		if route.Path == path && (route.Method == method || (method == http.MethodGet && route.AlsoTakesGET())) {
			return route.Scope
		}
	}
	return FullScope
}

// BodyParam stands for the body in a GET to a route that [Route.AlsoTakesGET].
const BodyParam = "body"

// AlsoTakesGET reports whether the route is a query with a body. A page sends that by GET, which passes an app's CSRF check.
func (r *Route) AlsoTakesGET() bool { return r.Method == http.MethodPost && r.Scope == ReadScope }

// Command is a line of rollcall --help.
type Command struct {
	Name, Help string
}

// Doc is what the OpenAPI document says of a query, beside its parameters and the fields of its result.
type Doc struct {
	Summary     string
	Description string
	// Reply describes the reply with status 200.
	Reply string
	// Result adds to the schema that the result's Go type gives. A key is a type, such as "Point", or a type
	// and a JSON field, such as "Point.partial". A value that has a Type replaces the field's schema.
	Result map[string]Schema
}

// Query is a [Returning] of any result type.
type Query interface {
	// Serve returns the result that the server replies with.
	Serve(ctx context.Context, request Request) (result any, err error)
	// Fetch has get decode the server's reply into a result, and prepares that for printing.
	Fetch(params Params, get func(result any) error) (Answer, error)

	resultType() reflect.Type
}

// Returning is the part of a query that depends on its result. R is a struct with json tags,
// which are the fields of the reply. It usually embeds [aggregator.Coverage].
type Returning[R any] struct {
	// Ask asks the library.
	Ask func(context.Context, Request) (R, error)
	// Print says how the command prints a result. Without it, [printFields] does.
	Print func(R, Params) Printout
	// Verify, if set, lets the command refuse a reply that is not a rollcall server's.
	Verify func(R) error
}

// Serve implements [Query].
func (q Returning[R]) Serve(ctx context.Context, request Request) (any, error) {
	return q.Ask(ctx, request)
}

// Answer is a result as a command has received it.
type Answer struct {
	// Result is printed for --json, and Printout otherwise.
	Result   any
	Printout Printout
	// Coverage is zero for a result that has none.
	Coverage aggregator.Coverage
}

// Fetch implements [Query].
func (q Returning[R]) Fetch(params Params, get func(result any) error) (Answer, error) {
	var result R
	if err := get(&result); err != nil {
		return Answer{}, err
	}
	if q.Verify != nil {
		if err := q.Verify(result); err != nil {
			return Answer{}, err
		}
	}
	answer := Answer{Result: result, Coverage: coverageOf(result)}
	if q.Print != nil {
		answer.Printout = q.Print(result, params)
	} else {
		answer.Printout = printFields(result)
	}
	return answer, nil
}

func (Returning[R]) resultType() reflect.Type { return reflect.TypeFor[R]() }

// Request is what a client has asked of a query, after its parameters have been checked.
type Request struct {
	Aggregator *aggregator.Aggregator
	// Event is the event or pattern with its filters, and Window the window. Both have their defaults if the client gave none.
	Event  *aggregator.Event
	Window aggregator.Window
	MaxAge time.Duration
	// Params has every parameter that was given or has a default.
	Params Params
	// IDs are the users in the body of a route that takes them.
	IDs []string
}

// NewRequest reads the parameters that queries share.
func NewRequest(agg *aggregator.Aggregator, params Params) (Request, error) {
	window, err := params.Window()
	if err != nil {
		return Request{}, err
	}
	event, err := params.Filtered(agg, params.Event())
	if err != nil {
		return Request{}, err
	}
	maxAge, err := params.MaxAge()
	if err != nil {
		return Request{}, err
	}
	return Request{Aggregator: agg, Event: event, Window: window, MaxAge: maxAge, Params: params}, nil
}

// ReadRequest checks a query string against the route's parameters.
func (r *Route) ReadRequest(agg *aggregator.Aggregator, rawQuery string) (Request, error) {
	var names [16]string // on the stack, since a count is a hot route
	params, err := ReadParams(rawQuery, appendNames(names[:0], r.Params)...)
	if err != nil {
		return Request{}, err
	}
	request, err := NewRequest(agg, r.WithDefaults(params))
	if err != nil {
		return Request{}, err
	}
	for i := range r.Params {
		if err := r.Params[i].check(request.Params); err != nil {
			return Request{}, err
		}
	}
	return request, nil
}

// WithDefaults adds the default of each parameter that has one and was not given. It may change params.
func (r *Route) WithDefaults(params Params) Params {
	for i := range r.Params {
		param := &r.Params[i]
		if param.Default == "" || params.Get(param.Name) != "" {
			continue
		}
		if params == nil {
			params = Params{}
		}
		params.Set(param.Name, param.Default)
	}
	return params
}

// HasWindow reports whether the route takes a window.
func (r *Route) HasWindow() bool {
	return slices.ContainsFunc(r.Params, func(param Param) bool { return param.Name == lastParam.Name })
}

// asOf returns the time of an answer as a reply states it: in the namespace's zone, and only with max_age.
func (r Request) asOf(answered time.Time, coverage aggregator.Coverage) time.Time {
	if r.Params.Get(maxAgeParam.Name) == "" {
		return time.Time{}
	}
	return answered.In(coverage.From.Location())
}

// A request within these bounds costs too little to be made to wait.
const (
	lightWindow   = 15 * time.Minute
	lightPageIDs  = 1000
	lightCheckIDs = 100
	lightEvents   = 100
)

// isLight reports whether a request is about the last few minutes of one event.
// A pattern may match thousands of events, but the union of those who are connected is kept in memory.
func isLight(r Request) bool {
	return r.Window == aggregator.Connected() || (r.Params.hasLightWindow() && !ident.IsPattern(r.Params.Event()))
}
