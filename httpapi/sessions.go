package httpapi

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
)

const exampleSession = `{"ttl":"60s","join":[{"event":"room:1","ids":["ann"]}]}`

func (h handlers) updateSession(c *gin.Context) error {
	options, err := readMarkOptions(c, "exact")
	if err != nil {
		return err
	}
	name, err := pathEnd(c, "session name", api.BadRequest)
	if err != nil {
		return err
	}
	body, err := h.readBody(c.Request)
	if err != nil {
		return err
	}
	defer body.release()
	update, err := body.decodeSessionUpdate()
	if err != nil {
		return h.refuse(err, len(body.ids))
	}
	update.Exact = options.exact
	session, err := h.agg.UpdateSession(c.Request.Context(), name, update)
	if err != nil {
		return err
	}
	replyJSON(c, session)
	return nil
}

func (h handlers) endSession(c *gin.Context) error {
	if _, err := h.onlyParams(c); err != nil {
		return err
	}
	name, err := pathEnd(c, "session name", api.BadRequest)
	if err != nil {
		return err
	}
	if err := h.agg.EndSession(c.Request.Context(), name); err != nil {
		return err
	}
	c.Status(http.StatusNoContent)
	return nil
}

// decodeSessionUpdate takes an empty body for an update that only renews the session.
func (b *body) decodeSessionUpdate() (update aggregator.SessionUpdate, err error) {
	if strings.TrimSpace(b.text) == "" {
		return update, nil
	}
	b.example = exampleSession
	err = b.eachField(exampleSession, func(name string) (err error) {
		switch name {
		case "ttl":
			update.TTL, err = b.durationField(name, "60s")
		case "join":
			update.Join, err = b.sessionUsersField(name)
		case "leave":
			update.Leave, err = b.sessionUsersField(name)
		default:
			err = api.Errorf(api.BadRequest, `unknown field %.64q; a session takes "ttl", "join" and "leave"`, name)
		}
		return err
	})
	return update, b.firstFault(err)
}

// sessionUsersField reads an array of {"event","ids"} objects, or null.
func (b *body) sessionUsersField(name string) (list []aggregator.SessionUsers, err error) {
	if b.decoder.PeekKind() != '[' {
		_, _, err := b.optional('n', `an array for "`+name+`", as in `+exampleSession)
		return nil, err
	}
	err = b.eachElement(func() error {
		if len(list) == maxBodyIDs {
			return errTooManyObjects
		}
		users, err := b.sessionUsers()
		list = append(list, users)
		return err
	})
	return list, err
}

func (b *body) sessionUsers() (users aggregator.SessionUsers, err error) {
	users.IDs, err = b.objectWithIDs(func(name string) error {
		if name != "event" {
			return api.Errorf(api.BadRequest, `unknown field %.64q; an item of "join" or "leave" takes "event" and "ids"`,
				name)
		}
		literal, err := b.literal()
		if err != nil || literal == "null" {
			return err
		}
		users.Event, err = parseEvent(literal)
		return err
	})
	return users, err
}
