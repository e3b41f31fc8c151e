package httpapi

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

// markPartly takes the IDs that refusals does not hold, as far as the aggregator can.
func (a handlers) markPartly(c *gin.Context, batch []aggregator.Marks, refusals *aggregator.Refusals, sync bool) error {
	ids := 0
	for _, marks := range batch {
		ids += len(marks.IDs)
	}
	if !sync {
		if err := a.agg.MarkPartial(refusals, batch...); err != nil {
			return err
		}
		replyPartial(c, http.StatusAccepted, ids, batch, refusals)
		return nil
	}
	return inTime(stillPending, func(c *gin.Context) error {
		if err := a.agg.MarkPartialSync(c.Request.Context(), refusals, batch...); err != nil {
			return err
		}
		replyPartial(c, http.StatusOK, ids, batch, refusals)
		return nil
	})(c)
}

// replyPartial writes the list as it goes, since it can be forty times as long as the request.
func replyPartial(c *gin.Context, status, ids int, items []aggregator.Marks, refusals *aggregator.Refusals) {
	c.Writer.Header()["Content-Type"] = jsonContentType
	c.Writer.WriteHeader(status)
	out := bufio.NewWriter(c.Writer) // fails only when the client has left
	fmt.Fprintf(out, `{"accepted":%d,"refused":[`, ids-refusals.Len())
	position, separator := 0, ""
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
