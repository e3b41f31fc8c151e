// Package testkit has what any test may use: assertions, IDs, and the plain-map
// [Model] that answers are compared with. It imports nothing of rollcall.
//
// Below it, redistest starts servers and checks the storage invariants when a
// test ends, and rig runs rollcall on them.
package testkit

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Must ends the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Get is Must for a call that also returns a value: Get(f())(t).
func Get[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Must(t, err)
		return value
	}
}

// WantError checks that an error is of a kind, and that its message has each of the words.
func WantError(t testing.TB, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("error = %v, want one of kind %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not mention %q", err, word)
		}
	}
}

// SameUsers says how two lists of IDs differ, apart from their order, or returns nil.
func SameUsers(have, want []string) error {
	missing, extra := Without(want, have), Without(have, want)
	if len(have) == len(want) && len(missing) == 0 && len(extra) == 0 {
		return nil
	}
	return fmt.Errorf("%d users, want %d: missing %s, extra %s", len(have), len(want), Some(missing), Some(extra))
}

// Without returns those of the IDs that are not among the others.
func Without(ids, others []string) []string {
	known := make(map[string]bool, len(others))
	for _, id := range others {
		known[id] = true
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return known[id] })
}

// Some describes a list of IDs for a message, by its length and its start.
func Some(ids []string) string {
	return fmt.Sprintf("%d %.40q", len(ids), ids[:min(len(ids), 8)])
}

// Numbers returns count integer IDs in a row.
func Numbers(first, count int) []string { return Spaced(first, 1, count) }

// Spaced returns count integer IDs that are step apart.
func Spaced(first, step, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = strconv.Itoa(first + i*step)
	}
	return ids
}

// Names returns count IDs that are a prefix and a number, such as user0 and user1.
func Names(prefix string, first, count int) []string {
	ids := Numbers(first, count)
	for i := range ids {
		ids[i] = prefix + ids[i]
	}
	return ids
}

// UUIDs returns a distinct UUID for each of count numbers in a row.
func UUIDs(first, count int) []string {
	ids := make([]string, count)
	for i := range ids {
		ids[i] = fmt.Sprintf("%08x-7c1e-4b52-9d3a-%012x", uint32(first+i)*2654435761, first+i)
	}
	return ids
}
