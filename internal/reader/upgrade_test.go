package reader_test

import (
	"testing"

	"github.com/rollcall/rollcall/internal/reader"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/storetest"
)

// A lane that was filled in format 1 and an empty one both stand at the journal's start.
func TestPagesFromBeforeAnUpgradeAreNotServedOnceRedisHasLostThem(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		s, _ := storetest.Open(server.Client(), store.Format1)
		storetest.Write(t, s, marks("active", noon, "1"))
		must(t, s.SetFormat2(t.Context()))
		r := reader.New(s, 1<<20)
		storetest.WantAnswer(t, r, "active", noon, "1")

		server.Do("FLUSHALL")
		storetest.Write(t, s, marks("active", noon, "2"))
		storetest.WantAnswer(t, r, "active", noon, "2")
	})
}
