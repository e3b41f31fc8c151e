package cli

import (
	"fmt"
	"strings"
)

const exampleTerm = "period=2026-W10,event=review"

// segmentTerm is the users of one event in one window. The server judges the values.
type segmentTerm struct {
	Last   string `json:"last,omitempty"`
	From   string `json:"from,omitempty"`
	To     string `json:"to,omitempty"`
	Period string `json:"period,omitempty"`
	Event  string `json:"event,omitempty"`
}

func (t *segmentTerm) UnmarshalText(text []byte) error {
	fields := map[string]*string{"last": &t.Last, "from": &t.From, "to": &t.To, "period": &t.Period, "event": &t.Event}
	for pair := range strings.SplitSeq(string(text), ",") {
		name, value, _ := strings.Cut(pair, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch field := fields[name]; {
		case field == nil:
			return fmt.Errorf("%q does not start with last=, from=, to=, period= or event=; write a term like %s", pair, exampleTerm)
		case value == "":
			return fmt.Errorf("%s is empty in %q; give it a value or leave it out", name, text)
		case *field != "":
			return fmt.Errorf("%s is given twice in %q; repeat the flag for another term", name, text)
		default:
			*field = value
		}
	}
	return nil
}
