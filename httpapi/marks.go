package httpapi

import (
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/wire"
)

func (a api) markMany(c *gin.Context) error {
	params, err := readParams(c, "sync")
	if err != nil {
		return err
	}
	sync, err := params.boolean("sync")
	if err != nil {
		return err
	}
	body, err := a.readBody(c.Request)
	if err != nil {
		return err
	}
	defer body.release()
	batch, err := body.decodeMarks()
	if err != nil {
		if body.badID != nil {
			_ = a.agg.MarkBatch(batch...) // refuses the empty ID, so that Stats counts these marks as refused
		}
		return err
	}
	if sync {
		return a.deliver(c, len(body.ids), batch...)
	}
	if err := a.agg.MarkBatch(batch...); err != nil {
		return err
	}
	replyAccepted(c, http.StatusAccepted, len(body.ids))
	return nil
}

func (a api) markOne(c *gin.Context) error {
	params, err := readParams(c, "event", "sync")
	if err != nil {
		return err
	}
	sync, err := params.boolean("sync")
	if err != nil {
		return err
	}
	if err := a.refuseBody(c.Request); err != nil {
		return err
	}
	id, err := pathID(c)
	if err != nil {
		return err
	}
	if sync {
		return a.deliver(c, 1, aggregator.Marks{Event: params.event(), IDs: []string{id}})
	}
	event, err := a.agg.Event(params.event())
	if err != nil {
		return err
	}
	if err := event.MarkString(id); err != nil {
		return err
	}
	replyAccepted(c, http.StatusAccepted, 1)
	return nil
}

func (a api) deliver(c *gin.Context, count int, batch ...aggregator.Marks) error {
	// The time limit is set here and not on the routes, so that a mark without sync does not pay for it.
	return inTime(stillPending, func(c *gin.Context) error {
		if err := a.agg.MarkBatchSync(c.Request.Context(), batch...); err != nil {
			return err
		}
		replyAccepted(c, http.StatusOK, count)
		return nil
	})(c)
}

func (a api) flush(c *gin.Context) error {
	if _, err := readParams(c); err != nil {
		return err
	}
	if err := a.refuseBody(c.Request); err != nil {
		return err
	}
	if err := a.agg.Flush(c.Request.Context()); err != nil {
		return err
	}
	c.JSON(http.StatusOK, wire.Status{Status: "flushed"})
	return nil
}

var (
	jsonContentType = []string{"application/json; charset=utf-8"}
	acceptedOne     = acceptedJSON(1)
)

// replyAccepted bypasses c.JSON, whose reflection would cost more than the mark did.
func replyAccepted(c *gin.Context, status, count int) {
	reply := acceptedOne
	if count != 1 {
		reply = acceptedJSON(count)
	}
	c.Writer.Header()["Content-Type"] = jsonContentType
	c.Writer.WriteHeader(status)
	_, _ = c.Writer.Write(reply) // fails only when the client has left
}

func acceptedJSON(count int) []byte {
	return []byte(`{"accepted":` + strconv.Itoa(count) + `}`)
}
