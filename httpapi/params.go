package httpapi

import (
	"cmp"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

// params is a query string in which every name is known and given once.
type params url.Values

func readParams(raw string, known ...string) (params, error) {
	if raw == "" {
		return nil, nil
	}
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, api.Errorf(api.BadRequest, "the query string is malformed (%v); percent-encode its values", err)
	}
	for name, given := range values {
		switch {
		case len(known) == 0:
			return nil, api.Errorf(api.BadRequest, "unknown parameter %.64q; this route takes none", name)
		case !slices.Contains(known, name):
			return nil, api.Errorf(api.BadRequest, "unknown parameter %.64q; this route takes %s", name, strings.Join(known, ", "))
		case len(given) > 1:
			return nil, api.Errorf(api.BadRequest, "parameter %q is given %d times; give it once", name, len(given))
		// An empty value is usually an unset variable, and the default would
		// answer another question. Only a paging loop starts empty on purpose.
		case given[0] == "" && name != "cursor":
			return nil, api.Errorf(emptyValueCode(name), "parameter %q is empty; give it a value or leave it out", name)
		}
	}
	return params(values), nil
}

var (
	edgeParams   = []string{"last", "from", "to", "period"}
	windowParams = slices.Concat(edgeParams, []string{"widen"})
)

func emptyValueCode(name string) api.Code {
	if slices.Contains(edgeParams, name) {
		return api.BadWindow
	}
	return api.BadRequest
}

func (p params) get(name string) string { return url.Values(p).Get(name) }

func (p params) window() (aggregator.Window, error) {
	window, windowErr := aggregator.ParseWindow(p.get("last"), p.edge("from"), p.edge("to"), p.get("period"))
	widen, widenErr := p.boolean("widen")
	if widen {
		window = window.Widen()
	}
	return window, cmp.Or(windowErr, widenErr)
}

// hasLightWindow reports whether the window is the last few minutes, as it is when none is given.
func (p params) hasLightWindow() bool {
	if p.get("last") == "" {
		return p.get("from") == "" && p.get("to") == "" && p.get("period") == ""
	}
	last, err := calendar.ParseDuration(p.get("last"))
	return err == nil && last <= lightWindow
}

// edge restores the "+" of an offset, which arrives as a space when a time is
// pasted from a reply into a URL.
func (p params) edge(name string) string {
	text := p.get(name)
	if strings.Contains(text, "T") {
		return strings.Replace(text, " ", "+", 1)
	}
	return text
}

func (p params) event() string { return cmp.Or(p.get("event"), aggregator.DefaultEvent) }

func (p params) step() aggregator.Step { return aggregator.Step(p.get("step")) }

func (p params) boolean(name string) (bool, error) {
	text := cmp.Or(p.get(name), "false")
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, api.Errorf(api.BadRequest, "%s is %.64q; use true or false", name, text)
	}
	return value, nil
}

func (p params) maxAge() (time.Duration, error) {
	text := cmp.Or(p.get("max_age"), "0s")
	age, err := calendar.ParseDuration(text)
	if err != nil || age < 0 {
		return 0, api.Errorf(api.BadRequest, "max_age is %.64q; use a duration such as 1s", text)
	}
	return age, nil
}

// isOther reads a parameter that has two values, of which usual is the default.
func (p params) isOther(name, usual, other string) (bool, error) {
	text := cmp.Or(p.get(name), usual)
	if text != usual && text != other {
		return false, api.Errorf(api.BadRequest, "%s is %.64q; use %s or %s", name, text, usual, other)
	}
	return text == other, nil
}

func (p params) paging() (paging aggregator.Paging, err error) {
	paging.Cursor = p.get("cursor")
	if text := p.get("limit"); text != "" {
		paging.Limit, err = parseCount("limit", text)
	}
	return paging, err
}

func parseCount(name, text string) (int, error) {
	// An overflow yields the largest int, which the aggregator judges like any other large number.
	count, err := strconv.Atoi(text)
	if errors.Is(err, strconv.ErrSyntax) || count < 1 {
		return 0, api.Errorf(api.BadRequest, "%s is %.64q; use a whole number of at least 1", name, text)
	}
	return count, nil
}
