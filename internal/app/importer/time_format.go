package importer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"

	"github.com/rollcall/rollcall/internal/app/csvtext"
)

var (
	directive      = regexp.MustCompile(`%:*.`)
	monthAfterHour = regexp.MustCompile(`%[HkIl]:%m`)
	literalClock   = regexp.MustCompile(`[T ]\d\d?:\d\d(:\d\d)?`)
	// literalWord is a word, a place such as Etc/GMT+5, or an offset.
	literalWord = regexp.MustCompile(`[A-Za-z/_]*[+-]\d[\d:]*|[A-Za-z][A-Za-z/_]*`)
	// zoneLike matches too much on purpose: asking for --time-zone needlessly is better than a wrong zone.
	zoneLike = regexp.MustCompile(`^([A-Z]T$|[A-Za-z]{3}|[A-Za-z]+/)`)

	// fields lists the directives that set each part of a time.
	fields = []struct{ name, letters string }{
		{"month", "mbBhFDxvcs"}, {"minute", "MTXRrcs"}, {"year", "YyGgFDxvcs"}, {"day", "deFDxvcs"},
		{"hour", "HkIlTXRrcs"}, {"second", "STXrcs"}, {"offset", "z"},
	}
)

// TimeFormat is a strftime format that fixes a whole date. The zero value
// stands for the forms that need none.
type TimeFormat struct {
	layout              string
	hasClock, hasOffset bool
	// The library gives a format's plain text no meaning. offset is one that is spelled out there,
	// and zoneName is a word that may stand for a zone, in a format without an offset.
	offset   *time.Duration
	zoneName string
}

// UnmarshalText refuses a format that would leave part of a time to a default, or set it twice.
func (f *TimeFormat) UnmarshalText(text []byte) error {
	layout := csvtext.Tidy(string(text))
	var letters string
	for _, found := range directive.FindAllString(layout, -1) {
		letters += found[len(found)-1:]
	}
	has := func(anyOf string) bool { return strings.ContainsAny(letters, anyOf) }
	for _, field := range fields {
		if strings.IndexAny(letters, field.letters) != strings.LastIndexAny(letters, field.letters) {
			return fmt.Errorf("%q sets the %s twice; give each field once: minutes are %%M, and months are %%m",
				layout, field.name)
		}
	}
	const wholeDate = "FDxvcs"
	switch {
	case layout == "":
	case has("Z+"):
		return errors.New("%Z is refused, since an abbreviation can mean several zones; " +
			"use %z, or spell the abbreviation out and pass --time-zone")
	case !has("Yy"+wholeDate) || !has("mbBh"+wholeDate) || !has("de"+wholeDate):
		return fmt.Errorf("%q lacks a year, a month or a day; use strftime, such as '%%d/%%m/%%Y %%H:%%M'", layout)
	case monthAfterHour.MatchString(layout):
		return fmt.Errorf("%q has the month after the hour; minutes are %%M, and months are %%m", layout)
	case has("Il") && !has("pP"):
		return fmt.Errorf("%q has a 12-hour clock without %%p; add it, or use %%H", layout)
	case strings.ContainsAny(literalClock.FindString(layout), "123456789"):
		return fmt.Errorf("%q spells out a time of day, which would be read as midnight; use %%H:%%M:%%S", layout)
	}
	*f = TimeFormat{layout: layout, hasClock: has("HkIlTXRrcs"), hasOffset: has("sz")}
	if f.hasOffset {
		return nil
	}
	return f.findLiteralZone()
}

func (f *TimeFormat) findLiteralZone() error {
	// "GMT Standard Time" is London, which leaves GMT in summer.
	plainText := strings.ReplaceAll(directive.ReplaceAllString(f.layout, " "), "GMT Standard", "Standard")
	for _, word := range literalWord.FindAllString(plainText, -1) {
		offset, isOffset := parseOffset(word)
		switch {
		case word == "-00": // one more field, as in %H-%M-00
		case isOffset && f.hasOffset && offset != *f.offset:
			return fmt.Errorf("%q does not spell out one real offset; use %%z for it", f.layout)
		case isOffset:
			f.hasOffset = true
			f.offset = &offset
			f.zoneName = ""
		case !f.hasOffset && zoneLike.MatchString(word):
			f.zoneName = word
		}
	}
	return nil
}

func (f TimeFormat) parseLayout(text string) (writtenTime, error) {
	at, err := timefmt.Parse(text, f.layout)
	switch {
	case err != nil:
		return writtenTime{}, fmt.Errorf("does not fit --time-format %q (%.100w); correct the one or the other",
			f.layout, errors.Unwrap(err))
	case at.Year() < 1000:
		return writtenTime{}, errors.New("has no four-digit year for %Y; use %y in --time-format for two digits")
	case at.Day() <= 3 && f.overflows(text, at):
		return writtenTime{}, errors.New("is not a real date; " +
			"correct it, or check the order of day and month in --time-format")
	}
	if f.offset != nil {
		at = at.Add(-*f.offset).In(time.FixedZone("", int(f.offset.Seconds())))
	}
	return writtenTime{at: at, hasClock: f.hasClock, hasOffset: f.hasOffset}, nil
}

// overflows catches 31 February, which the library turns into 3 March, by
// reading the text again as a day of January.
func (f TimeFormat) overflows(text string, at time.Time) bool {
	inJanuary, err := timefmt.Parse(text+" 01", f.layout+" %m")
	return err == nil && inJanuary.Day() != at.Day()
}
