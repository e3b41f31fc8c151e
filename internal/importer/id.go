package importer

import (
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

	// placeholders are what databases, data frames and spreadsheets write for a missing value, in lower case.
	placeholders = map[string]bool{
		"null": true, "none": true, "nan": true, "undefined": true, `\n`: true, "n/a": true, "[object object]": true,
		"#n/a": true, "#ref!": true, "#value!": true, "#name?": true, "#div/0!": true, "#num!": true, "#null!": true, "#error!": true,
	}

	// doubtfulIDs stand for a missing value in some files and for a person in others.
	doubtfulIDs = map[string]bool{
		"na": true, "nan": true, "nat": true, "nil": true, "n.a.": true, "-": true, "?": true, ".": true,
		"blank": true, "empty": true, "missing": true, "unknown": true,
	}
)

func isPlaceholder(id string) bool {
	if id == "Nan" { // a given name
		return false
	}
	lower := strings.ToLower(id)
	bare := strings.Trim(lower, "()[]<>")
	// No name comes in brackets, and a spreadsheet fills a narrow column with #.
	return placeholders[lower] || (bare != lower && (placeholders[bare] || doubtfulIDs[bare])) ||
		(id != "" && strings.Trim(id, "#") == "")
}

// damage says what a cell seems to be instead of an ID, or returns "".
func damage(id string) string {
	switch {
	case isPlaceholder(id):
		return "a placeholder for a missing value; remove the row"
	case strings.HasPrefix(id, `="`):
		return "a spreadsheet's formula; save the file with values instead"
	case strings.ContainsAny(id, ".,+'’\u00A0\u202F") && reformattedNumber.MatchString(id):
		return "a number that a spreadsheet reformatted, which may have lost digits; save the original again with the column as text"
	}
	return ""
}

func (r *reader) readID(line int, value cell) (string, error) {
	id := value.text
	asWritten := r.ExactIDs || r.typed
	if !asWritten {
		if original, escaped := unescape(id); escaped && r.exported {
			return original, checkID(original)
		} else if escaped {
			r.warnOnce(line, "the apostrophe in %.64q is taken as part of the ID; it is dropped as an escape only under the header id,time,event", id)
		}
		if !value.quoted {
			id = strings.TrimSpace(id)
		}
	}
	if err := checkID(id); err != nil {
		return "", err
	}
	if strings.ContainsRune(id, utf8.RuneError) && !r.typed {
		return "", fmt.Errorf("the ID %+q has a replacement character, left by a wrong encoding; save the original again as UTF-8", id)
	}
	if !r.ExactIDs && !norm.NFKC.IsNormalString(id) {
		r.warnOnce(line, "the ID %+q has a full-width letter, a separate accent or the like; IDs are compared exactly, so its usual spelling is another user", id)
	}
	if asWritten {
		return id, nil
	}
	if seemsToBe := damage(id); seemsToBe != "" {
		return "", fmt.Errorf("the ID %q looks like %s, or pass --exact-ids if it is the real ID", id, seemsToBe)
	}
	if lower := strings.ToLower(id); doubtfulIDs[lower] {
		// warnOnce warns once per format, so each of these IDs gets a format of its own.
		r.warnOnce(line, "the ID %q is taken as one user; remove its rows if "+lower+" stands for a missing value", id)
	}
	if id != value.text {
		r.warnOnce(line, "spaces around IDs such as %.64q are dropped; quotes or --exact-ids keep them", value.text)
	}
	return id, nil
}

func checkID(id string) error {
	if !utf8.ValidString(id) {
		return fmt.Errorf("the ID %.64q is not UTF-8; save the file as CSV UTF-8", id)
	}
	return ident.Check(id)
}
