package cli

import (
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/wire"
)

func TestFailedExportEndsInAWholeRow(t *testing.T) {
	refuseWhen(t, func(r *http.Request) wire.Code {
		if r.URL.Query().Has("cursor") {
			return wire.Forbidden
		}
		return ""
	})
	expectOutput(t, "imported 4000 rows\n", importOf(t, "log.csv", usersNow(4000), "--event", "lesson_completed")...)
	for format, end := range map[string]string{"--csv": ",lesson_completed\n", "--json": `"lesson_completed"}` + "\n"} {
		stdout, stderr, code := run(t, "export", "--limit", "3000", format)
		if code == 0 || !strings.Contains(stderr, "incomplete") || !strings.HasSuffix(stdout, end) {
			t.Errorf("export %s ends in %q, exit %d, stderr %q", format, stdout[max(0, len(stdout)-60):], code, stderr)
		}
	}
}
