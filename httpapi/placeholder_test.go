package httpapi_test

import (
	"strconv"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

type zeroUUID [16]byte

func (zeroUUID) String() string { return "00000000-0000-0000-0000-000000000000" }

func TestAPlaceholderIsAUserAndIsWarnedOfOnce(t *testing.T) {
	for _, c := range []struct{ id, route, body string }{
		{"undefined", "POST /v1/marks", `{"ids":["undefined"]}`},
		{"None", "POST /v1/marks?sync=true", `{"ids":["None"],"event":"review"}`},
		{"[object Object]", "POST /v1/marks?partial=true", `{"ids":["[object Object]",null]}`},
		{"null", "POST /v1/marks/null", ""},
		{"NaN", "POST /v1/marks/NaN?event=review", ""},
		{zeroUUID{}.String(), "GET /page", ""},
	} {
		t.Run(c.id, func(t *testing.T) {
			core, logs := observer.New(zap.WarnLevel)
			s := newService(t, aggregator.WithLogger(zap.New(core)))
			s.engine.GET("/page", httpapi.Track(s.agg, userID), signIn(zeroUUID{}), servePage)
			s.expect(202, "POST /v1/marks", `{"ids":[0,"ann"],"event":"other"}`)
			s.expect(400, "POST /v1/marks", `{"ids":["undefined",""]}`)
			s.expectStatus(map[string]any{"warnings": nil})

			s.send(c.route, c.body)
			if warned := logs.FilterField(zap.String("id", c.id)).Len(); warned != 1 {
				t.Errorf("the log warns %d times: %v", warned, logs.All())
			}
			s.send(c.route, c.body)
			s.expect(202, "POST /v1/marks/-", "")
			if warned := logs.FilterFieldKey("id").Len(); warned != 1 {
				t.Errorf("after more placeholders, the log warns %d times", warned)
			}
			warnings := s.expect(200, "GET /v1/status", "").Warnings
			if len(warnings) != 1 || warnings[0].Code != "placeholder_id" || !strings.Contains(warnings[0].Message, strconv.Quote(c.id)) {
				t.Errorf("the status warns %+v", warnings)
			}
			if r := s.expect(200, "POST /v1/active/check?event=*", `{"ids":["`+c.id+`"]}`); !r.Active[c.id] {
				t.Errorf("check = %s, want a user", r.text)
			}
		})
	}
}
