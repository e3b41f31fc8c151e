package webtest

import (
	"context"
	"fmt"
	"iter"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/rollcall/rollcall/internal/redistest"
)

const pagePatience = 45 * time.Second

// tab is a page in a headless Chromium of its own, whose zone no test's namespace shares.
type tab struct {
	t       *testing.T
	ctx     context.Context
	console iter.Seq2[chromedp.ConsoleMessage, error]
}

func openTab(t *testing.T, url string) *tab {
	t.Helper()
	redistest.Slow(t)
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium on PATH")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 4*pagePatience)
	t.Cleanup(cancel)
	// The defaults turn off background networking and sync, and the sandbox only for root.
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(chromium),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Env("TZ=America/Los_Angeles"),
		chromedp.WindowSize(1280, 1100))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	page := &tab{t: t, ctx: ctx, console: chromedp.Console(ctx)}
	page.do(chromedp.Navigate(url))
	return page
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	if err := chromedp.Do(p.ctx, steps...); err != nil {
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

// check requires that an expression, with its white space collapsed, matches a pattern in full.
func (p *tab) check(expression, pattern string) error {
	got, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if got = strings.Join(strings.Fields(got), " "); err == nil && !regexp.MustCompile("^(?:"+pattern+")$").MatchString(got) {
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

// expectQuietConsole can be called once. A breach of the content security policy is a console error too.
func (p *tab) expectQuietConsole() {
	p.t.Helper()
	const last = "the test's last message"
	p.run(fmt.Sprintf("console.log(%q)", last))
	for message, err := range p.console {
		if err != nil {
			p.t.Fatal(err)
		}
		if message.Text == last {
			return
		}
		if message.Type != chromedp.ConsoleDebug {
			p.t.Errorf("the console has %s (%s)", message, message.URL)
		}
	}
}
