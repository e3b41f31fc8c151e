package failuretest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// gate holds pipelines back, as a slow network can. They
// arrive when it opens, even if their sender has given up. The zero gate is open.
type gate struct {
	mu      sync.Mutex
	matches func(redis.Cmder) bool
	opened  chan struct{}
	// held has a token for each hooked client that has a pipeline waiting.
	held map[*int]bool
}

func gated[C redis.UniversalClient](g *gate, client C) C {
	client.AddHook(g.hook())
	return client
}

func (g *gate) shutFor(matches func(redis.Cmder) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.matches, g.opened, g.held = matches, make(chan struct{}), map[*int]bool{}
}

func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.matches = nil
	close(g.opened)
}

func (g *gate) awaitHeld(t *testing.T, clients int) {
	t.Helper()
	redistest.Eventually(t, generous, func() error {
		g.mu.Lock()
		defer g.mu.Unlock()
		if len(g.held) < clients {
			return fmt.Errorf("%d clients wait at the gate, want %d", len(g.held), clients)
		}
		return nil
	})
}

// hook returns the way through the gate for one client.
func (g *gate) hook() redistest.PipelineHook {
	client := new(int)
	return func(ctx context.Context, commands []redis.Cmder, next redis.ProcessPipelineHook) error {
		g.mu.Lock()
		stopped, opened := g.matches != nil && slices.ContainsFunc(commands, g.matches), g.opened
		if stopped {
			g.held[client] = true
		}
		g.mu.Unlock()
		if stopped {
			<-opened
			ctx = context.WithoutCancel(ctx)
		}
		return next(ctx, commands)
	}
}

// namesKeys reports whether each part occurs in some key of a script.
func namesKeys(command redis.Cmder, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool {
		return !slices.ContainsFunc(command.Args(), func(arg any) bool {
			text, _ := arg.(string)
			return strings.HasPrefix(text, "rollcall:") && strings.Contains(text, part)
		})
	})
}
