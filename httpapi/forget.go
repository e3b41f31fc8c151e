package httpapi

import (
	"context"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/ident"
)

const theErase = "the erase"

var stillErasing = unfinished(theErase)

// forget has the server's time limit, unless the client follows its progress.
func (h handlers) forget(c *gin.Context) error {
	if wantsProgress(c) {
		return withoutTimeLimit(h.forgetOne)(c)
	}
	return withTimeLimit(stillErasing, h.forgetOne)(c)
}

// forgetOne refuses the parameter "event" too: whoever sends it expects the user to stay in other events.
func (h handlers) forgetOne(c *gin.Context) error {
	if _, err := h.onlyParams(c); err != nil {
		return err
	}
	id, err := pathID(c)
	if err != nil {
		return err
	}
	return h.erase(c, "", []string{id})
}

// forgetMany, like forgetOne, refuses "event" in the query string.
func (h handlers) forgetMany(c *gin.Context) error {
	if _, err := api.ReadParams(c.Request.URL.RawQuery); err != nil {
		return err
	}
	body, err := readLongBody(c)
	if err != nil {
		return err
	}
	ids, name, err := body.decodeErase()
	if err != nil {
		return err
	}
	return h.erase(c, name, ids)
}

// erase removes users from one event, or from all if event is "".
func (h handlers) erase(c *gin.Context, event string, ids []string) error {
	work := func(ctx context.Context) (api.Erased, error) {
		known, err := h.agg.Erase(ctx, event, ids)
		return api.Erased{Erased: known}, err
	}
	return operate(c, theErase, work, func(c *gin.Context, result api.Erased) {
		c.Header(api.ErasedHeader, strconv.Itoa(result.Erased))
		c.Status(http.StatusNoContent)
	})
}

// decodeErase returns no event only if the body has no such field. An empty
// or null one is usually an unset variable, and must not come to mean every event.
func (b *body) decodeErase() (ids []string, event string, err error) {
	b.example = exampleBody
	ids, err = b.objectWithIDs(func(name string) (err error) {
		if name != "event" {
			return api.Errorf(api.BadRequest, `unknown field %.64q; an erase takes "ids" and "event"`, name)
		}
		event, _, err = b.optional('"', `a string for "event"`)
		if err != nil {
			return err
		}
		if event == "" {
			return api.Errorf(api.BadRequest, `"event" is empty or null; `+
				`name one event, or leave the field out to erase from all events`)
		}
		return ident.CheckEvent(event)
	})
	return ids, event, b.firstFault(err)
}
