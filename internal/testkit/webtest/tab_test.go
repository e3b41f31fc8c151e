package webtest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

const (
	pagePatience = 45 * time.Second
	remoteName   = "dashboard.test"
)

// tab is a page in a headless Chromium, whose zone no test's namespace shares. It has cookies and storage of its own.
type tab struct {
	t       testing.TB
	ctx     context.Context
	console iter.Seq2[chromedp.ConsoleMessage, error]
}

// closeChromium ends the browser, if a test has started it.
var closeChromium = func() {}

// startChromium returns the browser that all tests share, since it takes seconds to start.
var startChromium = sync.OnceValues(func() (context.Context, error) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		return nil, err
	}
	// The defaults turn off background networking and sync, and the sandbox only for root.
	ctx, cancel := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		// Under a name other than localhost, a browser treats plain HTTP as it does in production.
		chromedp.Flag("host-resolver-rules", "MAP "+remoteName+" 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Env("TZ=America/Los_Angeles"),
		chromedp.WindowSize(1280, 1100))...)
	ctx, closeFirstTab := chromedp.NewContext(ctx)
	closeChromium = func() {
		closeFirstTab()
		cancel()
	}
	return ctx, chromedp.Do(ctx, chromedp.Navigate("about:blank"))
})

func openTab(t testing.TB, url string) *tab {
	t.Helper()
	redistest.Slow(t)
	chromium, err := startChromium()
	if errors.Is(err, exec.ErrNotFound) {
		t.Skip("needs chromium on PATH")
	}
	testkit.Must(t, err)
	ctx, cancel := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())
	t.Cleanup(cancel)
	ctx, cancel = context.WithTimeout(ctx, 30*time.Minute)
	t.Cleanup(cancel)

	page := &tab{t: t, ctx: ctx, console: chromedp.Console(ctx)}
	testkit.Must(t, chromedp.Do(ctx, chromedp.Navigate(url))) // the tab lasts as long as the context of its first step
	return page
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, 2*pagePatience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// typeInto replaces a field's text by keystrokes.
func (p *tab) typeInto(selector, keys string) {
	p.t.Helper()
	p.do(chromedp.WaitVisible(chromedp.CSS(selector)), chromedp.Focus(chromedp.CSS(selector)))
	p.run(fmt.Sprintf("document.querySelector(%q).select()", selector))
	p.do(chromedp.KeyEvent(keys))
}

func (p *tab) submit(selector, text string) {
	p.t.Helper()
	p.typeInto(selector, text+kb.Enter)
}

func (p *tab) run(script string) {
	p.t.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](script))
}

// value returns an expression as text, with its white space collapsed.
func (p *tab) value(expression string) (string, error) {
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	return strings.Join(strings.Fields(text), " "), err
}

// check requires that an expression's value matches a pattern in full.
func (p *tab) check(expression, pattern string) error {
	got, err := p.value(expression)
	if err == nil && !regexp.MustCompile("^(?:"+pattern+")$").MatchString(got) {
		return fmt.Errorf("%s = %q, want %q", expression, got, pattern)
	}
	return err
}

func (p *tab) expectNow(expression, pattern string) {
	p.t.Helper()
	if err := p.check(expression, pattern); err != nil {
		p.t.Error(err)
	}
}

func (p *tab) await(expression, pattern string) {
	p.t.Helper()
	redistest.Eventually(p.t, pagePatience, func() error { return p.check(expression, pattern) })
}

// awaitText is await for the text that a user can see in the matching elements.
func (p *tab) awaitText(selector, pattern string) {
	p.t.Helper()
	p.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText).join(" ")`, selector), pattern)
}

// awaitCells is awaitText for exactly some values, with numbers as the page spells them.
func (p *tab) awaitCells(selector string, cells ...any) {
	p.t.Helper()
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = regexp.QuoteMeta(message.NewPrinter(language.English).Sprint(cell))
	}
	p.awaitText(selector, strings.Join(texts, " "))
}

// clickPlot clicks at shares of a plot's width and height, from its top left.
func (p *tab) clickPlot(card string, x, y float64) {
	p.t.Helper()
	// A plot takes its box's new size a frame late, as when a table opens below it.
	p.await(fmt.Sprintf(`[...document.querySelectorAll("%s .plot .u-wrap")].map((plot) => {
		const box = plot.closest(".plot");
		return box.clientWidth > 100 && plot.offsetWidth === box.clientWidth && plot.offsetHeight === box.clientHeight })`, card), "true")
	at, err := chromedp.Run(p.ctx, chromedp.Evaluate[[]float64](fmt.Sprintf(`{
		const plot = document.querySelector("%s .u-over");
		plot.scrollIntoView({block: "center"});
		const box = plot.getBoundingClientRect();
		[box.left + %v * box.width, box.top + %v * box.height] }`, card, x, y)))
	testkit.Must(p.t, err)
	p.do(chromedp.MouseClickXY(at[0], at[1]))
}

// closeList waits for the list of a figure's users to have a count, and closes it.
func (p *tab) closeList(users int) {
	p.t.Helper()
	p.awaitText("#people h2", message.NewPrinter(language.English).Sprintf("%d users?", users))
	p.do(chromedp.KeyEvent(kb.Escape))
	p.await(`location.hash.includes("users=")`, "false")
}

func (p *tab) saveDownloadsIn(folder string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior:         browser.SetDownloadBehaviorBehaviorAllow,
		BrowserContextID: chromedp.FromContext(p.ctx).BrowserContextID,
		DownloadPath:     folder,
	})
	testkit.Must(p.t, err)
}

func (p *tab) setHidden(hidden bool) {
	p.t.Helper()
	p.run(fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %t, configurable: true});
		document.dispatchEvent(new Event("visibilitychange"))`, hidden))
}

// expectQuietConsole can be called once. A breach of the content security policy is a console error too.
func (p *tab) expectQuietConsole() {
	p.t.Helper()
	const last = "the test's last message"
	p.run(fmt.Sprintf("console.log(%q)", last))
	for line, err := range p.console {
		if err != nil {
			p.t.Fatal(err)
		}
		if line.Text == last {
			return
		}
		// When a loaded machine makes the status late, the page asks for its icon without a password.
		isProbe := strings.HasSuffix(line.URL, "icon.svg") && strings.Contains(line.Text, "401")
		if line.Type != chromedp.ConsoleDebug && !isProbe {
			p.t.Errorf("the console has %s (%s)", line, line.URL)
		}
	}
}
