package compact_test

import "github.com/rollcall/rollcall/internal/testkit/storetest"

var (
	noon, week  = storetest.Noon, storetest.Week
	marks, must = storetest.Marks, storetest.Must
)
