package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/rollcall/rollcall/internal/app/csvtext"
	"github.com/rollcall/rollcall/internal/ident"
)

var (
	// withThousands has up to 15 digits, which a spreadsheet keeps, and a mark between each three.
	withThousands  = regexp.MustCompile(`^-?[1-9]\d{0,2}([,'’]\d{3}){1,4}(\.0+)?$`)
	thousandsMarks = strings.NewReplacer(",", "", "'", "", "’", "")
	// doubtfulNumber has more digits than that, or marks that may mean something else: spaces
	// between several IDs, or an ID's own points. Four groups with points are an IP address.
	doubtfulNumber = regexp.MustCompile(`^-?[1-9]\d{0,2}(([,'’]\d{3}){5,}|( \d{3})+|(\.\d{3}){1,2})([.,]0{1,2})?$`)

	// doubtfulID stands for all unknown users in some files, and for one account in others. Beside these words,
	// it is bare punctuation, a remark in brackets, or a spreadsheet's error in another language, such as #WERT!.
	doubtfulID = regexp.MustCompile(`^((?i:unknown|anonymous|guest|missing|nil|n\.a\.)|NaT|\pP+|[(\[][\pL ]+[)\]]|#(NV|\p{Lu}/\p{Lu}|[\p{Lu}\pP\d]+[!?])|Err:\d+)$`)
)

// maxDoubtfulBytes spares UUIDs the patterns, which are slow.
const maxDoubtfulBytes = 24

// readUser returns the ID of a log's row, or "" if the row has no user.
func (r *rowReader) readUser(written string) (string, error) {
	if _, isSmall := ident.Small(written); isSmall && len(r.options.MissingIDs) == 0 {
		return written, nil // the usual case
	}
	isListed := func(ids []string) bool { return len(ids) > 0 && slices.Contains(ids, csvtext.Tidy(written)) }
	switch {
	case isListed(r.options.MissingIDs):
		return "", nil
	case isListed(r.options.RealIDs):
		return csvtext.Tidy(written), ident.Check(csvtext.Tidy(written))
	}
	id, asWritten, err := r.readID(written)
	switch {
	case err != nil:
		return "", err
	case slices.Contains(r.options.MissingIDs, id) || (!asWritten && ident.IsPlaceholderInFile(id)):
		return "", nil
	case !asWritten && !r.isExport && len(id) <= maxDoubtfulBytes && doubtfulID.MatchString(id):
		return "", fmt.Errorf("the ID %q may be one user or stand for any; "+
			"pass --missing-id=%[1]q to leave its rows out, or --real-id=%[1]q if it is a user", id)
	}
	return id, nil
}

// readID returns a valid ID, or "".
func (r *rowReader) readID(written string) (id string, asWritten bool, err error) {
	id, asWritten, err = r.readName("ID", written, r.options.ExactIDs)
	if err == nil && !asWritten {
		id, err = r.readNumber(id)
	}
	if err == nil && id != "" {
		err = ident.Check(id)
	}
	return id, asWritten, err
}

// missingIDError says why a row has no user.
// It is worded only when it is shown, since most rows of a log may have none.
type missingIDError string

func (m missingIDError) Error() string {
	if csvtext.Tidy(string(m)) == "" {
		return "the ID is empty, null or absent"
	}
	return fmt.Sprintf("the ID %.64q stands for a missing value; "+
		"--real-id keeps one placeholder as a user, and --exact-ids all", string(m))
}

// readNumber undoes the formats that spreadsheets and data frames give an integer.
func (r *rowReader) readNumber(id string) (string, error) {
	const cure = "save the original again with the column as text, or pass --exact-ids if it is the real ID"
	if !csvtext.IsASCII(id) && csvtext.IsDigits(width.Narrow.String(id)) {
		return width.Narrow.String(id), nil
	}
	if r.isTable && strings.ContainsAny(id[:min(len(id), len("-123,"))], ",.'’ ") {
		if doubtfulNumber.MatchString(id) {
			return "", fmt.Errorf("the ID %q may be a number that a spreadsheet reformatted; %s", id, cure)
		}
		if withThousands.MatchString(id) {
			id = thousandsMarks.Replace(id)
		}
	}
	id, err := ident.FromFloat(id)
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, cure)
	}
	return id, nil
}

// readEvent sets a row's event. Two that may be one end the file, since neither is the bad one.
func (r *rowReader) readEvent(row *LogRow, written string) error {
	event, known := r.events[written]
	if known {
		row.Event = event
		return nil
	}
	written = strings.Clone(written)
	event, asWritten, err := r.readName("event", strings.TrimSpace(written), r.options.ExactEvents)
	if err == nil && (event == "" || (!asWritten && ident.IsPlaceholderInFile(event))) {
		event = r.options.Event
		if event == "" && r.options.Columns.Event != "" {
			err = fmt.Errorf("the event %q is a missing value; "+
				"name the event of such rows with --event, or pass --exact-events if it is a real name", written)
		}
	}
	if err == nil && event != "" {
		err = ident.CheckEvent(event)
	}
	if err != nil {
		return row.refuse(BadEvent, err)
	}
	if !asWritten && !r.isExport {
		folded := foldEvent(event)
		if other, found := r.similarEvents[folded]; found && other != event {
			return fmt.Errorf("%s: the events %q and %q may be one; "+
				"spell them alike, or pass --exact-events if they are two", row.Where(), other, event)
		}
		r.similarEvents[folded] = event
	}
	row.Event = event
	r.events[written] = event
	return nil
}

// foldEvent makes one text of the ways in which people and data frames write a name.
func foldEvent(event string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(width.Fold.String(event)), ".0"), ".")
}

// readName returns an ID or event without what saving has added to it.
// asWritten is set if it must be taken just so: it is exact, or it was escaped.
func (r *rowReader) readName(what, written string, exact bool) (name string, asWritten bool, err error) {
	if !utf8.ValidString(written) {
		return "", false, fmt.Errorf("the %s %.64q is not UTF-8; %s", what, written, nameTheEncoding)
	}
	name = written
	asWritten = exact
	if r.isTable && !exact {
		name, asWritten = unescape(strings.TrimLeft(written, " "))
	}
	if !asWritten {
		name = csvtext.Tidy(name)
	}
	// U+FFFD would make different names one.
	if strings.Contains(name, "\uFFFD") && (!asWritten || r.options.Encoding.named != nil) {
		return "", false, fmt.Errorf("the %s %+.64q has a replacement character, left by a wrong encoding; "+
			"check --encoding, or save the original again as UTF-8", what, name)
	}
	return name, asWritten, nil
}

// unescape undoes [csvtext.Escape], and the formula ="007" with which other programs keep
// a value as text. An apostrophe that Escape would not have added stays.
func unescape(text string) (original string, escaped bool) {
	if rest, found := strings.CutPrefix(text, "'"); found && csvtext.NeedsEscape(rest) {
		return rest, true
	}
	if inside, found := strings.CutPrefix(text, `="`); found {
		if value, rest, closed := cutQuoted(inside); closed && csvtext.Tidy(rest) == "" {
			return value, false
		}
	}
	return text, false
}
