package httpapi

import (
	"context"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/wire"
)

const theErase = "the erase"

var stillErasing = unfinished(theErase)

// forget refuses the parameter "event" too: whoever sends it expects the user to stay in other events.
func (a api) forget(c *gin.Context) error {
	if _, err := a.onlyParams(c); err != nil {
		return err
	}
	id, err := pathID(c)
	if err != nil {
		return err
	}
	return finish(c, theErase, func(ctx context.Context) (any, error) { return a.erase(ctx, "", []string{id}) }, nil)
}

// forgetMany, like forget, refuses "event" in the query string.
func (a api) forgetMany(c *gin.Context) error {
	if _, err := readParams(c); err != nil {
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
	return operate(c, theErase, func(ctx context.Context) (any, error) { return a.erase(ctx, name, ids) })
}

func (a api) erase(ctx context.Context, event string, ids []string) (reply any, err error) {
	known, err := a.agg.Erase(ctx, event, ids)
	return http.Header{wire.ErasedHeader: {strconv.Itoa(known)}}, err
}

// decodeErase returns no event only if the body has no such field. An empty
// or null one is usually an unset variable, and must not come to mean every event.
func (b *body) decodeErase() (ids []string, event string, err error) {
	b.example = exampleBody
	ids, err = b.objectWithIDs(func(name string) (err error) {
		if name != "event" {
			return wire.Errorf(wire.BadRequest, `unknown field %.64q; an erase takes "ids" and "event"`, name)
		}
		if event, _, err = b.optional('"', `a string for "event"`); err != nil {
			return err
		}
		if event == "" {
			return wire.Errorf(wire.BadRequest, `"event" is empty or null; name one event, or leave the field out to erase from all events`)
		}
		return ident.CheckEvent(event)
	})
	return ids, event, b.firstFault(err)
}
