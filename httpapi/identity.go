package httpapi

import (
	"math"
	"reflect"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
)

// Identity finds the user behind a request in the app's own authentication.
// Get one from [FromContext] or [FromFunc].
//
// An ID may be of any integer type, a string or a [fmt.Stringer]. A request is
// anonymous if its ID is nil, "" or a placeholder such as the zero UUID; see
// [aggregator.Marks]. Any other type, such as the float64 of a decoded
// JWT claim, marks nobody: the aggregator counts it and logs it once.
type Identity struct {
	find func(*gin.Context) user
}

// FromContext reads the ID that authentication stored with c.Set(key, id).
func FromContext(key any) Identity {
	return Identity{find: func(c *gin.Context) user {
		id, _ := c.Get(key)
		// These are the most common, and need no reflection.
		switch id := id.(type) {
		case nil:
			return user{}
		case int:
			return numbered(int64(id))
		case int64:
			return numbered(id)
		case string:
			return named(id)
		}
		return userOf(id)
	}}
}

// FromFunc reads the ID with find, which reports false for an anonymous
// request. It may be called both before and after authentication has run, so
// a panic in it, as from c.MustGet, also counts as anonymous.
func FromFunc[ID any](find func(*gin.Context) (ID, bool)) Identity {
	return Identity{find: func(c *gin.Context) user {
		defer func() { _ = recover() }()
		if id, ok := find(c); ok {
			return userOf(id)
		}
		return user{}
	}}
}

// user is the ID of a request. It is not simply an any, since making one of a
// number or a string allocates. The zero value is anonymous.
type user struct {
	known  bool
	number int64
	text   string
	other  any // what is left to the aggregator to convert or refuse
}

func numbered(id int64) user { return user{known: true, number: id} }

func named(id string) user { return user{known: id != "" && !ident.IsPlaceholder(id), text: id} }

// userOf reads an ID as [aggregator.Event.MarkValue] does.
func userOf[ID any](id ID) user {
	switch value := reflect.ValueOf(id); {
	case value.CanInt():
		return numbered(value.Int())
	case value.CanUint() && value.Uint() <= math.MaxInt64:
		return numbered(int64(value.Uint()))
	case value.CanUint():
		return user{known: true, other: id}
	case value.Kind() == reflect.String:
		return named(value.String())
	case !value.IsValid():
		return user{}
	}
	if text, ok := ident.StringOf(id); ok {
		return named(text)
	}
	return user{known: true, other: id}
}

func (u *user) markIn(event *aggregator.Event) error {
	switch {
	case u.text != "":
		return event.MarkString(u.text)
	case u.other != nil:
		return event.MarkValue(u.other)
	}
	return event.Mark(u.number)
}
