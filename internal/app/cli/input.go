package cli

import (
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// input is a file that a command reads. Reading it moves the progress bar.
type input struct {
	name     string
	content  io.Reader
	file     *os.File
	progress *progressBar
}

// openInput takes "-" for standard input, and unpacks a file whose name ends in .gz.
func openInput(path string, term console, doing string) (*input, error) {
	f := &input{name: "standard input", file: os.Stdin, progress: newProgressBar(term, doing, true)}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		f.name = path
		f.file = file
	}
	info, err := f.file.Stat()
	if err == nil && info.IsDir() {
		f.close()
		return nil, fmt.Errorf("%s is a directory; name a file", f.name)
	}
	if err == nil && info.Mode().IsRegular() {
		f.progress.set(0, info.Size())
	}
	f.content = io.TeeReader(f.file, f.progress)
	if isGzip(path) {
		unpacked, err := gzip.NewReader(f.content)
		if err != nil {
			f.close()
			return nil, fmt.Errorf("%s is not gzip (%w); check that it is whole, or drop .gz from its name", path, err)
		}
		f.content = unpacked
	}
	return f, nil
}

func isGzip(path string) bool { return strings.EqualFold(filepath.Ext(path), ".gz") }

func (f *input) close() {
	f.progress.close()
	if f.file != os.Stdin {
		_ = f.file.Close()
	}
}

// checkTextFile finds what is plainly wrong with a file before any is read.
func checkTextFile(path string) error {
	if path == "-" {
		return nil
	}
	if _, err := os.Stat(path); err != nil {
		return err
	}
	name := path
	if isGzip(path) {
		name = strings.TrimSuffix(path, filepath.Ext(path))
	}
	switch ending := strings.ToLower(filepath.Ext(name)); ending {
	case ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers":
		return fmt.Errorf("%s is a spreadsheet (%s), such as Excel saves; save its sheet as CSV", path, ending)
	case ".parquet", ".avro", ".orc", ".feather", ".arrow", ".sqlite", ".sqlite3", ".db":
		return fmt.Errorf("%s is a table in a binary format (%s); export it as CSV or JSON Lines", path, ending)
	case ".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".lz4":
		return fmt.Errorf("%s is an archive (%s), and only .gz is unpacked; unpack it first, or pipe its text to -",
			path, ending)
	}
	return nil
}
