package cli

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// isTerminal is a variable because tests have no terminal.
var isTerminal = func(stream io.Writer) bool {
	file, isFile := stream.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// progressBar is a bar on standard error. The nil one, for where that is no terminal, shows nothing.
type progressBar struct {
	screen  io.Writer
	doing   string
	inBytes bool

	mu          sync.Mutex
	bar         *progressbar.ProgressBar // nil until there is something to show
	done, total int64
	closed      bool
}

func newProgressBar(to console, doing string, inBytes bool) *progressBar {
	if !isTerminal(to.err) {
		return nil
	}
	return &progressBar{screen: to.err, doing: doing, inBytes: inBytes}
}

// set takes a total of 0 as unknown. A new total, or a step back, starts a new bar.
func (p *progressBar) set(done, total int64) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil && (total != p.total || done < p.done) {
		_ = p.bar.Clear()
		p.bar = nil
	}
	p.done, p.total = done, total
	p.draw()
}

// Write counts bytes. It never fails, as the bar would for a file that grows.
func (p *progressBar) Write(passed []byte) (int, error) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.done += int64(len(passed))
		p.draw()
	}
	return len(passed), nil
}

func (p *progressBar) draw() {
	if p.closed {
		return
	}
	if p.bar == nil {
		size := p.total
		if size <= 0 {
			size = -1 // a spinner
		}
		p.bar = progressbar.NewOptions64(size,
			progressbar.OptionSetWriter(p.screen),
			progressbar.OptionSetDescription(p.doing),
			progressbar.OptionSetWidth(20),
			progressbar.OptionShowBytes(p.inBytes),
			progressbar.OptionShowCount(),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionClearOnFinish(),
		)
	}
	_ = p.bar.Set64(p.done)
}

// clear frees the terminal's line for a message.
func (p *progressBar) clear() { p.wipe(false) }

// close clears the line for good, though a request's body may still be being read.
func (p *progressBar) close() { p.wipe(true) }

func (p *progressBar) wipe(forGood bool) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil && !p.closed {
		_ = p.bar.Clear()
	}
	p.closed = p.closed || forGood
}
