package redistest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// ScriptClock has a server's scripts go by [FakeTime], and needs all the clients that send any. The age of
// an erase, say, then does not depend on how busy the machine is. Keys still expire in real time.
//
// Redis's clock cannot be set, so each pipeline first stores the time in a key, and its scripts are changed to read that.
// Call it before [UnderFakeTime], whose hook leaves the bubble.
func ScriptClock(clients ...redis.UniversalClient) {
	var changed sync.Map // the digests of the changed scripts, by those of the originals
	hook := PipelineHook(func(ctx context.Context, commands []redis.Cmder, send redis.ProcessPipelineHook) error {
		hasScripts := false
		for _, command := range commands {
			switch args := command.Args(); command.Name() {
			case "eval":
				original, _ := args[1].(string)
				source := strings.ReplaceAll(original, "call('TIME')", "call('HMGET', 'clock', 'seconds', 'microseconds')")
				changed.Store(redis.NewScript(original).Hash(), redis.NewScript(source).Hash())
				args[1], hasScripts = source, true
			case "evalsha":
				if digest, isKnown := changed.Load(args[1]); isKnown {
					args[1] = digest
				}
				hasScripts = true
			}
		}
		if !hasScripts {
			return send(ctx, commands)
		}
		now := time.Now()
		setClock := redis.NewCmd(ctx, "hset", "clock", "seconds", now.Unix(), "microseconds", now.Nanosecond()/1000)
		return send(ctx, slices.Concat([]redis.Cmder{clockCommand{setClock}}, commands))
	})
	for _, client := range clients {
		client.AddHook(hook)
	}
}

// clockCommand sets the time for scripts. It is not the product's, so a Recorder leaves it out.
type clockCommand struct{ *redis.Cmd }
