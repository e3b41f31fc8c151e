package fault

import "testing"

func TestMessagesNameTheGoOptionOfEachFlagOnce(t *testing.T) {
	for want, err := range map[string]error{
		`ID "\" --zone"`:        New(ErrBadID, "ID %q", `" --zone`),
		"no flag":               New(ErrBadRequest, "no flag"),
		"--listen is the CLI's": New(ErrBadRequest, "--listen is the CLI's"),
		"--keep-hours, --zone, --keep-days (in Go: WithKeep, WithZone)": New(ErrBadRequest, "--keep-hours, --zone, %s", "--keep-days"),
		"outer: --cache (in Go: WithCacheSize)":                         New(ErrBadRequest, "outer: %w", New(ErrBadID, "--cache")),
	} {
		if err.Error() != want {
			t.Errorf("%q, want %q", err, want)
		}
	}
}
