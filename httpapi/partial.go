package httpapi

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/intake"
)

// markPartly takes the IDs that refusals does not hold, as far as the aggregator can.
func (a handlers) markPartly(c *gin.Context, batch []aggregator.Marks, refusals *intake.Refusals, sync bool) error {
	items, ids := make([]intake.Item, len(batch)), 0
	for i, marks := range batch {
		items[i] = intake.Item(marks)
		ids += len(marks.IDs)
	}
	if !sync {
		if err := a.marker.MarkPartly(items, refusals); err != nil {
			return err
		}
		replyPartial(c, http.StatusAccepted, ids, items, refusals)
		return nil
	}
	return inTime(stillPending, func(c *gin.Context) error {
		if err := a.marker.MarkPartlySync(c.Request.Context(), items, refusals); err != nil {
			return err
		}
		replyPartial(c, http.StatusOK, ids, items, refusals)
		return nil
	})(c)
}

// replyPartial writes the list as it goes, since it can be forty times as long as the request.
func replyPartial(c *gin.Context, status, ids int, items []intake.Item, refusals *intake.Refusals) {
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
