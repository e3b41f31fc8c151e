package redisrun

import (
	"fmt"
	"reflect"
	"strings"
)

// Result is a script's reply, or why there is none.
type Result struct {
	Reply Reply
	Err   error
}

// Reply is an array that a script returned.
type Reply []any

// Scan returns the call's error, or else decodes its reply with [Reply.Scan].
func (r Result) Scan(into ...any) error {
	if r.Err != nil {
		return r.Err
	}
	return r.Reply.Scan(into...)
}

// Take is like Scan, but also drops the items that it has decoded.
func (r *Result) Take(into ...any) error {
	err := r.Scan(into...)
	if err == nil {
		r.Reply = r.Reply[len(into):]
	}
	return err
}

// Scan decodes the first items, in order, into pointers to string, int, int64,
// bool, []string, []int64, map[string]string (from keys and values parted by NUL) or Reply.
func (r Reply) Scan(into ...any) error {
	for i, target := range into {
		if i >= len(r) || !decode(r[i], target) {
			return Fail(Refused, fmt.Errorf("item %d of a script's reply does not fit %v", i+1, reflect.TypeOf(target)))
		}
	}
	return nil
}

func decode(item, target any) (fits bool) {
	number, isNumber := item.(int64)
	switch target := target.(type) {
	case *string:
		*target, fits = item.(string)
	case *int64:
		*target = number
		fits = isNumber
	case *int:
		*target = int(number)
		fits = isNumber
	case *bool:
		*target = number != 0
		fits = isNumber
	case *Reply:
		*target, fits = item.([]any)
	case *[]string:
		*target, fits = listOf[string](item)
	case *[]int64:
		*target, fits = listOf[int64](item)
	case *map[string]string:
		var joined string
		joined, fits = item.(string)
		*target = ParseHash(joined)
	}
	return fits
}

// ParseHash reads a hash that a script has returned as one text, with its keys and values parted by NUL.
func ParseHash(text string) map[string]string {
	texts := strings.Split(text, "\x00")
	hash := make(map[string]string, len(texts)/2)
	for ; len(texts) >= 2; texts = texts[2:] {
		hash[texts[0]] = texts[1]
	}
	return hash
}

func listOf[T any](item any) ([]T, bool) {
	items, fits := item.([]any)
	list := make([]T, len(items))
	for i := 0; fits && i < len(items); i++ {
		list[i], fits = items[i].(T)
	}
	return list, fits
}
