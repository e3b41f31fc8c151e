package httpapi

import (
	"io"
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// queryHandler serves a route of the table that has a Query.
func (h handlers) queryHandler(route *api.Route) gin.HandlerFunc {
	cure := checkRedis
	if route.HasWindow() {
		cure = askForLess
	}
	return sameOrigin(withTimeLimit(cure, func(c *gin.Context) error { return h.serveQuery(c, route) }))
}

// withBodyFromQuery has a query that takes a body serve a GET, which brings the body as a parameter.
func withBodyFromQuery(query gin.HandlerFunc) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		params, err := api.ParseQuery(c.Request.URL.RawQuery)
		if err != nil {
			return err
		}
		if len(params[api.BodyParam]) != 1 {
			return api.Errorf(api.BadRequest, "a GET to this route needs the parameter %q once, with the JSON that a POST sends",
				api.BodyParam)
		}
		body := params.Get(api.BodyParam)
		params.Del(api.BodyParam)

		original := c.Request
		defer func() { c.Request = original }() // the app's middleware goes on with it
		c.Request = original.Clone(original.Context())
		c.Request.URL.RawQuery = params.Encode()
		c.Request.Body = io.NopCloser(strings.NewReader(body))
		c.Request.ContentLength = int64(len(body))
		query(c)
		return nil
	})
}

// serveQuery keeps its slot, and its body's share of memory, until the reply is written.
// A large reply takes memory too.
func (h handlers) serveQuery(c *gin.Context, route *api.Route) error {
	ctx := c.Request.Context()
	request, err := route.ReadRequest(h.agg, c.Request.URL.RawQuery)
	if err != nil {
		return err
	}
	if route.TakesUsers {
		body, err := h.readBody(c.Request)
		if err != nil {
			return err
		}
		defer body.release()
		request.IDs, err = body.decodeIDs()
		if err != nil {
			return err
		}
	}

	switch {
	case route.IsLight != nil && route.IsLight(request) && !request.Params.HasFilter():
	case route.SharesSlot:
		question := questionOf(request)
		if err := h.counts.enter(ctx, question); err != nil {
			return err
		}
		defer h.counts.leave(question)
	default:
		if err := h.gate.enter(ctx); err != nil {
			return err
		}
		defer h.gate.leave()
	}

	result, err := route.Query.Serve(ctx, request)
	if err != nil {
		return err
	}
	return replyWithResult(c, result)
}

func replyWithResult(c *gin.Context, result any) error {
	encoded, err := api.Marshal(result)
	if err != nil {
		return err
	}
	writeJSON(c, http.StatusOK, encoded)
	return nil
}

var jsonContentType = []string{"application/json; charset=utf-8"}

func writeJSON(c *gin.Context, status int, encoded []byte) {
	c.Writer.Header()["Content-Type"] = jsonContentType
	c.Writer.WriteHeader(status)
	_, _ = c.Writer.Write(encoded) // fails only when the client has left
}
