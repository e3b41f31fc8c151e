package redistest

import (
	"context"
	"runtime/pprof"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"
)

// Recorder notes what a client sends. It leaves out the handshake of a new connection,
// and cannot see the commands inside a script. It is safe for concurrent use.
type Recorder struct {
	// skips is given the label of the flusher's loop that sends, or "" for anybody else.
	skips func(loop string) bool

	mu         sync.Mutex
	commands   []string
	roundTrips int
}

// Record starts recording the client's commands, but for those of the
// flusher's background tasks, whose timing a test cannot control in real time.
func Record(client redis.UniversalClient) *Recorder {
	return newRecorder(client, func(loop string) bool { return loop == "tasks" })
}

// RecordAll is Record with the background tasks, for a test under fake time.
func RecordAll(client redis.UniversalClient) *Recorder {
	return newRecorder(client, func(string) bool { return false })
}

// RecordCalls is Record without anything that the flusher sends of its own accord, such as its polls.
func RecordCalls(client redis.UniversalClient) *Recorder {
	return newRecorder(client, func(loop string) bool { return loop != "" })
}

func newRecorder(client redis.UniversalClient, skips func(loop string) bool) *Recorder {
	r := &Recorder{skips: skips}
	client.AddHook(hook(r.note))
	return r
}

// Commands returns the names of the commands sent, in order and in lower case.
func (r *Recorder) Commands() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.commands)
}

// RoundTrips returns the number of single commands and pipelines sent.
func (r *Recorder) RoundTrips() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.roundTrips
}

// Reset forgets everything recorded so far.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commands, r.roundTrips = nil, 0
}

type notedKey struct{ recorder *Recorder }

// note records one round trip. A handshake runs under the context of the
// command that needed the connection, so the context passed on gives it away.
func (r *Recorder) note(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error {
	loop, _ := pprof.Label(ctx, "rollcall")
	if r.skips(loop) || ctx.Value(notedKey{r}) != nil {
		return send(ctx)
	}
	r.mu.Lock()
	r.roundTrips++
	for _, cmd := range cmds {
		if _, isOurs := cmd.(clockCommand); !isOurs {
			r.commands = append(r.commands, cmd.Name())
		}
	}
	r.mu.Unlock()
	return send(context.WithValue(ctx, notedKey{r}, true))
}

// hook is a redis.Hook around each round trip, be it one command or a pipeline.
type hook func(ctx context.Context, cmds []redis.Cmder, send func(context.Context) error) error

func (hook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (h hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return h(ctx, []redis.Cmder{cmd}, func(ctx context.Context) error { return next(ctx, cmd) })
	}
}

func (h hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return h(ctx, cmds, func(ctx context.Context) error { return next(ctx, cmds) })
	}
}
