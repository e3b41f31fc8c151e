package httpapi_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func (s *service) expectSession(target, body, want string) {
	s.t.Helper()
	if r := s.expect(http.StatusOK, "POST /v1/sessions/"+target, body); r.text != want {
		s.t.Errorf("session %s with %s = %s, want %s", target, body, r.text, want)
	}
}

func TestASessionHoldsItsUsersUntilTheyLeaveOrItIsDeleted(t *testing.T) {
	s := newService(t)
	s.expectSession("a", `{"ttl":"1d","join":[{"ids":[7,"ann","null"]},{"event":"room:1","ids":[18446744073709551617]}]}`, `{"new":true,"seq":1}`)
	s.expectSession("b?exact=true", `{"join":[{"event":null,"ids":["7","None"]}]}`, `{"new":true,"seq":1}`)
	s.expectActive("connected=true", "7", "None", "ann")
	s.expectActive("connected=true&event=room:1", "18446744073709551617")

	s.expectSession("a", "", `{"new":false,"seq":2}`)
	s.expectSession("a", " {}\n", `{"new":false,"seq":3}`)
	s.expectSession("a", `{"ttl":null,"join":null,"leave":[{"ids":["7","ann","stranger"]}]}`, `{"new":false,"seq":4}`)
	s.expectActive("connected=true", "7", "None")

	s.expect(http.StatusNoContent, "DELETE /v1/sessions/b", "")
	s.expect(http.StatusNoContent, "DELETE /v1/sessions/b", "")
	s.expectActive("connected=true")
	s.expectActive("last=5m", "7", "None", "ann")
	s.expectSession("b", `{"join":[],"leave":[{"ids":[]}]}`, `{"new":true,"seq":1}`)
}

func TestOddNamesAreSessionsOfTheirOwn(t *testing.T) {
	s := newService(t)
	for _, want := range []string{`{"new":true,"seq":1}`, `{"new":false,"seq":2}`} {
		for _, name := range []string{"a/b", "a%2Fb", "a+b", "a b", "{meta}", "}", "*", "用户", "..", strings.Repeat("é", 128)} {
			s.expectSession(url.PathEscape(name), "", want)
		}
	}
}

func TestABadSessionRequestIsRefusedWhole(t *testing.T) {
	s := newService(t)
	const bob = `{"join":[{"ids":["bob"]}],`
	for _, c := range []struct{ route, body, code, mention string }{
		{"POST /v1/sessions/", "", "bad_request", "cannot name a session"},
		{"POST /v1/sessions/a/b", "", "bad_request", "%2F"},
		{"POST /v1/sessions/%FF", "", "bad_request", "UTF-8"},
		{"DELETE /v1/sessions/null", "", "bad_request", "missing value"},
		{"DELETE /v1/sessions/s?event=room", "", "bad_request", "event"},
		{"DELETE /v1/sessions/s", `{"leave":[]}`, "bad_request", "no body"},
		{"POST /v1/sessions/s?ttl=5s", "", "bad_request", "ttl"},
		{"POST /v1/sessions/s", bob + `"ttl":"4s"}`, "bad_request", "5s to 24h"},
		{"POST /v1/sessions/s", bob + `"ttl":"25h"}`, "bad_request", "5s to 24h"},
		{"POST /v1/sessions/s", bob + `"ttl":"0s"}`, "bad_request", "60s"},
		{"POST /v1/sessions/s", bob + `"ttl":60}`, "bad_request", `"60s"`},
		{"POST /v1/sessions/s", bob + `"ids":[1]}`, "bad_request", `unknown field "ids"`},
		{"POST /v1/sessions/s", bob + `"join":[]}`, "bad_request", "duplicate"},
		{"POST /v1/sessions/s", bob + `"leave":{"ids":[1]}}`, "bad_request", `an array for "leave"`},
		{"POST /v1/sessions/s", bob + `"leave":["ann"]}`, "bad_request", "an object"},
		{"POST /v1/sessions/s", bob + `"leave":[{"event":"room"}]}`, "bad_request", `"ids" is missing`},
		{"POST /v1/sessions/s", bob + `"leave":[{"event":"","ids":[1]}]}`, "bad_request", "event"},
		{"POST /v1/sessions/s", bob + `"leave":[{"event":"room:*","ids":[1]}]}`, "bad_request", "room:*"},
		{"POST /v1/sessions/s", bob + `"leave":[{"ids":[1],"at":null}]}`, "bad_request", `unknown field "at"`},
		{"POST /v1/sessions/s", bob + `"leave":[{"ids":["bob"]}]}`, "bad_request", "both joins and leaves"},
		{"POST /v1/sessions/s", bob + `"leave":[{"ids":[1.5]}]}`, "bad_id", "1.5"},
		{"POST /v1/sessions/s", `{"join":[{"ids":["bob",null]}]}`, "bad_id", "null"},
		{"POST /v1/sessions/s", bob, "bad_request", "not valid JSON"},
		{"POST /v1/sessions/s", `{} {}`, "bad_request", "one value"},
	} {
		s.send(c.route, c.body).expectRefusal(t, http.StatusBadRequest, c.code, c.mention)
	}
	tooMany := bob + `"leave":[{"ids":[` + strings.Repeat("1,", 99_999) + `1]}]}`
	s.send("POST /v1/sessions/s", tooMany).expectRefusal(t, http.StatusRequestEntityTooLarge, "too_large", "100000 IDs")

	s.expectActive("last=5m")
	s.expectSession("s", "", `{"new":true,"seq":1}`)
	s.expectActive("connected=true")
}
