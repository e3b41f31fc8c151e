package ident

import (
	"fmt"
	"reflect"
)

// StringOf returns the text of an ID that is a fmt.Stringer. It reports false
// for any other value, for a nil pointer, and if String panics.
func StringOf(id any) (text string, ok bool) {
	stringer, isStringer := id.(fmt.Stringer)
	value := reflect.ValueOf(id)
	if !isStringer || (value.Kind() == reflect.Pointer && value.IsNil()) {
		return "", false
	}
	defer func() { ok = recover() == nil }() // marking never panics, whatever String does
	return stringer.String(), true
}
