// Command rollcall is the sidecar that tracks active users, and its client.
package main

import (
	"context"
	"os"
	_ "time/tzdata" // --zone must work in an image that has no zone files

	"github.com/rollcall/rollcall/internal/app/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
