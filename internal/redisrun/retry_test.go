package redisrun_test

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/redisrun"
)

func TestRetryStopsAtSuccessAnotherErrorOrItsLastAttempt(t *testing.T) {
	conflict := redisrun.ErrConflict
	for name, results := range map[string][]error{
		"success at once":      {nil},
		"success in the end":   {conflict, conflict, nil},
		"another error":        {conflict, io.EOF},
		"conflicts every time": {conflict, conflict, conflict},
	} {
		attempts := 0
		err := redisrun.Retry{Attempts: 3, If: redisrun.IsConflict}.Do(t.Context(), func() error {
			attempts++
			return results[attempts-1]
		})
		if want := results[len(results)-1]; !errors.Is(err, want) || attempts != len(results) {
			t.Errorf("%s: got %v after %d attempts, want %v after %d", name, err, attempts, want, len(results))
		}
	}
}

func TestRetryPausesOnlyIfAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, pause := range []bool{false, true} {
			began := time.Now()
			retry := redisrun.Retry{Attempts: 10, If: redisrun.IsConflict, Pause: pause}
			_ = retry.Do(t.Context(), func() error { return redisrun.ErrConflict })
			if took := time.Since(began); (took > 0) != pause || took > 9*64*time.Millisecond {
				t.Errorf("with Pause %v, ten attempts took %v", pause, took)
			}
		}
	})
}
