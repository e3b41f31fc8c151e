package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"syscall"
	"testing"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestDemoHasHistoryAndLiveTraffic(t *testing.T) {
	s := serve(t, "--demo")
	output, err := s.client("count", "--period", "yesterday")
	if users, _ := strconv.Atoi(output); err != nil || users < 1000 {
		t.Errorf("users yesterday = %q, %v; want thousands", output, err)
	}
	// Flushes never come by the clock here, so only live traffic leaves marks pending.
	redistest.Eventually(t, 3*patience, func() error {
		response, err := http.Get(s.url + "/v1/status")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var status api.ServerStatus
		if err := json.NewDecoder(response.Body).Decode(&status); err != nil || !status.Simulated || status.PendingMarks == 0 {
			return errors.Join(fmt.Errorf("status = %+v, want simulated marks pending", status), err)
		}
		return nil
	})
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "no marks pending")
}

func TestDemoStaysAwayFromRealData(t *testing.T) {
	for flag, value := range map[string]string{"--redis": redistest.Mini(t).URL(), "--spool": t.TempDir(), "--bridge": "active_users"} {
		launch(t, "--demo", flag, value).expectExit(1, "--demo runs only on the embedded Redis", flag)
	}
}
