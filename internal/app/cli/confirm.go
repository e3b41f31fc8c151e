package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"
)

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
