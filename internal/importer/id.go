package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/rollcall/rollcall/internal/ident"
)

var (
	// reformattedNumber is what spreadsheets and data frames make of an integer.
	// An exponent needs a point or a sign, which a hex ID such as 12e45678 lacks,
	// and four groups with points between them are an IP address.
	reformattedNumber = regexp.MustCompile(`^-?(` +
		`\d+[.,]\d+[eE][+-]?\d{1,3}|\d+[eE]\+\d{1,3}|\d+[.,]0+|` +
		`[1-9]\d{0,2}([,'’\x{A0}\x{202F}]\d{3})+([.,]0+)?|[1-9]\d{0,2}(\.\d{3}){1,2}(,0+)?)$`)

	// doubtfulIDs stand for a missing value in some files and for a person in others.
	doubtfulIDs = map[string]bool{
		"na": true, "nan": true, "nat": true, "nil": true, "n.a.": true, "?": true, ".": true,
		"blank": true, "empty": true, "missing": true, "unknown": true,
	}
)

// damage says what a cell seems to be instead of an ID, or returns "".
func damage(id string) string {
	switch {
	case strings.HasPrefix(id, `="`):
		return "a spreadsheet's formula; save the file with values instead"
	case strings.ContainsAny(id, ".,+'’\u00A0\u202F") && reformattedNumber.MatchString(id):
		return "a number that a spreadsheet reformatted, which may have lost digits; save the original again with the column as text"
	}
	return ""
}

func (r *reader) readID(line int, value cell, from origin) (string, error) {
	id := value.text
	asWritten := r.ExactIDs || from == fromJSON
	if !asWritten {
		if original, escaped := unescape(id); escaped && from == fromExport {
			return original, r.checkID(original)
		} else if escaped {
			r.warnOnce(line, "the apostrophe in %.64q is taken as part of the ID; it is dropped as an escape only under the header id,time,event", id)
		}
		if !value.quoted {
			id = strings.TrimSpace(id)
		}
	}
	if err := r.checkPresent(id); err != nil {
		return "", err
	}
	if err := r.checkID(id); err != nil {
		return "", err
	}
	if err := r.checkDecoding("ID", id, from); err != nil {
		return "", err
	}
	if r.ExactIDs {
		return id, nil
	}
	if !norm.NFKC.IsNormalString(id) {
		r.warnOnce(line, "the ID %+q has a full-width letter, a separate accent or the like; IDs are compared exactly, so its usual spelling is another user", id)
	}
	if from != fromJSON {
		if seemsToBe := damage(id); seemsToBe != "" {
			return "", fmt.Errorf("the ID %q looks like %s, or pass --exact-ids if it is the real ID", id, seemsToBe)
		}
	}
	if lower := strings.ToLower(id); doubtfulIDs[lower] {
		// Once for each word, however it is written.
		r.warnOncePer("missing "+lower, line, "the ID %q is taken as one user; remove its rows if it stands for a missing value", id)
	}
	if id != value.text {
		r.warnOnce(line, "spaces around IDs such as %.64q are dropped; quotes or --exact-ids keep them", value.text)
	}
	return id, nil
}

// noUserError says why a row names nobody.
type noUserError struct{ error }

func (r *reader) checkPresent(id string) error {
	switch {
	case id == "":
		return noUserError{errors.New("the ID is empty or null")}
	case !r.ExactIDs && !r.keepsPlaceholders && ident.IsPlaceholderInFile(id):
		return noUserError{fmt.Errorf("the ID %.64q stands for a missing value; pass --exact-ids if it is a real ID", id)}
	}
	return nil
}

func (r *reader) checkID(id string) error {
	if !utf8.ValidString(id) {
		return fmt.Errorf("the ID %.64q is not UTF-8; %s", id, r.encodingCure)
	}
	return ident.Check(id)
}

// checkDecoding refuses U+FFFD, which would make different names one. JSON may
// hold it on purpose, unless it can come from our own decoding.
func (r *reader) checkDecoding(what, text string, from origin) error {
	switch {
	case !strings.ContainsRune(text, utf8.RuneError):
		return nil
	case r.Encoding.named != nil:
		return fmt.Errorf("the %s %+.64q has bytes that are no character in the file's encoding; check --encoding", what, text)
	case from == fromJSON:
		return nil
	}
	return fmt.Errorf("the %s %+.64q has a replacement character, left by a wrong encoding; save the original again as UTF-8", what, text)
}
