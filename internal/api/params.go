package api

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/calendar"
)

// Params is a query string in which every name is known and given once.
type Params url.Values

// ReadParams parses a query string, and refuses a parameter that is unknown, repeated or empty.
func ReadParams(rawQuery string, known ...string) (Params, error) {
	if rawQuery == "" {
		return nil, nil
	}
	values, err := ParseQuery(rawQuery)
	if err != nil {
		return nil, err
	}
	for name, given := range values {
		switch {
		case len(known) == 0:
			return nil, Errorf(BadRequest, "unknown parameter %.64q; this route takes none", name)
		case name == ConnectedParam.Name && !slices.Contains(known, name) && slices.Contains(known, lastParam.Name):
			return nil, ErrNoConnectedWindow
		case !slices.Contains(known, name):
			return nil, Errorf(BadRequest, "unknown parameter %.64q; this route takes %s",
				name, strings.Join(known, ", "))
		case len(given) > 1:
			return nil, Errorf(BadRequest, "parameter %q is given %d times; give it once", name, len(given))
		// An empty value is usually an unset variable, and the default would
		// answer another question. Only a paging loop starts empty on purpose.
		case given[0] == "" && name != cursorName:
			return nil, Errorf(EmptyValueCode(name), "parameter %q is empty; give it a value or leave it out", name)
		}
	}
	return Params(values), nil
}

// ParseQuery is [url.ParseQuery] with an error for a client.
func ParseQuery(rawQuery string) (url.Values, error) {
	values, err := url.ParseQuery(rawQuery)
	if err != nil {
		return nil, Errorf(BadRequest, "the query string is malformed (%v); percent-encode its values", err)
	}
	return values, nil
}

const cursorName = "cursor"

// ErrNoConnectedWindow refuses the parameter "connected" in a query that needs a window of time.
var ErrNoConnectedWindow = Errorf(BadWindow, "connections have no history, so only counts, lists, checks and changes "+
	"take connected; use last, from and to, or period")

// IsEdge reports whether a parameter says where a window lies.
func IsEdge(name string) bool {
	return name == "last" || name == "from" || name == "to" || name == "period"
}

// EmptyValueCode returns the code with which an empty parameter or field is refused.
func EmptyValueCode(name string) Code {
	if IsEdge(name) || name == ConnectedParam.Name {
		return BadWindow
	}
	return BadRequest
}

// Get returns "" for a parameter that is absent.
func (p Params) Get(name string) string { return url.Values(p).Get(name) }

// Set leaves out an empty value.
func (p Params) Set(name, value string) {
	if value != "" {
		url.Values(p).Set(name, value)
	}
}

// Int returns an integer parameter that its route has checked, or 0 if it is absent.
// A number that overflows is the largest int.
func (p Params) Int(name string) int {
	value, _ := strconv.Atoi(p.Get(name))
	return value
}

// Bool returns a boolean parameter that its route has checked, or false if it is absent.
func (p Params) Bool(name string) bool {
	value, _ := p.ParseBool(name)
	return value
}

// ParseBool is [Params.Bool] for a parameter that has not been checked.
func (p Params) ParseBool(name string) (bool, error) {
	text := p.Get(name)
	if text == "" {
		return false, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, Errorf(BadRequest, "%s is %.64q; use true or false", name, text)
	}
	return value, nil
}

// ParseInt reads the value of a parameter or field that is a whole number of at least minimum.
func ParseInt(name, text string, minimum int) (int, error) {
	// An overflow yields the largest int, which the aggregator judges like any other large number.
	value, err := strconv.Atoi(text)
	if errors.Is(err, strconv.ErrSyntax) || value < minimum {
		return 0, Errorf(BadRequest, "%s is %.64q; use a whole number of at least %d", name, text, minimum)
	}
	return value, nil
}

// Event returns the name or pattern, which is the default event if none is given.
func (p Params) Event() string { return cmp.Or(p.Get("event"), aggregator.DefaultEvent) }

// List returns the items of a parameter that has commas between them, or nil if it is absent.
func (p Params) List(name string) []string {
	if p.Get(name) == "" {
		return nil
	}
	return strings.Split(p.Get(name), ",")
}

// HasFilter reports whether only or except is given.
func (p Params) HasFilter() bool { return p.Get(OnlyParam.Name) != "" || p.Get(ExceptParam.Name) != "" }

// Filtered returns the handle of an event or pattern, with the filters that are given.
func (p Params) Filtered(agg *aggregator.Aggregator, selector string) (*aggregator.Event, error) {
	event, err := agg.Matching(selector)
	if err != nil {
		return nil, err
	}
	return WithGroups(event, p.List(OnlyParam.Name), p.List(ExceptParam.Name))
}

// WithGroups returns a handle with the groups of Only and of Except. Nil is no filter, and an empty list is an error.
func WithGroups(event *aggregator.Event, only, except []string) (_ *aggregator.Event, err error) {
	if only != nil {
		event, err = event.Only(only...)
	}
	if except != nil && err == nil {
		event, err = event.Except(except...)
	}
	return event, err
}

// Step returns the step as it was given. The aggregator checks it.
func (p Params) Step() aggregator.Step { return aggregator.Step(p.Get("step")) }

// Zone returns the zone that the parameter "zone" names.
func (p Params) Zone() (*time.Location, error) {
	// The "+" of a name such as Etc/GMT+8 arrives as a space unless it is encoded.
	zone, err := calendar.ParseZone(strings.Replace(p.Get("zone"), "GMT ", "GMT+", 1))
	if err != nil {
		return nil, Errorf(BadRequest, "zone: %v", err)
	}
	return zone, nil
}

// Window returns the zero Window if none is given.
func (p Params) Window() (aggregator.Window, error) {
	window, windowErr := aggregator.ParseWindow(p.Get("last"), p.edge("from"), p.edge("to"), p.Get("period"))
	widen, widenErr := p.ParseBool("widen")
	if widen {
		window = window.Widen()
	}
	connected, connectedErr := p.ParseBool(ConnectedParam.Name)
	if err := cmp.Or(windowErr, widenErr, connectedErr); err != nil || !connected {
		return window, err
	}
	if window != (aggregator.Window{}) {
		return window, Errorf(BadWindow,
			"the window is stated twice: connected=true takes the place of last, from, to and period, so leave those out")
	}
	return aggregator.Connected(), nil
}

// edge restores the "+" of an offset, which arrives as a space when a time is
// pasted from a reply into a URL.
func (p Params) edge(name string) string {
	text := p.Get(name)
	if strings.Contains(text, "T") {
		return strings.Replace(text, " ", "+", 1)
	}
	return text
}

// hasLightWindow reports whether the window is the last few minutes, as it is when none is given, or Connected.
func (p Params) hasLightWindow() bool {
	if p.Get("last") == "" {
		return p.Get("from") == "" && p.Get("to") == "" && p.Get("period") == ""
	}
	length, err := calendar.ParseDuration(p.Get("last"))
	return err == nil && length <= lightWindow
}

// MaxAge returns max_age, or 0 without it.
func (p Params) MaxAge() (time.Duration, error) {
	text := p.Get("max_age")
	if text == "" {
		return 0, nil
	}
	age, err := calendar.ParseDuration(text)
	if err != nil || age < 0 {
		return 0, Errorf(BadRequest, "max_age is %.64q; use a duration such as 1s", text)
	}
	return age, nil
}
