package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/calendar"
)

const (
	exampleAck = `{"ack":["TOKEN"]}`
	maxAcks    = 10_000
	// maxArrivalWaits bounds the requests that wait for arrivals at once.
	maxArrivalWaits = 1024
)

// takeArrivals takes no slot of the gate, since it may wait for minutes.
func (h handlers) takeArrivals(c *gin.Context) error {
	request, err := h.readArrivalsRequest(c)
	if err != nil {
		return err
	}
	// The first look does not wait. So the acknowledgements are in Redis before a shutdown can end the request.
	first := request.options
	first.Wait = 0
	var arrivals []aggregator.Arrival
	err = withTimeLimit(checkRedis, func(c *gin.Context) (err error) {
		if request.onlyAcknowledges {
			return h.agg.AckArrivals(c.Request.Context(), request.group, first.Ack)
		}
		arrivals, err = h.agg.TakeArrivals(c.Request.Context(), request.group, first)
		return err
	})(c)
	if err == nil && len(arrivals) == 0 && request.options.Wait > 0 && !request.onlyAcknowledges {
		arrivals, err = h.awaitArrivals(c, request)
	}
	if err != nil {
		return err
	}
	return replyWithResult(c, api.Arrivals{Arrivals: arrivals})
}

// awaitArrivals outlasts the server's time limit, and returns none when the server begins to shut down.
func (h handlers) awaitArrivals(c *gin.Context, request arrivalsRequest) ([]aggregator.Arrival, error) {
	if !h.arrivalWaits.TryAcquire(1) {
		return nil, api.Errorf(api.Busy, "%d requests are waiting for arrivals already; run fewer consumers, or use another server",
			maxArrivalWaits)
	}
	defer h.arrivalWaits.Release(1)
	ctx, cancel := h.shutdowns.bound(c.Request.Context())
	defer cancel()

	options := request.options
	options.Ack = nil
	if limit, limited := timeLimitOf(ctx); limited {
		deadline := time.Now().Add(options.Wait + limit.work)
		if http.NewResponseController(c.Writer).SetWriteDeadline(deadline.Add(limit.reply)) != nil {
			// Middleware hides the connection, so the reply must come within the server's own deadline.
			deadline = request.began.Add(limit.work)
			options.Wait = waitWithin(options.Wait, deadline)
		}
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if deadline, limited := c.Request.Context().Deadline(); limited { // as under http.TimeoutHandler
		options.Wait = waitWithin(options.Wait, deadline)
	}
	arrivals, err := h.agg.TakeArrivals(ctx, request.group, options)
	if errors.Is(err, context.Canceled) {
		return nil, nil
	}
	return arrivals, err
}

// waitWithin shortens a wait, so that there is time for the last look and the reply.
func waitWithin(wait time.Duration, deadline time.Time) time.Duration {
	return max(0, min(wait, time.Until(deadline)/2))
}

func (h handlers) deleteArrivalGroup(c *gin.Context) error {
	if _, err := h.onlyParams(c); err != nil {
		return err
	}
	group, err := pathEnd(c, "group", api.BadRequest)
	if err != nil {
		return err
	}
	if err := h.agg.DeleteArrivalGroup(c.Request.Context(), group); err != nil {
		return err
	}
	c.Status(http.StatusNoContent)
	return nil
}

// arrivalsRequest is a POST /v1/arrivals/{group}.
type arrivalsRequest struct {
	began            time.Time
	group            string
	options          aggregator.ArrivalOptions
	onlyAcknowledges bool // the limit is 0
}

func (h handlers) readArrivalsRequest(c *gin.Context) (request arrivalsRequest, err error) {
	request.began = time.Now()
	request.group, err = pathEnd(c, "group", api.BadRequest)
	if err != nil {
		return request, err
	}
	p, err := api.ReadParams(c.Request.URL.RawQuery, "event", "gap", "wait", "limit", "lease")
	if err != nil {
		return request, err
	}
	request.options, err = arrivalOptionsOf(p)
	if err != nil {
		return request, err
	}

	body, err := h.readBody(c.Request)
	if err != nil {
		return request, err
	}
	defer body.release()
	request.options.Ack, err = body.decodeAcks()
	if err != nil {
		return request, err
	}
	request.onlyAcknowledges = p.Get("limit") != "" && request.options.Limit == 0
	if request.onlyAcknowledges && request.options.Ack == nil {
		return request, api.Errorf(api.BadRequest, "limit=0 only acknowledges; send a body such as %s, or raise the limit",
			exampleAck)
	}
	return request, nil
}

func arrivalOptionsOf(p api.Params) (options aggregator.ArrivalOptions, err error) {
	options.Event = p.Get("event")
	// The aggregator would take a gap or a lease of zero for one that is left out.
	options.Gap, err = durationParam(p, "gap", time.Nanosecond, "a positive duration such as 30m")
	if err != nil {
		return options, err
	}
	options.Lease, err = durationParam(p, "lease", time.Nanosecond, "a positive duration such as 60s")
	if err != nil {
		return options, err
	}
	options.Wait, err = durationParam(p, "wait", 0, "a duration such as 30s")
	if err != nil {
		return options, err
	}
	options.Wait = min(options.Wait, api.MaxArrivalsWait)
	if text := p.Get("limit"); text != "" {
		options.Limit, err = api.ParseInt("limit", text, 0)
	}
	return options, err
}

// durationParam returns 0 for a parameter that is absent.
func durationParam(p api.Params, name string, minimum time.Duration, wanted string) (time.Duration, error) {
	text := p.Get(name)
	if text == "" {
		return 0, nil
	}
	duration, err := calendar.ParseDuration(text)
	if err != nil || duration < minimum {
		return 0, api.Errorf(api.BadRequest, "%s is %.64q; use %s", name, text, wanted)
	}
	return duration, nil
}

// decodeAcks returns nil unless the body has a list of tokens, which may be empty.
func (b *body) decodeAcks() (tokens []string, err error) {
	if strings.TrimSpace(b.text) == "" {
		return nil, nil
	}
	b.example = exampleAck
	err = b.eachField(exampleAck, func(name string) error {
		if name != "ack" {
			return api.Errorf(api.BadRequest, `unknown field %.64q; `+
				`the body takes only "ack", and the rest goes in the query string`, name)
		}
		if b.decoder.PeekKind() != '[' {
			_, _, err := b.optional('n', `an array for "ack", as in `+exampleAck)
			return err
		}
		tokens = []string{}
		return b.eachElement(func() error {
			if len(tokens) == maxAcks {
				return api.Errorf(api.TooLarge, "the body holds over %d tokens; split it into several requests", maxAcks)
			}
			if b.decoder.PeekKind() != '"' {
				return b.unexpected(api.BadRequest, "the token of an arrival, which is a string")
			}
			token, err := b.scalar()
			tokens = append(tokens, token)
			return err
		})
	})
	return tokens, b.firstFault(err)
}
