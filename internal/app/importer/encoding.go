package importer

import (
	"bufio"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const nameTheEncoding = "save the file as UTF-8, or name its encoding with --encoding, such as windows-1252"

// Encoding is that of a file without a byte-order mark. The zero value leaves its bytes as they are.
type Encoding struct {
	named encoding.Encoding
}

// UnmarshalText takes a label of the WHATWG Encoding Standard.
func (e *Encoding) UnmarshalText(text []byte) error {
	named, err := htmlindex.Get(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a known encoding; use one such as windows-1252, shift_jis, gb18030 or utf-16le", text)
	}
	e.named = named
	return nil
}

func (e Encoding) decode(file io.Reader) *bufio.Reader {
	var decoder transform.Transformer = transform.Nop
	if e.named != nil {
		decoder = e.named.NewDecoder()
	}
	return bufio.NewReader(transform.NewReader(file, unicode.BOMOverride(decoder)))
}
