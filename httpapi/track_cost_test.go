package httpapi_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
)

const someUUID = "3f2504e0-4f89-41d3-9a0c-0305e82c3301"

func alwaysFinds[ID any](id ID) httpapi.Identity {
	return httpapi.FromFunc(func(*gin.Context) (ID, bool) { return id, true })
}

// eachRepeatedRequest passes on a function that sends one kind of request through Gin and Track.
func eachRepeatedRequest(tb testing.TB, use func(name string, request func())) {
	type memberID uint32
	agg, _ := aggregatortest.New(tb, aggregator.WithFlushInterval(time.Hour))
	tenant, err := agg.Event("tenant:5")
	if err != nil {
		tb.Fatal(err)
	}
	inTenant := httpapi.WithEvent(func(*gin.Context) *aggregator.Event { return tenant })
	for _, c := range []struct {
		name     string
		stored   any
		identity httpapi.Identity
	}{
		{"int", 1234567, userID},
		{"snowflake", int64(1) << 60, userID},
		{"named_uint", memberID(1234567), userID},
		{"uuid", someUUID, userID},
		{"anonymous", nil, userID},
		{"placeholder", "anonymousUser", userID},
		{"func_int", nil, alwaysFinds(1234567)},
		{"func_named_uint", nil, alwaysFinds(memberID(1234567))},
		{"func_uuid", nil, alwaysFinds(someUUID)},
	} {
		keys := map[any]any{"userID": c.stored}
		for i, track := range []gin.HandlerFunc{httpapi.Track(agg, c.identity), httpapi.Track(agg, c.identity, inTenant)} {
			engine := gin.New()
			// c.Set would allocate the map anew for each request.
			engine.GET("/", func(c *gin.Context) { c.Keys = keys }, track)
			// ServeHTTP takes its context from a pool, which the race detector empties at random.
			reused := gin.CreateTestContextOnly(httptest.NewRecorder(), engine)
			reused.Request = httptest.NewRequest(http.MethodGet, "/", nil)
			request := func() { engine.HandleContext(reused) }
			for range 2000 { // until the event has a filter, and any warning is over
				request()
			}
			use(c.name+[]string{"", "_with_event"}[i], request)
		}
	}
}

func TestTrackAllocatesNothingForARepeat(t *testing.T) {
	eachRepeatedRequest(t, func(name string, request func()) {
		if allocations := testing.AllocsPerRun(1000, request); allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	})
}

func BenchmarkTrack(b *testing.B) {
	eachRepeatedRequest(b, func(name string, request func()) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				request()
			}
		})
	})
}
