package webtest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// grace is how long a user stays after their last connection has closed.
const grace = 5 * time.Second

func buildStudyapp(t *testing.T) (binary string) {
	t.Helper()
	redistest.Slow(t)
	binary = filepath.Join(t.TempDir(), "studyapp")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", binary, "./cmd/studyapp")
	build.Dir = redistest.Root(t)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return binary
}

// startStudyapp runs a process until the test ends, and then requires that it stops cleanly.
func startStudyapp(t *testing.T, binary, redisURL string) (url string) {
	t.Helper()
	log := testkit.Get(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer log.Close()
	logged := func() string { return string(testkit.Get(os.ReadFile(log.Name()))(t)) }
	app := exec.Command(binary, "-listen", "127.0.0.1:0", "-redis", redisURL)
	app.Stderr = log
	testkit.Must(t, app.Start())
	t.Cleanup(func() {
		if err := errors.Join(app.Process.Signal(os.Interrupt), app.Wait()); err != nil {
			t.Errorf("studyapp: %v\n%s", err, logged())
		}
	})
	redistest.Eventually(t, pagePatience, func() error {
		address := regexp.MustCompile(`"listening","address":"([^"]+)"`).FindStringSubmatch(logged())
		if address == nil {
			return errors.New("not listening: " + logged())
		}
		url = "http://" + address[1] + "/"
		return nil
	})
	return url
}

// openBeside opens another tab that has the same cookies.
func (p *tab) openBeside(url string) (other *tab, closeTab context.CancelFunc) {
	p.t.Helper()
	ctx, closeTab := chromedp.NewContext(p.ctx)
	p.t.Cleanup(closeTab)
	testkit.Must(p.t, chromedp.Do(ctx, chromedp.Navigate(url)))
	return &tab{t: p.t, ctx: ctx}, closeTab
}

// The watcher and the learner are on different processes, so all that the watcher sees has gone through Redis.
func TestADotFollowsTabsReloadsAndASignOut(t *testing.T) {
	const onlyGrace, both = "🟢 Learner 2", "🟢 Learner 1 🟢 Learner 2"
	binary, redisURL := buildStudyapp(t), redistest.Real(t).URL()
	watcherSite, adaSite := startStudyapp(t, binary, redisURL), startStudyapp(t, binary, redisURL)
	watcher, ada := openTab(t, watcherSite), openTab(t, adaSite)
	watcher.submit("#token", "grace")
	watcher.awaitText("#here li", onlyGrace)
	// The page draws the list anew at each event, so this sees even a change that is undone at once.
	watcher.run(`var drawn = [];
		new MutationObserver(() => drawn.push(document.querySelectorAll("#here li").length))
			.observe(document.getElementById("here"), {childList: true})`)

	ada.submit("#token", "ada")
	watcher.awaitText("#here li", both)
	ada.do(chromedp.Reload()) // while it is her only tab
	ada.awaitText("#here li", both)
	second, closeSecond := ada.openBeside(adaSite)
	second.awaitText("#here li", both)
	closeSecond()
	time.Sleep(grace + time.Second) // only time can show that nothing happens
	watcher.expectNow("drawn", "2")

	third, _ := ada.openBeside(adaSite)
	third.awaitText("#here li", both)
	signedOut := time.Now()
	third.click("#sign-out")
	watcher.awaitText("#here li", onlyGrace)
	if took := time.Since(signedOut); took < grace {
		t.Errorf("the dot went off after %v, before the grace was over", took)
	}
	watcher.expectNow("drawn", "2,1")
	ada.await(`document.getElementById("sign-in").hidden`, "false") // the other tab has lost its socket too
}
