package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/app/csvtext"
)

// console is where a command prints: answers to out, everything else to err.
type console struct {
	out, err io.Writer
	reported map[string]bool
}

// These catch a URL typed in the wrong place, which errors echo. A Sentinel
// URL has a password in its query too.
var (
	urlCredentials = regexp.MustCompile(`://\S*@`)
	urlPassword    = regexp.MustCompile(`(?i)([?&]\w*password=)\S+`)
)

// report prints message as one line that is safe for a terminal and a log.
func (c console) report(message string) {
	message = urlPassword.ReplaceAllString(message, "${1}***")
	message = urlCredentials.ReplaceAllString(message, "://***@")
	message = strings.Join(strings.FieldsFunc(message, unicode.IsControl), "; ")
	_, _ = fmt.Fprintln(c.err, "rollcall:", message)
}

// warn prints each warning once, however many replies repeat it.
func (c console) warn(warnings []aggregator.Warning) {
	for _, warning := range warnings {
		c.reportOnce(fmt.Sprintf("warning: %s (%s)", warning.Message, warning.Code))
	}
}

func (c console) reportOnce(message string) {
	if !c.reported[message] {
		c.reported[message] = true
		c.report(message)
	}
}

func mergeWarnings(known, more []aggregator.Warning) []aggregator.Warning {
	for _, warning := range more {
		if !slices.Contains(known, warning) {
			known = append(known, warning)
		}
	}
	return known
}

func (c console) printLines(lines ...string) error {
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Fprintln(c.out, strings.Join(lines, "\n"))
	return err
}

func (c console) printJSON(value any) error {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return err
	}
	return c.printLines(string(encoded))
}

func (c console) printCSV(rows ...[]string) error {
	return csvtext.WriteCSV(c.out, rows...)
}

// confirmation holds the flag of a command that asks before it destroys data.
type confirmation struct {
	Yes bool `help:"Do not ask first. Without a terminal, nothing is asked."`
}

// ask returns an error unless the user agrees. A script is not asked: its input
// is meant for something else, or it has captured standard error, where the question would wait unseen.
func (c confirmation) ask(term console, question string) error {
	if c.Yes || !isTerminal(os.Stdin) || !isTerminal(term.err) {
		return nil
	}
	_, _ = fmt.Fprintf(term.err, "%s This cannot be undone. [y/N] ", question)
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	if err != nil || (answer != "y" && answer != "yes") {
		return errors.New("nothing was removed; answer y, or give --yes")
	}
	return nil
}
