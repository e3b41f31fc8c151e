package spool

import (
	"errors"
	"io/fs"
	"os"
)

type file struct {
	path  string
	bytes int64
}

func bytesIn(files []file) (bytes int64) {
	for _, f := range files {
		bytes += f.bytes
	}
	return bytes
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
