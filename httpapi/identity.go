package httpapi

import "github.com/gin-gonic/gin"

// Identity finds the user behind a request in the app's own authentication.
// Get one from [FromContext] or [FromFunc].
//
// An ID may be of any integer type, a string or a [fmt.Stringer]; nil and ""
// mean an anonymous request. Any other type, such as the float64 of a decoded
// JWT claim, marks nobody: the aggregator counts it and logs it once.
type Identity struct {
	find func(*gin.Context) any
}

// FromContext reads the ID that authentication stored with c.Set(key, id).
func FromContext(key any) Identity {
	return Identity{find: func(c *gin.Context) any {
		id, _ := c.Get(key)
		return id
	}}
}

// FromFunc reads the ID with find, which reports false for an anonymous
// request. It may be called both before and after authentication has run, so
// a panic in it, as from c.MustGet, also counts as anonymous.
func FromFunc[ID any](find func(*gin.Context) (ID, bool)) Identity {
	return Identity{find: func(c *gin.Context) any {
		defer func() { _ = recover() }()
		if id, ok := find(c); ok {
			return id
		}
		return nil
	}}
}

func (i Identity) of(c *gin.Context) (id any, known bool) {
	if i.find == nil {
		return nil, false
	}
	id = i.find(c)
	return id, id != nil && id != ""
}
