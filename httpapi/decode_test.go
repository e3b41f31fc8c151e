package httpapi

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/semaphore"

	"github.com/rollcall/rollcall/internal/api"
)

func decodeIDsWith(b *body, text string) ([]string, error) {
	b.ids = b.ids[:0]
	if err := b.fill(&http.Request{Body: io.NopCloser(strings.NewReader(text))}, semaphore.NewWeighted(maxBodyBytes)); err != nil {
		return nil, err
	}
	return b.decodeIDs()
}

func TestIDsAreReadDigitForDigit(t *testing.T) {
	got, err := decodeIDsWith(&body{maxIDs: maxBodyIDs}, ` { "\u0069ds" : [9007199254740993, 18446744073709551616,-100123 , "007","a\/b \"c\"","用\u6237"] } `)
	want := []string{"9007199254740993", "18446744073709551616", "-100123", "007", `a/b "c"`, "用户"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("IDs = %q, %v; want %q", got, err, want)
	}
}

func TestDecodingAllocatesNothingPerID(t *testing.T) {
	text := `{"ids":[` + strings.Repeat(`1234567,"u-9",`, 500) + `0]}`
	b := &body{maxIDs: maxBodyIDs}
	allocations := testing.AllocsPerRun(20, func() {
		if ids, err := decodeIDsWith(b, text); err != nil || len(ids) != 1001 {
			t.Fatalf("decoded %d IDs, %v; want 1001", len(ids), err)
		}
	})
	if allocations > 5 {
		t.Errorf("1,001 IDs took %v allocations, want at most 5", allocations)
	}
}

func FuzzAcceptedIDsMatchEncodingJSON(f *testing.F) {
	for _, seed := range []string{`{"ids":[]}`, `{"ids":[0,-1,"a\u00e9"]}`, `{"ids":[1.0]}`, `{"ids":[1]} x`, `{"ids":["\ud800"]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := decodeIDsWith(&body{maxIDs: maxBodyIDs}, text)
		if err != nil {
			return
		}
		var reference struct{ IDs []any }
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&reference); err != nil || !json.Valid([]byte(text)) {
			t.Fatalf("accepted %q, which is not JSON: %v", text, err)
		}
		if !slices.EqualFunc(got, reference.IDs, func(id string, want any) bool { return id == fmt.Sprint(want) }) {
			t.Errorf("IDs of %q = %q, want %q", text, got, reference.IDs)
		}
	})
}

func FuzzMarksAreValidJSONOrRefused(f *testing.F) {
	for _, seed := range []string{
		`{"ids":[7,"u-9"],"event":"review","at":"2026-01-02T03:04:05Z"}`, `[{"ids":[1],"at":null},{"ids":[]}]`,
		`[]`, `[[[[`, `{"ids":[1],"ids":[2]}`, `{"ids":[1],"event":""}`, ``,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a := handlers{largeBodies: semaphore.NewWeighted(maxBodyBytes)}
		b, err := a.readBody(&http.Request{Body: io.NopCloser(strings.NewReader(text))})
		if err != nil {
			return
		}
		defer b.release()
		batch, err := b.decodeMarks(nil)
		if err != nil {
			if api.FailureOf(err).Error.Code == api.Internal {
				t.Fatalf("%q got %v, want a refusal with a code", text, err)
			}
			return
		}
		if !strings.HasPrefix(strings.TrimSpace(text), "[") {
			text = "[" + text + "]"
		}
		var reference []struct {
			IDs   []json.RawMessage
			Event string
		}
		if err := json.Unmarshal([]byte(text), &reference); err != nil || len(reference) != len(batch) {
			t.Fatalf("%q gave %d marks, want %d: %v", text, len(batch), len(reference), err)
		}
		for i, want := range reference {
			if batch[i].Event != want.Event || len(batch[i].IDs) != len(want.IDs) {
				t.Errorf("mark %d of %q = %+v, want %s", i, text, batch[i], want)
			}
		}
	})
}
