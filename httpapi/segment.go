package httpapi

import (
	"maps"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	queries "github.com/rollcall/rollcall/internal/query"
)

const (
	exampleTerm    = `{"period":"yesterday","event":"review"}`
	exampleSegment = `{"all":[` + exampleTerm + `],"none":[{"period":"today"}]}`
)

// segment takes "event" and "widen" in the query string for the terms that have none, and the filters for the whole.
func (h handlers) segment(c *gin.Context) error {
	params, err := api.ReadParams(c.Request.URL.RawQuery, "event", "widen", api.OnlyParam.Name, api.ExceptParam.Name)
	if err != nil {
		return err
	}
	body, err := h.readBody(c.Request)
	if err != nil {
		return err
	}
	defer body.release()
	segment, paging, err := body.decodeSegment(params)
	if err != nil {
		return err
	}
	segment.Only = params.List(api.OnlyParam.Name)
	segment.Except = params.List(api.ExceptParam.Name)
	if err := h.gate.enter(c.Request.Context()); err != nil {
		return err
	}
	defer h.gate.leave()
	page, err := h.agg.Segment(c.Request.Context(), segment, paging)
	if err != nil {
		return err
	}
	page.AsOf = time.Time{} // which only a route with max_age states
	return replyWithResult(c, page)
}

func (b *body) decodeSegment(defaults api.Params) (segment aggregator.Segment, paging aggregator.Paging, err error) {
	b.example = exampleSegment
	err = b.eachField(exampleSegment, func(name string) (err error) {
		switch name {
		case "all":
			segment.All, err = b.termsField(name, defaults)
		case "any":
			segment.Any, err = b.termsField(name, defaults)
		case "none":
			segment.None, err = b.termsField(name, defaults)
		case "limit":
			paging.Limit, err = b.countField(name)
		case "cursor":
			paging.Cursor, _, err = b.optional('"', `a string for "cursor"`)
		default:
			err = api.Errorf(api.BadRequest, `unknown field %.64q; `+
				`a segment takes "all", "any", "none", "limit" and "cursor"`, name)
		}
		return err
	})
	if err != nil {
		return segment, paging, err
	}
	return segment, paging, b.expectEnd()
}

func (b *body) termsField(name string, defaults api.Params) ([]aggregator.Term, error) {
	if b.decoder.PeekKind() != '[' {
		_, _, err := b.optional('[', `an array for "`+name+`", as in `+exampleSegment)
		return nil, err
	}
	var terms []aggregator.Term
	err := b.eachElement(func() error {
		// Checked early because a term takes far more memory than its "{}".
		if len(terms) == queries.MaxTerms {
			return api.Errorf(api.LimitExceeded, "%q has too many terms; use at most %d in the whole segment",
				name, queries.MaxTerms)
		}
		term, err := b.term(defaults)
		terms = append(terms, term)
		return err
	})
	return terms, err
}

var minStepsFields = map[string]aggregator.Step{
	"min_days": aggregator.Day, "min_weeks": aggregator.Week, "min_months": aggregator.Month,
}

func (b *body) term(defaults api.Params) (aggregator.Term, error) {
	fields := api.Params{}
	minSteps := map[aggregator.Step]int{}
	maps.Copy(fields, defaults)
	err := b.eachField(exampleTerm, func(name string) error {
		if step, isMinSteps := minStepsFields[name]; isMinSteps {
			count, err := b.countField(name)
			if count > 0 {
				minSteps[step] = count
			}
			return err
		}
		if name == "widen" {
			isNull := b.decoder.PeekKind() == 'n'
			widen, err := b.booleanField(name)
			if !isNull {
				fields[name] = []string{strconv.FormatBool(widen)}
			}
			return err
		}
		if name == api.ConnectedParam.Name {
			return api.ErrNoConnectedWindow
		}
		if name != "event" && !api.IsEdge(name) {
			return api.Errorf(api.BadRequest, `unknown field %.64q; `+
				`a term takes "last", "from", "to", "period", "widen", "event", and "min_days", "min_weeks" or "min_months"`, name)
		}
		text, given, err := b.optional('"', `a string for "`+name+`"`)
		if !given || err != nil {
			return err
		}
		if text == "" {
			return api.Errorf(api.EmptyValueCode(name), "the field %q is empty; give it a value or leave it out", name)
		}
		fields[name] = []string{text}
		return nil
	})
	if err != nil {
		return aggregator.Term{}, err
	}
	if len(minSteps) > 1 {
		return aggregator.Term{}, api.Errorf(api.BadRequest,
			`a term takes only one of "min_days", "min_weeks" and "min_months"; give each a term of its own`)
	}
	window, err := fields.Window()
	for step, count := range minSteps {
		window = window.AtLeast(count, step)
	}
	return aggregator.Term{Event: fields.Event(), Window: window}, err
}

// countField returns 0 for null.
func (b *body) countField(name string) (int, error) {
	text, given, err := b.optional('0', `a whole number for "`+name+`"`)
	if !given || err != nil {
		return 0, err
	}
	return api.ParseInt(name, text, 1)
}
