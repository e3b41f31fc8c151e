package cli

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
)

// duration is a positive duration that may be spelled with d and w. Zero means not given.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := calendar.ParseDuration(string(text))
	if err != nil {
		return err
	}
	if parsed <= 0 {
		return fmt.Errorf("%q is not a positive duration; use one such as 30s, 2h or 8d", text)
	}
	*d = duration(parsed)
	return nil
}

type byteSize int64

func (s *byteSize) UnmarshalText(text []byte) error {
	parsed, err := humanize.ParseBytes(string(text))
	if err != nil || parsed == 0 || parsed > math.MaxInt64 {
		return fmt.Errorf("%q is not a positive size; use one such as 256MiB", text)
	}
	*s = byteSize(parsed)
	return nil
}

// zone is an IANA time zone. Its location is nil when none was given.
type zone struct {
	location *time.Location
}

func (z *zone) UnmarshalText(text []byte) (err error) {
	z.location, err = calendar.ParseZone(string(text))
	return err
}

// secret is a string that no error or warning quotes.
type secret string

func (s *secret) Decode(ctx *kong.DecodeContext) error {
	token := ctx.Scan.Pop()
	text, isText := token.Value.(string)
	if !token.IsValue() || !isText {
		return errors.New(`a value is missing; join one that starts with "-" to the flag with "="`)
	}
	*s = secret(text)
	return nil
}

// checkIDs refuses a bad ID before anything is sent.
func checkIDs(ids ...string) error {
	for _, id := range ids {
		if err := ident.Check(id); err != nil {
			return err
		}
	}
	return nil
}

func (d duration) MarshalText() ([]byte, error) {
	return []byte(calendar.FormatDuration(time.Duration(d))), nil
}
