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

	"github.com/rollcall/rollcall/internal/atomicfile"
	"github.com/rollcall/rollcall/internal/backup"
)

type backupCommand struct {
	File   string `arg:"" help:"Where to write it. - is standard output; a name that ends in .gz is packed. A file is replaced only by a whole backup."`
	Client client `embed:""`
	Format format `embed:""`
}

func (b *backupCommand) Run(ctx context.Context, term console) error {
	if b.File == "-" {
		if isTerminal(term.out) {
			return errors.New("a backup is binary; name a file, or send standard output to a pipe")
		}
		_, err := b.download(ctx, term, term.out)
		return err
	}
	if b.File == "" {
		return errors.New("the file's name is empty; name one, or - for a pipe")
	}
	// Caught so that the unfinished file is removed.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var size int64
	err := atomicfile.Write(b.File, func(file io.Writer) (err error) {
		if !isGzip(b.File) {
			size, err = b.download(ctx, term, file)
			return err
		}
		packed := gzip.NewWriter(file)
		size, err = b.download(ctx, term, packed)
		return errors.Join(err, packed.Close())
	})
	if err != nil {
		return fmt.Errorf("%q was not written: %w", b.File, err)
	}
	return b.Format.print(term, map[string]int64{"bytes": size}, [][]string{{"bytes"}, {strconv.FormatInt(size, 10)}},
		fmt.Sprintf("wrote a backup of %s to %s", humanize.IBytes(uint64(size)), b.File))
}

// download checks every frame on the way, and fails unless the backup is whole.
func (b *backupCommand) download(ctx context.Context, term console, to io.Writer) (size int64, err error) {
	const path = "/v1/backup"
	response, err := b.Client.send(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode == http.StatusNotFound {
		return 0, noOperation(http.MethodGet, path)
	} else if response.StatusCode != http.StatusOK {
		return 0, b.Client.failureOf(response)
	}
	progress := newProgress(term, "backing up", true)
	defer progress.close()
	written := &countingWriter{to: io.MultiWriter(to, progress)}
	if err := backup.Verify(io.TeeReader(response.Body, written)); written.err != nil {
		return 0, written.err
	} else if err != nil {
		return 0, fmt.Errorf("the server's reply is not a whole backup, and its log may say why: %w", err)
	}
	return written.bytes, nil
}

// countingWriter also keeps its error, which would otherwise pass for the source's.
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
