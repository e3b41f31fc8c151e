// Package csvtext writes CSV whose IDs and events survive both a spreadsheet and the importer.
// It has the rules that writing and reading must agree on.
package csvtext

import (
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/rollcall/rollcall/internal/ident"
)

// ExportHeader names the columns of an export.
var ExportHeader = []string{"id", "time", "event"}

// maxPlainDigits is the longest integer that spreadsheets save without an exponent.
const maxPlainDigits = 11

// convertible matches what a spreadsheet may take for a number, an amount, a
// date, a time of day or a truth value.
var convertible = regexp.MustCompile(`(?i)^(` +
	`[\p{Sc}(., ]*\p{Nd}[\p{Nd}\p{Sc}\p{Zs}.,'’:/%()+\-e]*([ap]m?)?|` +
	`\d{4}-\d\d-\d\dt[\d:.]+|` +
	`(\d+[ ./-]?)?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?[ ./,-]*\d[\d ./,-]*|` +
	`\d+[ ./-]?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|` +
	`true|false)$`)

// Escape puts an apostrophe before an ID or event that a spreadsheet would run
// or convert, or that the importer would change, refuse or leave out. One that starts with an
// apostrophe gets another, so that this can be undone.
func Escape(text string) string {
	if NeedsEscape(text) {
		return "'" + text
	}
	return text
}

// NeedsEscape reports whether [Escape] would change text.
func NeedsEscape(text string) bool {
	if text == "" || isPlainInteger(text) {
		return false
	}
	first, _ := utf8.DecodeRuneInString(text)
	return strings.ContainsRune("=+-@'#＝＋－＠", first) || text != Tidy(text) ||
		strings.ContainsRune(text, utf8.RuneError) || ident.IsPlaceholderInFile(text) || convertible.MatchString(text)
}

func isPlainInteger(text string) bool {
	return IsDigits(text) && len(text) <= maxPlainDigits && (text[0] != '0' || text == "0")
}

// WriteCSV writes comma-separated rows. Unlike encoding/csv it also quotes
// semicolons, at which many locales' spreadsheets would start a cell, and a formula.
func WriteCSV(to io.Writer, rows ...[]string) error {
	var out strings.Builder
	for _, row := range rows {
		for i, text := range row {
			if i > 0 {
				out.WriteByte(',')
			}
			if strings.ContainsAny(text, ",;\"\t\r\n") || text != strings.TrimSpace(text) {
				text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
			}
			out.WriteString(text)
		}
		out.WriteByte('\n')
	}
	_, err := io.WriteString(to, out.String())
	return err
}

// Tidy returns text as somebody who sees it would type it: without padding or
// invisible characters, with plain spaces, and with each accent joined to its letter.
func Tidy(text string) string {
	if !IsASCII(text) {
		var previous rune
		text = norm.NFC.String(strings.Map(func(r rune) rune {
			// Joiners and tags are part of emoji, and of words in scripts such as Persian.
			belongs := previous > lastLatinLetter && (unicode.Is(unicode.Join_Control, r) || r >= firstTag)
			switch {
			case unicode.Is(unicode.Cf, r) && !belongs:
				return -1
			case unicode.Is(unicode.Zs, r):
				r = ' '
			}
			previous = r
			return r
		}, text))
	}
	return strings.TrimFunc(text, func(r rune) bool { return r == 0 || unicode.IsSpace(r) })
}

const (
	lastLatinLetter = '\u024F'
	firstTag        = '\U000E0020'
)

// IsASCII reports whether text has only ASCII characters.
func IsASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// IsDigits reports whether text is one or more ASCII digits.
func IsDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}
