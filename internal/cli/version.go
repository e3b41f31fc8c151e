package cli

import (
	"runtime"

	"github.com/rollcall/rollcall/internal/wire"
)

type versionCommand struct{}

func (versionCommand) Run(term console) error {
	return term.printLines("rollcall " + wire.Version() + " " + runtime.Version())
}
