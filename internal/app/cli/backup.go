package cli

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/store/backup"
)

type backupCommand struct {
	File   string      `arg:"" help:"Where to write it. - is standard output; a name that ends in .gz is packed. A file is replaced only by a whole backup that has marks."`
	Client client      `embed:""`
	Format formatFlags `embed:""`
}

func (b *backupCommand) Run(ctx context.Context, term console) error {
	if b.File == "-" {
		if isTerminal(term.out) {
			return errors.New("a backup is binary; name a file, or send standard output to a pipe")
		}
		taken, err := b.download(ctx, term, term.out)
		if err == nil {
			_, err = fmt.Fprintln(term.err, taken.describe("standard output"))
		}
		return err
	}
	if b.File == "" {
		return errors.New("the file's name is empty; name one, or - for a pipe")
	}
	// Signals are caught so that the unfinished file is removed.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var taken takenBackup
	err := atomicfile.Write(b.File, func(file io.Writer) (err error) {
		if isGzip(b.File) {
			packed := gzip.NewWriter(file)
			taken, err = b.download(ctx, term, packed)
			err = errors.Join(err, packed.Close())
		} else {
			taken, err = b.download(ctx, term, file)
		}
		if err != nil {
			return err
		}
		return b.checkReplaces(term, taken.summary)
	})
	if err != nil {
		return fmt.Errorf("%q was not written: %w", b.File, err)
	}
	marks := taken.summary.Marks
	rows := [][]string{{"bytes", "marks"}, {strconv.FormatInt(taken.bytes, 10), strconv.FormatInt(marks, 10)}}
	return b.Format.print(term, map[string]int64{"bytes": taken.bytes, "marks": marks}, rows, taken.describe(b.File))
}

// checkReplaces keeps the backup of a server that has lost its data from replacing the one that could bring it back.
func (b *backupCommand) checkReplaces(term console, taken backup.Summary) error {
	const cure = "if the server has lost its data, restore this file; to replace it anyway, delete it first"
	if old, err := os.Stat(b.File); err != nil || old.Size() == 0 {
		return nil //nolint:nilerr // there is nothing to replace
	}
	if taken.Marks == 0 {
		return errors.New("the server has no marks, and an empty backup replaces nothing: " + cure)
	}
	earlier, err := summarizeFile(term, b.File)
	if err != nil {
		return nil //nolint:nilerr // it is no backup that could be restored
	}
	if lost := taken.DaysLostSince(earlier); lost > 0 {
		return fmt.Errorf("it has %s that the server lacks, wholly or mostly: %s", api.CountOf(lost, "day"), cure)
	}
	return nil
}

func summarizeFile(term console, name string) (backup.Summary, error) {
	file, err := openInput(name, term, "comparing")
	if err != nil {
		return backup.Summary{}, err
	}
	defer file.close()
	return backup.Summarize(file.content)
}

// takenBackup is a whole backup that has been downloaded.
type takenBackup struct {
	summary backup.Summary
	bytes   int64
}

func (t takenBackup) describe(target string) string {
	return fmt.Sprintf("wrote a backup of %s (%s) to %s", api.CountOf(t.summary.Marks, "mark"),
		humanize.IBytes(uint64(t.bytes)), target)
}

// download checks every frame on the way, and fails unless the backup is whole.
func (b *backupCommand) download(ctx context.Context, term console, to io.Writer) (taken takenBackup, err error) {
	const path = "/v1/backup"
	response, err := b.Client.send(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return taken, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return taken, noOperation(http.MethodGet, path)
	}
	if response.StatusCode != http.StatusOK {
		return taken, b.Client.failureOf(response)
	}
	progress := newProgressBar(term, "backing up", true)
	defer progress.close()
	written := &countingWriter{to: io.MultiWriter(to, progress)}
	summary, err := backup.Summarize(io.TeeReader(response.Body, written))
	if written.err != nil {
		return taken, written.err
	}
	if err != nil {
		return taken, fmt.Errorf("the server's reply is not a whole backup, and its log may say why: %w", err)
	}
	return takenBackup{summary: summary, bytes: written.bytes}, nil
}

// countingWriter counts the bytes that it passes on. It keeps its error, which would otherwise pass for the server's.
type countingWriter struct {
	to    io.Writer
	bytes int64
	err   error
}

func (w *countingWriter) Write(data []byte) (n int, err error) {
	n, w.err = w.to.Write(data)
	w.bytes += int64(n)
	return n, w.err
}
