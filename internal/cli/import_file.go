package cli

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// importFile is the input of an import. Reading it moves the progress bar.
type importFile struct {
	name     string
	content  io.Reader
	file     *os.File
	progress *progressbar.ProgressBar // nil unless stderr is a terminal
}

func openImportFile(path string, to console) (*importFile, error) {
	f := &importFile{name: "standard input", file: os.Stdin}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		f.name, f.file = path, file
	}
	f.content = f.file
	if screen, isFile := to.err.(*os.File); isFile && term.IsTerminal(int(screen.Fd())) {
		f.progress = newProgressBar(f.file, screen)
		f.content = io.TeeReader(f.file, progressWriter{f.progress})
	}
	if strings.EqualFold(filepath.Ext(path), ".gz") {
		unpacked, err := gzip.NewReader(f.content)
		if err != nil {
			f.close()
			return nil, fmt.Errorf("%s is not gzip (%w); check that it is whole, or drop .gz from its name", path, err)
		}
		f.content = unpacked
	}
	return f, nil
}

func newProgressBar(file *os.File, screen io.Writer) *progressbar.ProgressBar {
	size := int64(-1) // unknown, for a pipe
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		size = info.Size()
	}
	return progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(screen),
		progressbar.OptionSetDescription("importing"),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowBytes(true),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionClearOnFinish(),
	)
}

// progressWriter keeps the bar's errors, as for a file that grows, from failing the read.
type progressWriter struct {
	bar *progressbar.ProgressBar
}

func (p progressWriter) Write(read []byte) (int, error) {
	_ = p.bar.Add(len(read))
	return len(read), nil
}

// clearProgress frees the terminal's line for a message.
func (f *importFile) clearProgress() {
	if f.progress != nil {
		_ = f.progress.Clear()
	}
}

func (f *importFile) close() {
	f.clearProgress()
	if f.file != os.Stdin {
		_ = f.file.Close()
	}
}
