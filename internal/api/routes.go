package api

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
)

// Routes is every route. httpapi mounts the rows, the sidecar checks tokens by their scopes,
// the OpenAPI document has an entry for each, and the command line lists their commands in this order.
//
// To add a query, write its method and result type in package aggregator, and copy the row of
// frequency. Leave out Print and Doc.Result unless you need them. No other file needs a change.
var Routes = []Route{
	{ID: "mark", Method: http.MethodPost, Path: "/v1/marks", Scope: MarkScope},
	// An ID in a path is a wildcard, because most engines decode %2F before they route.
	{ID: "markOne", Method: http.MethodPost, Path: "/v1/marks/*id", Scope: MarkScope},
	{ID: "flush", Method: http.MethodPost, Path: "/v1/flush", Scope: FullScope},
	{ID: "updateSession", Method: http.MethodPost, Path: "/v1/sessions/*name", Scope: MarkScope},
	{ID: "endSession", Method: http.MethodDelete, Path: "/v1/sessions/*name", Scope: MarkScope},

	{
		ID: "count", Method: http.MethodGet, Path: "/v1/active/count", Scope: ReadScope,
		Params: WithFilters(EventWindowAnd(maxAgeParam, ConnectedParam)),
		Query: Returning[aggregator.Count]{
			Ask: func(ctx context.Context, r Request) (aggregator.Count, error) {
				count, err := r.Event.CountCached(ctx, r.Window, r.MaxAge)
				count.AsOf = r.asOf(count.AsOf, count.Coverage)
				return count, err
			},
		},
		IsLight:    isLight,
		SharesSlot: true,
		Command:    Command{Name: "count", Help: "Print how many users were active, by default in the last 5 minutes."},
		Doc: Doc{
			Summary: "Count active users. The default window is the last 5 minutes.",
			Reply:   "The number of distinct users.",
			Result:  map[string]Schema{"Count": {Description: "as_of comes with max_age."}},
		},
	},

	{
		ID: "counts", Method: http.MethodGet, Path: "/v1/counts", Scope: ReadScope,
		Params: WithFilters(WindowAnd(
			Param{
				Name:        "events",
				Schema:      Schema{Type: "array", MinItems: 1, MaxItems: 10_000, Items: new(schemaNamed("Selector"))},
				IfMissing:   `parameter "events" is missing; give names or patterns, as in events=course:*,review`,
				Description: "Names and patterns, with commas between them.",
				Help:        "Names, and patterns such as 'course:*'.",
				Argument:    "event",
			},
			maxAgeParam,
			ConnectedParam,
		)),
		Query: Returning[aggregator.Counts]{
			Ask: func(ctx context.Context, r Request) (aggregator.Counts, error) {
				counts, err := r.Event.CountEachCached(ctx, r.Window, r.MaxAge, r.Params.List("events")...)
				counts.AsOf = r.asOf(counts.AsOf, counts.Coverage)
				return counts, err
			},
			Print: printCounts,
			Verify: func(counts aggregator.Counts) error {
				if counts.Users == nil {
					return errors.New("the server answered without counts; check that --server is a rollcall server")
				}
				return nil
			},
		},
		IsLight: func(r Request) bool {
			events := r.Params.List("events")
			return r.Params.hasLightWindow() && len(events) <= lightEvents && !slices.ContainsFunc(events, ident.IsPattern)
		},
		SharesSlot: true,
		Command: Command{
			Name: "counts",
			Help: "Print how many users each of many events had, by default in the last 5 minutes.",
		},
		Doc: Doc{
			Summary: "Count the active users of each of many events. The default window is the last 5 minutes.",
			Reply:   "The number of distinct users, by event.",
			Result: map[string]Schema{
				"Counts": {Description: "A name is always listed; " +
					"an event that a pattern matches only if it has users. as_of comes with max_age."},
			},
		},
	},

	{
		ID: "changes", Method: http.MethodGet, Path: "/v1/active/changes", Scope: ReadScope,
		Command: Command{Name: "watch", Help: "Print who is online, and then who joins and who leaves."},
	},

	{
		ID: "list", Method: http.MethodGet, Path: "/v1/active", Scope: ReadScope,
		Params: WithFilters(EventWindowAnd(
			Param{Name: "limit", Schema: Schema{Type: "integer", Minimum: 1, Maximum: 100_000}, Default: "1000"},
			Param{
				Name:        cursorName,
				Schema:      Schema{Type: "string"},
				Description: "The next_cursor of the page before. It pins the event, the filters and the edges.",
			},
			maxAgeParam,
			ConnectedParam,
		)),
		Query: Returning[aggregator.Listing]{
			Ask: func(ctx context.Context, r Request) (aggregator.Listing, error) {
				paging := aggregator.Paging{Limit: r.Params.Int("limit"), Cursor: r.Params.Get(cursorName)}
				listing, err := r.Event.ListCached(ctx, r.Window, paging, r.MaxAge)
				listing.AsOf = r.asOf(listing.AsOf, listing.Coverage)
				return listing, err
			},
		},
		IsLight: func(r Request) bool {
			// A cursor brings its own window, which may be long.
			return isLight(r) && r.Params.Int("limit") <= lightPageIDs && r.Params.Get(cursorName) == ""
		},
		Command: Command{Name: "list", Help: "Print the users who were active, by default in the last 5 minutes."},
		Doc: Doc{
			Summary: "List active users. The default window is the last 5 minutes.",
			Reply:   "One page of users.",
			Result: map[string]Schema{
				"Listing": {Description: "Integers below 2^28 come first, ascending. " +
					"The count is of all pages, as of the first. The last page has no next_cursor. as_of comes with max_age."},
			},
		},
	},

	{
		ID: "check", Method: http.MethodPost, Path: "/v1/active/check", Scope: ReadScope,
		Params:     EventWindowAnd(maxAgeParam, ConnectedParam),
		TakesUsers: true,
		Query: Returning[aggregator.Presence]{
			Ask: func(ctx context.Context, r Request) (aggregator.Presence, error) {
				presence, err := r.Event.CheckCached(ctx, r.Window, r.IDs, r.MaxAge)
				presence.AsOf = r.asOf(presence.AsOf, presence.Coverage)
				return presence, err
			},
		},
		IsLight: func(r Request) bool {
			// With max_age the answer usually comes from memory, however many events a pattern matches.
			return len(r.IDs) <= lightCheckIDs && (isLight(r) || (r.MaxAge > 0 && r.Params.hasLightWindow()))
		},
		Doc: Doc{
			Summary: "Ask whether given users were active. The default window is the last 5 minutes.",
			Reply:   "An answer for each user.",
			Result:  map[string]Schema{"Presence": {Description: "as_of comes with max_age."}},
		},
	},

	{
		ID: "lastSeen", Method: http.MethodPost, Path: "/v1/last-seen", Scope: ReadScope,
		Params: EventWindowAnd(maxAgeParam, byEventParam(
			"Also say in which of a pattern's events each user was active. IDs times events may be at most 1,000,000.",
			"Print each of a pattern's events in which a user was active.",
		)),
		TakesUsers: true,
		Query:      Returning[Sightings]{Ask: askLastSeen},
		Command:    Command{Name: "seen", Help: "Print when users were last active, by default in all that is kept."},
		Doc: Doc{
			Summary: "Ask when given users were last active. The default window is all that is kept.",
			Reply:   "A sighting, or null, for each user.",
			Result: map[string]Schema{
				"Sightings":          {Description: "as_of comes with max_age."},
				"Sightings.by_event": {Description: "With by=event, for each user, the events in which they were active."},
				"Sighting":           {Description: "The start of the newest minute, hour or day that holds the user."},
				"Sighting.precision": oneOf("minute", "hour", "day"),
			},
		},
	},

	{
		ID: "series", Method: http.MethodGet, Path: "/v1/series", Scope: ReadScope,
		Params: WithFilters(EventWindowAnd(
			Param{
				Name:    "step",
				Schema:  oneOf("minute", "hour", "day", "week", "month"),
				Default: "day",
				Help: "One of minute, hour, day, week and month. Without a window: " +
					"the last 120, 24, 30, 12 or 12 of them.",
			},
			Param{
				Name:        "rolling",
				Schema:      Schema{Type: "integer", Minimum: 1, Maximum: 20_000},
				Default:     "1",
				Description: "Each count is over this many steps, ending with its own.",
				Help:        "Count each step together with those before it, this many in all, such as 28.",
				Placeholder: "STEPS",
			},
			byEventParam(
				"Also count each of a pattern's events. Points times events may be at most 1,000,000. Not with rolling.",
				"Also count each of a pattern's events.",
			),
		)),
		Query:   Returning[Series]{Ask: askSeries, Print: printSeries},
		Command: Command{Name: "series", Help: "Print a count for each minute, hour, day, week or month."},
		Doc: Doc{
			Summary: "Count users step by step.",
			Description: "The window is widened to whole steps, and defaults to 120 minutes, 24 hours, 30 days, " +
				"12 weeks or 12 months. At most 20,000 points.",
			Reply: "The points, oldest first. Future steps are left out.",
			Result: map[string]Schema{
				"Point.partial": {Description: "The step is still running, " +
					"or the count takes in time that has expired."},
				"Point.counts": {Description: "With by=event, the events that have users in the step. count stays their union."},
			},
		},
	},

	{
		ID: "retention", Method: http.MethodGet, Path: "/v1/retention", Scope: ReadScope,
		Params: WithFilters(EventWindowAnd(
			calendarStepParam,
			Param{
				Name:        "cohort",
				Schema:      oneOf("active", "new"),
				Default:     "active",
				Description: "With new, only users who were not seen earlier in what is kept.",
				Help:        "Who is in a cohort: active, or new for those not seen earlier in what is kept.",
			},
			Param{
				Name:        "return_event",
				Schema:      schemaNamed("Selector"),
				Description: "The event that counts as a return. The default is event.",
				Help:        "The event or pattern that counts as a return. Default: --event.",
				Placeholder: "EVENT",
			},
			Param{
				Name:    "returns",
				Schema:  oneOf("on", "on_or_after"),
				Default: "on",
				Description: "With on_or_after, item k of returned is the members who were active in any step " +
					"from k later through the window's last.",
				Help: "on counts a return in its own step; " +
					"on_or_after also in all the steps before it. Default: on.",
				Placeholder: "WHEN",
			},
		)),
		Query: Returning[aggregator.Retention]{
			Ask: func(ctx context.Context, r Request) (aggregator.Retention, error) {
				options := aggregator.RetentionOptions{
					Step:        r.Params.Step(),
					OnlyNew:     r.Params.Get("cohort") == "new",
					ReturnEvent: r.Params.Get("return_event"),
				}
				if r.Params.Get("returns") == "on_or_after" {
					return r.Event.RetentionOnOrAfter(ctx, r.Window, options)
				}
				return r.Event.Retention(ctx, r.Window, options)
			},
			Print: printRetention,
		},
		Command: Command{Name: "retention", Help: "Print how many of each day's, week's or month's users came back."},
		Doc: Doc{
			Summary:     "Count how many of each step's users came back.",
			Description: "The window is as for a series. At most 450 cohorts.",
			Reply:       "The cohorts, oldest first.",
			Result: map[string]Schema{
				"Cohort.returned": {Description: "Item k is the members who were active k steps later, " +
					"up to the window's end."},
				"Cohort.partial": {Description: "The last cell is still running or the cohort has partly expired."},
			},
		},
	},

	{
		ID: "activity", Method: http.MethodGet, Path: "/v1/activity", Scope: ReadScope,
		Params: EventWindowAnd(
			Param{
				Name:    "step",
				Schema:  oneOf("hour", "day", "week", "month"),
				Default: "day",
				Help:    "One of hour, day, week and month. Without a window: all that is kept of them.",
			},
			userIDParam,
			Param{
				Name:   "zone",
				Schema: Schema{Type: "string", MaxLength: 64},
				Description: "The user's IANA time zone, for marks that give the user's own date. " +
					"Its date is the running day, and the window and the reply's times are in it. Not with step=hour.",
				Help:        "The user's time zone, whose date is then the running day. For marks made with --on.",
				Placeholder: "ZONE",
			},
		),
		Query: Returning[aggregator.Activity]{
			Ask: func(ctx context.Context, r Request) (aggregator.Activity, error) {
				if r.Params.Get("zone") == "" {
					return r.Event.Activity(ctx, r.Window, r.Params.Step(), r.Params.Get("id"))
				}
				zone, err := r.Params.Zone()
				if err != nil {
					return aggregator.Activity{}, err
				}
				return r.Event.ActivityIn(ctx, r.Window, r.Params.Step(), r.Params.Get("id"), zone)
			},
			Print: printActivity,
		},
		Command: Command{Name: "activity", Help: "Print the days on which a user was active, and their streaks."},
		Doc: Doc{
			Summary: "List the steps in which one user was active, and their streaks.",
			Description: "The window is widened to whole steps, and defaults to all that is kept at that step. " +
				"At most 40,000 steps.",
			Reply: "The steps, oldest first. A stranger has none.",
			Result: map[string]Schema{
				"Activity": {Description: "streak counts back from the window's last step, or from the one before " +
					"while the last is still running and lacks the user. Both streaks stay within the window. " +
					"One is partial, and so may be longer, if it reaches back to the window's first step " +
					"or to a step that has expired."},
				"Activity.active": {Description: "The start of each step that holds the user."},
			},
		},
	},

	{
		ID: "frequency", Method: http.MethodGet, Path: "/v1/frequency", Scope: ReadScope,
		Params: WithFilters(EventWindowAnd(calendarStepParam)),
		Query: Returning[aggregator.Frequency]{
			Ask: func(ctx context.Context, r Request) (aggregator.Frequency, error) {
				return r.Event.Frequency(ctx, r.Window, r.Params.Step())
			},
			Print: printFrequency, // optional: without it, the command prints the result's fields
		},
		Command: Command{Name: "frequency", Help: "Print how many users were active on one day, on two, and so on."},
		Doc: Doc{
			Summary:     "Count the users who were active in one step, in two, and so on.",
			Description: "The window and the limit are as for a series.",
			Reply:       "An entry for each step that has begun. They sum to the users of those steps.",
			Result: map[string]Schema{ // optional: the fields and their types come from the result's Go type
				"Frequency.users":   {Description: "Item k is the users who were active in exactly k+1 steps."},
				"Frequency.partial": {Description: "The last step is still running or the first has partly expired."},
			},
		},
	},

	{
		ID: "lifecycle", Method: http.MethodGet, Path: "/v1/lifecycle", Scope: ReadScope,
		Params: WithFilters(EventWindowAnd(calendarStepParam)),
		Query: Returning[aggregator.Lifecycle]{
			Ask: func(ctx context.Context, r Request) (aggregator.Lifecycle, error) {
				return r.Event.Lifecycle(ctx, r.Window, r.Params.Step())
			},
			Print: printLifecycle,
		},
		Command: Command{
			Name: "lifecycle",
			Help: "Print the new, returning, resurrected and dormant users of each day, week or month.",
		},
		Doc: Doc{
			Summary: "Count each step's new, returning, resurrected and dormant users.",
			Description: "The window and the limit are as for a series. " +
				"The first point looks before the window like any other.",
			Reply: "The points, oldest first.",
			Result: map[string]Schema{
				"Lifecycle": {Description: "known_since is the latest of the oldest kept day, " +
					"the event's first day and any loss of data."},
				"LifecyclePoint": {Description: "new were in no earlier step that is kept, " +
					"returning in the step before too, and resurrected are the rest of the step's users. " +
					"dormant were in the step before but not in this one."},
				"LifecyclePoint.partial": {Description: "The step is still running, " +
					"or it or the one before has expired, wholly or in part."},
			},
		},
	},

	{
		ID: "segment", Method: http.MethodPost, Path: "/v1/segment", Scope: ReadScope,
		Command: Command{
			Name: "segment",
			Help: "Print the users who were active in some windows and events, and not in others.",
		},
	},

	{
		ID: "events", Method: http.MethodGet, Path: "/v1/events", Scope: ReadScope,
		Params: []Param{{
			Name:        "days",
			Schema:      Schema{Type: "boolean"},
			Description: "Add the first and last day of each event that has marks.",
			Help:        "Add the first and last day on which each has marks.",
		}},
		Query:   Returning[Events]{Ask: askEvents, Print: printEvents},
		IsLight: func(Request) bool { return true },
		Command: Command{Name: "events", Help: "Print the events that have marks."},
		Doc: Doc{
			Summary: "List the default event and every named event that has marks.",
			Reply:   "The names, sorted.",
			Result: map[string]Schema{
				"Events.events": {Type: "array", Items: new(schemaNamed("Event"))},
				"Events.days": {Description: "With days=true, by event. They are bounds, " +
					"which an erase need not narrow."},
				"Dates.first": {Type: "string", Format: "date"},
				"Dates.last":  {Type: "string", Format: "date"},
			},
		},
	},

	{ID: "export", Method: http.MethodGet, Path: "/v1/export", Scope: ReadScope},
	{ID: "forget", Method: http.MethodDelete, Path: "/v1/users/*id", Scope: FullScope},

	{ID: "takeArrivals", Method: http.MethodPost, Path: ArrivalsPath + "*group", Scope: FullScope},
	{ID: "deleteArrivalGroup", Method: http.MethodDelete, Path: ArrivalsPath + "*group", Scope: FullScope},

	{ID: "forgetMany", Method: http.MethodPost, Path: "/v1/forget", Scope: OperatorScope},
	{ID: "dropEvent", Method: http.MethodDelete, Path: "/v1/events", Scope: OperatorScope},
	{ID: "changeSettings", Method: http.MethodPatch, Path: "/v1/settings", Scope: OperatorScope},
	{ID: "reclaim", Method: http.MethodPost, Path: "/v1/reclaim", Scope: OperatorScope},
	{ID: "backup", Method: http.MethodGet, Path: "/v1/backup", Scope: OperatorScope},
	{ID: "restore", Method: http.MethodPost, Path: "/v1/restore", Scope: OperatorScope},

	{ID: "status", Method: http.MethodGet, Path: "/v1/status", Scope: ReadScope},
	{ID: "metrics", Method: http.MethodGet, Path: "/metrics", Scope: ReadScope},
	{ID: "openAPI", Method: http.MethodGet, Path: "/openapi.yaml", Scope: ReadScope},
	{ID: "health", Method: http.MethodGet, Path: "/healthz", Scope: OpenScope},
	{ID: "readiness", Method: http.MethodGet, Path: "/readyz", Scope: OpenScope},

	// The dashboard's page and its files hold no data.
	{ID: "dashboard", Method: http.MethodGet, Path: "/", Scope: OpenScope},
	{ID: "dashboardFiles", Method: http.MethodGet, Path: DashboardFilesPath, Scope: OpenScope},
}

// DashboardFilesPath is the one route that the OpenAPI document leaves out.
const DashboardFilesPath = "/dashboard/*file"
