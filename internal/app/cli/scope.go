package cli

import "net/url"

// windowFlags holds the flags that say when. The server judges their values.
type windowFlags struct {
	Last   string `placeholder:"DURATION" help:"From this long ago until now, such as 2h."`
	From   string `placeholder:"TIME" help:"The window's start: RFC 3339 or a date."`
	To     string `placeholder:"TIME" help:"The window's end, exclusive. Default: now."`
	Period string `help:"today, yesterday, 2026-03-08, 2026-W10, 2026-03, 2026 or all."`
	Widen  bool   `help:"Answer even if the time from --from to --to grows by over a quarter, because finer buckets have expired."`
}

// scope holds the flags that every query about one event or pattern takes.
type scope struct {
	windowFlags `embed:""`

	Event string `help:"The event to ask about, or a pattern such as 'course:*'. Default: active."`
}

func (s scope) query() url.Values {
	query := url.Values{}
	for name, value := range map[string]string{"last": s.Last, "from": s.From, "to": s.To, "period": s.Period, "event": s.Event} {
		setIfGiven(query, name, value)
	}
	if s.Widen {
		query.Set("widen", "true")
	}
	return query
}

// hasEdges reports whether the user said where the window lies.
func (s scope) hasEdges() bool {
	return s.Last != "" || s.From != "" || (s.Period != "" && s.Period != "all")
}

func setIfGiven(query url.Values, name, value string) {
	if value != "" {
		query.Set(name, value)
	}
}
