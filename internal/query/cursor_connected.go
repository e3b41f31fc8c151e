package query

import "github.com/rollcall/rollcall/internal/ident"

// ConnectedCursor is where a listing of connected users stands. They are listed in an order
// that depends on their IDs alone, so the last ID of a page says where the next begins.
type ConnectedCursor struct {
	Event  string `json:"connected"`
	Filter Filter `json:"g,omitzero"`
	After  string `json:"after"`
	// Count is that of the first page.
	Count int `json:"c"`
}

func (c ConnectedCursor) String() string { return encodeCursor(c) }

// ParseConnectedCursor reports false for any other text, such as the cursor of a window of time.
func ParseConnectedCursor(text string) (c ConnectedCursor, isValid bool) {
	isValid = decodeCursor(text, &c) && ident.CheckSelector(c.Event) == nil && ident.Check(c.After) == nil && c.Count >= 0
	return c, isValid
}
