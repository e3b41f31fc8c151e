package webtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// example returns the one code block of a language in docs/http.md.
func example(t *testing.T, language string) string {
	t.Helper()
	return exampleIn(t, "http.md", "", language)
}

// exampleIn returns the one code block of a language under a page's heading, or with none in the whole page.
func exampleIn(t *testing.T, page, heading, language string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(redistest.Root(t), "docs", page))
	testkit.Must(t, err)
	text := string(content)
	if heading != "" {
		_, text, _ = strings.Cut(text, "\n## "+heading+"\n")
		text, _, _ = strings.Cut(text, "\n## ")
	}
	blocks := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1)
	if len(blocks) != 1 {
		t.Fatalf("%s %s has %d blocks of %s, and this test runs one", page, heading, len(blocks), language)
	}
	return blocks[0][1]
}

func TestTheCurlExamplePrintsWhatTheDocsShow(t *testing.T) {
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("needs curl on PATH")
	}
	s, _ := sidecarSite(t, sidecar.Config{})
	cmd := exec.CommandContext(t.Context(), "sh", "-c", strings.ReplaceAll(example(t, "sh"), "localhost:8080/", s.url))
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")} // and so no proxy
	output, err := cmd.CombinedOutput()             // curl fails at its --max-time
	timeless := func(text string) string {
		return strings.TrimSpace(regexp.MustCompile(`"as_of":"[^"]+"`).ReplaceAllString(text, `"as_of":...`))
	}
	if got, want := timeless(string(output)), timeless(example(t, "text")); got != want {
		t.Errorf("the example printed (%v):\n%s\nwant:\n%s", err, got, want)
	}
}

// The proxy does what the docs advise: it checks a cookie, and adds the token.
func TestTheBrowserExampleFollowsUsersAcrossARestart(t *testing.T) {
	cfg := sidecar.Config{Token: "s3cret", Redis: sidecar.RedisConfig{URL: redistest.Mini(t).URL()}}
	first, stopFirst := sidecarSite(t, cfg)
	second, _ := sidecarSite(t, cfg)
	host := func(s site) string { return strings.Trim(strings.TrimPrefix(s.url, "http:"), "/") }
	proxy := startNginx(t, fmt.Sprintf(`
		location = / {
			default_type text/html;
			add_header Set-Cookie session=ann;
			return 200 "<title>app</title>";
		}
		location = /v1/active/changes {
			if ($cookie_session != ann) { return 403; }
			proxy_set_header Authorization "Bearer s3cret";
			proxy_pass http://%s;
			error_page 502 = @second;
		}
		location @second {
			proxy_set_header Authorization "Bearer s3cret";
			proxy_pass http://%s;
		}`, host(first), host(second)))

	crowd := make([]string, 12_000) // for a snapshot in two parts
	for i := range crowd {
		crowd[i] = fmt.Sprint(1000 + i)
	}
	first.mark(`{"ids":[` + strings.Join(crowd, ",") + `,18446744073709551617,"gone"]}`)
	page := openTab(t, proxy)
	page.run(example(t, "js") + `; let opened = 0; source.addEventListener("open", () => void opened++)`)
	const state = `[opened, online.size, ...[...online].filter(id => !/^\d{4,5}$/.test(id)).sort()].join(" ")`
	page.await(state, "1 12002 18446744073709551617 gone")

	second.mark(`{"ids":["data: 用户"]}`)
	page.await(state, "1 12003 18446744073709551617 data: 用户 gone")
	second.forget("18446744073709551617")
	page.await(state, "1 12002 data: 用户 gone")

	stopFirst()
	second.forget("gone")
	page.await(state, "2 12001 data: 用户")
}
