package cli

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/releasetest"
)

func TestExportPrintsWhatTheFirstReleaseDoesFromEitherServer(t *testing.T) {
	today, _ := startServer(t)
	log := "id,time\n"
	for i := range 120 {
		id := []string{fmt.Sprint(i * 70_000), fmt.Sprint("=name ", i%7)}[i%2]
		log += fmt.Sprintf("%s,%s\n", id, time.Now().AddDate(0, 0, -1-i%40).Format(time.RFC3339))
	}
	from, to := time.Now().AddDate(0, 0, -35).Format(time.DateOnly), time.Now().AddDate(0, 0, -1).Format(time.DateOnly)
	released := releasetest.Serve(t)
	for _, server := range []string{today.URL, released.URL} {
		for _, event := range []string{"b", "active", "a"} {
			expectOutput(t, "imported 120 rows\n", importOf(t, "log.csv", log, "--event", event, "--server", server)...)
		}
		for _, flags := range []string{"--csv", "--step week --json", "--step month --event a --limit 7"} {
			args := append([]string{"export", "--server", server, "--from", from, "--to", to}, strings.Fields(flags)...)
			want, err := exec.CommandContext(t.Context(), releasetest.Binary(t), args...).Output()
			if err != nil || strings.Count(string(want), "\n") < 50 {
				t.Fatalf("the release's %q = %q, %v", args, want, err)
			}
			expectOutput(t, string(want), args...)
		}
	}
	expectFailure(t, "cannot export one user", "export", "--server", released.URL, "--id", "7")
}
