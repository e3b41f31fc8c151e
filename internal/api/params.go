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

func ReadParams(raw string, known ...string) (Params, error) {
	if raw == "" {
		return nil, nil
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, Errorf(BadRequest, "the query string is malformed (%v); percent-encode its values", err)
	}
	for name, given := range values {
		switch {
		case len(known) == 0:
			return nil, Errorf(BadRequest, "unknown parameter %.64q; this route takes none", name)
		case !slices.Contains(known, name):
			return nil, Errorf(BadRequest, "unknown parameter %.64q; this route takes %s", name, strings.Join(known, ", "))
		case len(given) > 1:
			return nil, Errorf(BadRequest, "parameter %q is given %d times; give it once", name, len(given))
		// An empty value is usually an unset variable, and the default would
		// answer another question. Only a paging loop starts empty on purpose.
		case given[0] == "" && name != "cursor":
			return nil, Errorf(EmptyValueCode(name), "parameter %q is empty; give it a value or leave it out", name)
		}
	}
	return Params(values), nil
}

var (
	EdgeNames   = []string{"last", "from", "to", "period"}
	WindowNames = slices.Concat(EdgeNames, []string{"widen"})
)

func EmptyValueCode(name string) Code {
	if slices.Contains(EdgeNames, name) {
		return BadWindow
	}
	return BadRequest
}

func (p Params) Get(name string) string { return url.Values(p).Get(name) }

func (p Params) Window() (aggregator.Window, error) {
	window, windowErr := aggregator.ParseWindow(p.Get("last"), p.edge("from"), p.edge("to"), p.Get("period"))
	widen, widenErr := p.Boolean("widen")
	if widen {
		window = window.Widen()
	}
	return window, cmp.Or(windowErr, widenErr)
}

// HasLightWindow reports whether the window is the last few minutes, as it is when none is given.
func (p Params) HasLightWindow() bool {
	if p.Get("last") == "" {
		return p.Get("from") == "" && p.Get("to") == "" && p.Get("period") == ""
	}
	last, err := calendar.ParseDuration(p.Get("last"))
	return err == nil && last <= lightWindow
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

func (p Params) Event() string { return cmp.Or(p.Get("event"), aggregator.DefaultEvent) }

func (p Params) Step() aggregator.Step { return aggregator.Step(p.Get("step")) }

func (p Params) Boolean(name string) (bool, error) {
	text := cmp.Or(p.Get(name), "false")
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, Errorf(BadRequest, "%s is %.64q; use true or false", name, text)
	}
	return value, nil
}

func (p Params) MaxAge() (time.Duration, error) {
	text := cmp.Or(p.Get("max_age"), "0s")
	age, err := calendar.ParseDuration(text)
	if err != nil || age < 0 {
		return 0, Errorf(BadRequest, "max_age is %.64q; use a duration such as 1s", text)
	}
	return age, nil
}

// IsOther reads a parameter that has two values, of which usual is the default.
func (p Params) IsOther(name, usual, other string) (bool, error) {
	text := cmp.Or(p.Get(name), usual)
	if text != usual && text != other {
		return false, Errorf(BadRequest, "%s is %.64q; use %s or %s", name, text, usual, other)
	}
	return text == other, nil
}

func (p Params) Paging() (paging aggregator.Paging, err error) {
	paging.Cursor = p.Get("cursor")
	if text := p.Get("limit"); text != "" {
		paging.Limit, err = ParseCount("limit", text)
	}
	return paging, err
}

func ParseCount(name, text string) (int, error) {
	// An overflow yields the largest int, which the aggregator judges like any other large number.
	count, err := strconv.Atoi(text)
	if errors.Is(err, strconv.ErrSyntax) || count < 1 {
		return 0, Errorf(BadRequest, "%s is %.64q; use a whole number of at least 1", name, text)
	}
	return count, nil
}

const lightWindow = 15 * time.Minute
