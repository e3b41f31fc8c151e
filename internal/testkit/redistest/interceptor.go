package redistest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// PipelineHook is a redis.Hook around each pipeline, which is how rollcall sends everything.
// It may send all of the commands, some of them or none.
type PipelineHook func(ctx context.Context, commands []redis.Cmder, send redis.ProcessPipelineHook) error

// DialHook leaves dialling alone.
func (PipelineHook) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook leaves single commands alone.
func (PipelineHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

// ProcessPipelineHook passes each pipeline to h.
func (h PipelineHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error { return h(ctx, commands, next) }
}

// Interceptor stands between a client and Redis, and can be changed while the client is in use.
type Interceptor struct {
	around atomic.Pointer[Around]
}

// Around decides when and whether a pipeline is sent.
type Around func(commands []redis.Cmder, send func() error) error

// Intercept adds an Interceptor to a client. At first it lets everything through.
func Intercept(client redis.UniversalClient) *Interceptor {
	i := &Interceptor{}
	client.AddHook(PipelineHook(func(ctx context.Context, commands []redis.Cmder, send redis.ProcessPipelineHook) error {
		around := i.around.Load()
		if around == nil {
			return send(ctx, commands)
		}
		return (*around)(commands, func() error { return send(ctx, commands) })
	}))
	return i
}

// Set hands each further pipeline to around.
func (i *Interceptor) Set(around Around) { i.around.Store(&around) }

// Clear lets everything through again.
func (i *Interceptor) Clear() { i.around.Store(nil) }

// CutAll fails each further pipeline without sending it.
func (i *Interceptor) CutAll() { i.CutAfter(0, false) }

// CutAfter lets so many pipelines through, and fails all later ones. If the
// first of those is heard, Redis runs it, and only its reply is lost.
func (i *Interceptor) CutAfter(trips int, heard bool) {
	var begun atomic.Int64
	i.Set(func(commands []redis.Cmder, send func() error) error {
		trip := int(begun.Add(1))
		if trip <= trips {
			return send()
		}
		if trip == trips+1 && heard {
			_ = send()
		}
		return Cut(commands)
	})
}

// ErrCut is what Cut fails commands with.
var ErrCut = errors.New("connection cut")

// Cut fails commands as a broken connection does, and returns the error.
func Cut(commands []redis.Cmder) error {
	for _, command := range commands {
		command.SetErr(ErrCut)
	}
	return ErrCut
}

// Touches reports whether some key or argument of a pipeline's scripts contains a text.
func Touches(commands []redis.Cmder, text string) bool {
	const firstKey = 3 // after EVALSHA, the script and the number of keys
	return slices.ContainsFunc(commands, func(command redis.Cmder) bool {
		args := command.Args()
		return slices.ContainsFunc(args[min(firstKey, len(args)):], func(arg any) bool {
			argument, _ := arg.(string)
			return strings.Contains(argument, text)
		})
	})
}
