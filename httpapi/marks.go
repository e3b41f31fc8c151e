package httpapi

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/intake"
	"github.com/rollcall/rollcall/internal/wire"
)

func (a api) markMany(c *gin.Context) error {
	// The body is read in spite of a bad parameter, to count the marks that are lost by it.
	sync, refusals, paramsErr := batchParams(c)
	body, err := a.readBody(c.Request)
	if err != nil {
		return cmp.Or(paramsErr, err)
	}
	defer body.release()
	batch, err := body.decodeMarks(refusals)
	switch err = cmp.Or(paramsErr, err); {
	case err != nil:
		return a.refuse(err, len(body.ids))
	case refusals != nil:
		return a.markPartly(c, batch, refusals, sync)
	case sync:
		return a.deliver(c, len(body.ids), batch...)
	}
	if err := a.agg.MarkBatch(batch...); err != nil {
		return err
	}
	replyAccepted(c, http.StatusAccepted, len(body.ids))
	return nil
}

// batchParams returns refusals to add to only if the batch may be taken in part.
func batchParams(c *gin.Context) (sync bool, refusals *intake.Refusals, err error) {
	params, err := readParams(c, "sync", "partial")
	sync, syncErr := params.boolean("sync")
	partial, partialErr := params.boolean("partial")
	if partial {
		refusals = &intake.Refusals{}
	}
	return sync, refusals, cmp.Or(err, syncErr, partialErr)
}

func (a api) markOne(c *gin.Context) error {
	params, err := readParams(c, "event", "sync")
	if err != nil {
		return a.refuse(err, 1)
	}
	sync, err := params.boolean("sync")
	if err != nil {
		return a.refuse(err, 1)
	}
	if err := a.refuseBody(c.Request); err != nil {
		return a.refuse(err, 1)
	}
	id, err := pathID(c)
	if err != nil {
		return a.refuse(err, 1)
	}
	if sync {
		return a.deliver(c, 1, aggregator.Marks{Event: params.event(), IDs: []string{id}})
	}
	event, err := a.agg.Event(params.event())
	if err != nil {
		return a.refuse(err, 1)
	}
	if err := event.MarkString(id); err != nil {
		return err
	}
	replyAccepted(c, http.StatusAccepted, 1)
	return nil
}

// refuse counts marks that bad input kept from the aggregator, which counts only those that it sees. It returns err.
func (a api) refuse(err error, marks int) error {
	if kind := wire.KindOfBadInput(err); kind != nil {
		a.marker.CountRefused(kind, marks)
	}
	return err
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
