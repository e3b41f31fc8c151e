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
	find finder
}

// finder returns a request's user. An ID that is neither a text nor fits an int64
// is returned as other, and left to the aggregator to convert or refuse.
type finder func(*gin.Context) (u user, other any)

// FromContext reads the ID that authentication stored with c.Set(key, id).
func FromContext(key any) Identity { return Identity{find: contextFinder(key)} }

//go:noinline // or else the compiler copies the closure, and inlines nothing in the copy
func contextFinder(key any) finder {
	return func(c *gin.Context) (user, any) {
		id, _ := c.Get(key)
		// These are the most common, and need no reflection.
		switch id := id.(type) {
		case nil:
			return user{}, nil
		case int:
			return numbered(int64(id)), nil
		case int64:
			return numbered(id), nil
		case string:
			return named(id), nil
		}
		return userOf(id)
	}
}

// FromFunc reads the ID with find, which reports false for an anonymous
// request. It may be called both before and after authentication has run, so
// a panic in it, as from c.MustGet, also counts as anonymous.
func FromFunc[ID any](find func(*gin.Context) (ID, bool)) Identity {
	return Identity{find: func(c *gin.Context) (user, any) {
		defer func() { _ = recover() }()
		if id, ok := find(c); ok {
			return userOf(id)
		}
		return user{}, nil
	}}
}

// user is the ID of a request. It is not simply an any, since making one of a number or a string allocates.
// With more than four words it would not stay in registers, which slows Track by a fifth. The zero value is anonymous.
type user struct {
	known  bool
	number int64
	text   string
}

func numbered(id int64) user { return user{known: true, number: id} }

func named(id string) user { return user{known: id != "" && !ident.IsPlaceholder(id), text: id} }

// userOf reads an ID as [aggregator.Event.MarkValue] does.
func userOf[ID any](id ID) (u user, other any) {
	switch value := reflect.ValueOf(id); {
	case value.CanInt():
		return numbered(value.Int()), nil
	case value.CanUint() && value.Uint() <= math.MaxInt64:
		return numbered(int64(value.Uint())), nil
	case value.CanUint():
		return user{known: true}, id
	case value.Kind() == reflect.String:
		return named(value.String()), nil
	case !value.IsValid():
		return user{}, nil
	}
	if text, ok := ident.StringOf(id); ok {
		return named(text), nil
	}
	return user{known: true}, id
}

// markUser marks what a finder has returned.
func markUser(event *aggregator.Event, u user, other any) error {
	switch {
	case u.text != "":
		return event.MarkString(u.text)
	case other != nil:
		return event.MarkValue(other)
	}
	return event.Mark(u.number)
}
