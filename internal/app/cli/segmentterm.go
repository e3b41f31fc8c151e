package cli

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	exampleTerm = "period=2026-W10,event=review"
	termFields  = "last, from, to, period, widen, event, and min-days, min-weeks or min-months"
)

// segmentTerm is the users of one event in one window. The server judges the values.
type segmentTerm struct {
	Last      string `json:"last,omitempty"`
	From      string `json:"from,omitempty"`
	To        string `json:"to,omitempty"`
	Period    string `json:"period,omitempty"`
	Widen     *bool  `json:"widen,omitzero"`
	Event     string `json:"event,omitempty"`
	MinDays   int    `json:"min_days,omitzero"`
	MinWeeks  int    `json:"min_weeks,omitzero"`
	MinMonths int    `json:"min_months,omitzero"`
}

func (t *segmentTerm) UnmarshalText(text []byte) error {
	texts := map[string]*string{"last": &t.Last, "from": &t.From, "to": &t.To, "period": &t.Period, "event": &t.Event}
	numbers := map[string]*int{"min-days": &t.MinDays, "min-weeks": &t.MinWeeks, "min-months": &t.MinMonths}
	given := map[string]bool{}
	for pair := range strings.SplitSeq(string(text), ",") {
		name, value, _ := strings.Cut(pair, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		number, notNumber := strconv.Atoi(value)
		switch {
		case texts[name] == nil && numbers[name] == nil && name != "widen":
			return fmt.Errorf("%q is no field of a term such as %s; use %s", name, exampleTerm, termFields)
		case value == "":
			return fmt.Errorf("%s is empty in %q; give it a value or leave it out", name, text)
		case given[name]:
			return fmt.Errorf("%s is given twice in %q; repeat the flag for another term", name, text)
		case texts[name] != nil:
			*texts[name] = value
		case name == "widen":
			widen, err := strconv.ParseBool(value)
			if err != nil {
				return fmt.Errorf("widen is %q; use true or false", value)
			}
			t.Widen = &widen
		case notNumber != nil || number < 1:
			return fmt.Errorf("%s is %q; use a whole number of at least 1", name, value)
		default:
			*numbers[name] = number
		}
		given[name] = true
	}
	return nil
}
