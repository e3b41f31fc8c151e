package httpapi_test

import "testing"

func TestAnEraseSaysHowManyOfItsIDsItKnew(t *testing.T) {
	s := newOperatedService(t)
	for _, c := range []struct{ route, body, want string }{
		{"DELETE /v1/users/nobody-here", "", "0"},
		{"DELETE /v1/users/ann", "", "1"},
		{"DELETE /v1/users/ann", "", "1"},
		{"POST /v1/forget", `{"ids":[1,3],"event":"a"}`, "1"},
		{"POST /v1/forget", `{"ids":[1,2,2,"ann","stranger"]}`, "3"},
	} {
		if got := s.expect(204, c.route, c.body).header.Get("Rollcall-Erased"); got != c.want {
			t.Errorf("%s %s: Rollcall-Erased is %q, want %s", c.route, c.body, got, c.want)
		}
	}
	s.expectActive("event=*")
}
