package cli

import (
	"runtime"

	"github.com/rollcall/rollcall/internal/api"
)

type versionCommand struct{}

func (versionCommand) Run(term console) error {
	return term.printLines("rollcall " + api.Version() + " " + runtime.Version())
}
