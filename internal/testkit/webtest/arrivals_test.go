package webtest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/sidecar"
)

func TestTheExampleOfArrivalsPrintsWhatTheDocsShow(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl on PATH")
	}
	s, _ := sidecarSite(t, sidecar.Config{})
	script := strings.ReplaceAll(exampleIn(t, "arrivals.md", "Over HTTP", "sh"), "localhost:8080/", s.url)
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // and so no proxy
	output, err := cmd.CombinedOutput()
	varying := regexp.MustCompile(`"(at|token)":"[^"]+"|\n`)
	got, want := string(output), exampleIn(t, "arrivals.md", "Over HTTP", "json")
	if err != nil || varying.ReplaceAllString(got, "$1") != varying.ReplaceAllString(want, "$1") {
		t.Errorf("the example printed (%v):\n%s\nwant:\n%s", err, got, want)
	}
}
