package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"
)

var (
	directive      = regexp.MustCompile(`%:*.`)
	monthAfterHour = regexp.MustCompile(`%[HkIl]:%m`)

	// fields lists the directives that set each part of a time.
	fields = []struct{ name, letters string }{
		{"month", "mbBhFDxvcs"}, {"minute", "MTXRrcs"}, {"year", "YyGgFDxvcs"}, {"day", "deFDxvcs"},
		{"hour", "HkIlTXRrcs"}, {"second", "STXrcs"}, {"offset", "z"},
	}
)

// TimeFormat is a strftime format that fixes a whole date. The zero value
// stands for the forms that need none.
type TimeFormat struct {
	layout string
	kind   stampKind
	zone   literalZone
}

// UnmarshalText refuses a format that would leave part of a time to a default, or set it twice.
func (f *TimeFormat) UnmarshalText(text []byte) error {
	layout := plainSpaces(string(text))
	var letters strings.Builder
	for _, found := range directive.FindAllString(layout, -1) {
		letters.WriteByte(found[len(found)-1])
	}
	has := func(anyOf string) bool { return strings.ContainsAny(letters.String(), anyOf) }
	for _, field := range fields {
		if written := letters.String(); strings.IndexAny(written, field.letters) != strings.LastIndexAny(written, field.letters) {
			return fmt.Errorf("%q sets the %s twice; give each field once: minutes are %%M, and months are %%m", layout, field.name)
		}
	}
	const wholeDate = "FDxvcs"
	switch {
	case layout == "":
	case has("Z+"):
		return errors.New("%Z is refused, since an abbreviation can mean several zones; use %z, or spell the abbreviation out and pass --time-zone")
	case !has("Yy"+wholeDate) || !has("mbBh"+wholeDate) || !has("de"+wholeDate):
		return fmt.Errorf("%q lacks a year, a month or a day; use strftime, such as '%%d/%%m/%%Y %%H:%%M'", layout)
	case monthAfterHour.MatchString(layout):
		return fmt.Errorf("%q has the month after the hour; minutes are %%M, and months are %%m", layout)
	case has("Il") && !has("pP"):
		return fmt.Errorf("%q has a 12-hour clock without %%p; add it, or use %%H", layout)
	}
	*f = TimeFormat{layout: layout}
	if !has("sz") {
		var err error
		if f.zone, err = findLiteralZone(layout); err != nil {
			return err
		}
	}
	switch hasClock, hasOffset := has("HkIlTXRrcs"), has("sz") || f.zone.hasOffset; {
	case hasClock && hasOffset:
		f.kind = instant
	case hasClock:
		f.kind = wallClock
	case hasOffset:
		f.kind = dateWithOffset
	default:
		f.kind = dateOnly
	}
	return nil
}

func (f TimeFormat) parse(text string) (stamp, error) {
	switch {
	case text == "":
		return stamp{}, errors.New("is empty; give every row a time")
	case f.layout != "":
		return f.parseLayout(text)
	case isDigits(text) || decimalNumber.MatchString(text):
		at, err := parseUnix(text)
		return stamp{at, instant}, err
	}
	return parseDate(text)
}

func (f TimeFormat) parseLayout(text string) (stamp, error) {
	at, err := timefmt.Parse(text, f.layout)
	switch {
	case err != nil:
		return stamp{}, fmt.Errorf("does not fit --time-format %q (%.100w); correct the one or the other", f.layout, errors.Unwrap(err))
	case at.Year() < 1000:
		return stamp{}, errors.New("has no four-digit year for %Y; use %y in --time-format for two digits")
	case at.Day() <= 3 && f.overflows(text, at):
		return stamp{}, errors.New("is not a real date; correct it, or check the order of day and month in --time-format")
	}
	if f.zone.hasOffset {
		at = at.Add(-f.zone.offset).In(time.FixedZone("", int(f.zone.offset.Seconds())))
	}
	return stamp{at, f.kind}, nil
}

// overflows catches 31 February, which the library turns into 3 March, by
// reading the text again as a day of January.
func (f TimeFormat) overflows(text string, at time.Time) bool {
	inJanuary, err := timefmt.Parse(text+" 01", f.layout+" %m")
	return err == nil && inJanuary.Day() != at.Day()
}
