package httpapi

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

func (h handlers) markMany(c *gin.Context) error {
	// The body is read in spite of a bad parameter, to count the marks that are lost by it.
	options, paramsErr := readMarkOptions(c, "sync", "exact", "partial")
	body, err := h.readBody(c.Request)
	if err != nil {
		return cmp.Or(paramsErr, err)
	}
	defer body.release()
	var refusals *aggregator.Refusals
	if options.partial {
		refusals = &aggregator.Refusals{}
	}
	batch, err := body.decodeMarks(refusals)
	if err := cmp.Or(paramsErr, err); err != nil {
		return h.refuse(err, len(body.ids))
	}
	for i := range batch {
		batch[i].Exact = options.exact
	}
	switch {
	case options.partial:
		return h.markPartly(c, batch, refusals, options.sync)
	case options.sync:
		return h.deliver(c, options.accepted(body.ids), batch...)
	}
	if err := h.agg.MarkBatch(batch...); err != nil {
		return err
	}
	replyAccepted(c, http.StatusAccepted, options.accepted(body.ids))
	return nil
}

// markOptions is the query string of a route that marks.
type markOptions struct {
	event                string
	sync, exact, partial bool
}

func readMarkOptions(c *gin.Context, allowed ...string) (markOptions, error) {
	params, err := api.ReadParams(c.Request.URL.RawQuery, allowed...)
	sync, syncErr := params.ParseBool("sync")
	exact, exactErr := params.ParseBool("exact")
	partial, partialErr := params.ParseBool("partial")
	options := markOptions{event: params.Event(), sync: sync, exact: exact, partial: partial}
	return options, cmp.Or(err, syncErr, exactErr, partialErr)
}

// accepted returns how many IDs of a batch that was taken have been marked.
func (o markOptions) accepted(ids []string) int {
	if o.exact {
		return len(ids)
	}
	return len(ids) - ident.CountPlaceholders(ids)
}

func (h handlers) markOne(c *gin.Context) error {
	options, err := readMarkOptions(c, "event", "sync", "exact")
	if err != nil {
		return h.refuse(err, 1)
	}
	if err := h.refuseBody(c.Request); err != nil {
		return h.refuse(err, 1)
	}
	id, err := pathID(c)
	if err != nil {
		return h.refuse(err, 1)
	}
	accepted := options.accepted([]string{id})
	if options.sync {
		return h.deliver(c, accepted, aggregator.Marks{Event: options.event, IDs: []string{id}, Exact: options.exact})
	}
	event, err := h.agg.Event(options.event)
	if err != nil {
		return h.refuse(err, 1)
	}
	if options.exact {
		err = h.agg.MarkBatch(aggregator.Marks{Event: options.event, IDs: []string{id}, Exact: true})
	} else {
		err = event.MarkString(id)
	}
	if err != nil {
		return err
	}
	replyAccepted(c, http.StatusAccepted, accepted)
	return nil
}

// refuse counts marks that bad input kept from the aggregator, which counts only those that it sees. It returns err.
func (h handlers) refuse(err error, marks int) error {
	if kind := api.KindOfBadInput(err); kind != nil {
		h.agg.CountRefused(kind, marks)
	}
	return err
}

func (h handlers) deliver(c *gin.Context, count int, batch ...aggregator.Marks) error {
	// The time limit is set here and not on the routes, so that a mark without sync does not pay for it.
	return withTimeLimit(stillPending, func(c *gin.Context) error {
		if err := h.agg.MarkBatchSync(c.Request.Context(), batch...); err != nil {
			return err
		}
		replyAccepted(c, http.StatusOK, count)
		return nil
	})(c)
}

func (h handlers) flush(c *gin.Context) error {
	if _, err := api.ReadParams(c.Request.URL.RawQuery); err != nil {
		return err
	}
	if err := h.refuseBody(c.Request); err != nil {
		return err
	}
	if err := h.agg.Flush(c.Request.Context()); err != nil {
		return err
	}
	c.JSON(http.StatusOK, api.Status{Status: "flushed"})
	return nil
}

var acceptedOne = acceptedJSON(1)

// replyAccepted says how many marks were taken. It bypasses c.JSON, whose reflection would cost more than the mark did.
func replyAccepted(c *gin.Context, status, count int) {
	reply := acceptedOne
	if count != 1 {
		reply = acceptedJSON(count)
	}
	writeJSON(c, status, reply)
}

func acceptedJSON(count int) []byte {
	return []byte(`{"accepted":` + strconv.Itoa(count) + `}`)
}

// markPartly takes the IDs that refusals does not hold, as far as the aggregator can.
func (h handlers) markPartly(c *gin.Context, batch []aggregator.Marks, refusals *aggregator.Refusals, sync bool) error {
	ids := 0
	for _, marks := range batch {
		ids += len(marks.IDs)
	}
	if !sync {
		if err := h.agg.MarkPartial(refusals, batch...); err != nil {
			return err
		}
		replyPartial(c, http.StatusAccepted, ids, batch, refusals)
		return nil
	}
	return withTimeLimit(stillPending, func(c *gin.Context) error {
		if err := h.agg.MarkPartialSync(c.Request.Context(), refusals, batch...); err != nil {
			return err
		}
		replyPartial(c, http.StatusOK, ids, batch, refusals)
		return nil
	})(c)
}

// replyPartial lists the IDs that were refused.
// It writes the list as it goes, since it can be forty times as long as the request.
func replyPartial(c *gin.Context, status, ids int, items []aggregator.Marks, refusals *aggregator.Refusals) {
	c.Writer.Header()["Content-Type"] = jsonContentType
	c.Writer.WriteHeader(status)
	out := bufio.NewWriter(c.Writer) // fails only when the client has left
	fmt.Fprintf(out, `{"accepted":%d,"refused":[`, ids-refusals.Len())
	position := 0
	separator := ""
	for i, item := range items {
		for index := range item.IDs {
			if reason := refusals.Reason(position); reason != nil {
				entry, _ := json.Marshal(api.RefusedID{Item: i, Index: index, Error: *api.FailureOf(reason).Error})
				_, _ = out.WriteString(separator)
				_, _ = out.Write(entry)
				separator = ","
			}
			position++
		}
	}
	_, _ = out.WriteString("]}")
	_ = out.Flush()
}
