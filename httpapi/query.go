package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

// queryHandler serves a route of the table that has a Query.
func (h handlers) queryHandler(route *api.Route) gin.HandlerFunc {
	cure := checkRedis
	if route.HasWindow() {
		cure = askForLess
	}
	serve := withTimeLimit(cure, func(c *gin.Context) error { return h.serveQuery(c, route) })
	if route.Method == http.MethodPost {
		return sameOriginQuery(serve)
	}
	return sameOrigin(serve)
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
