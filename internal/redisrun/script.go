package redisrun

import (
	_ "embed"
	"slices"

	"github.com/redis/go-redis/v9"
)

//go:embed prelude.lua
var prelude string

// primaryGuard goes between the prelude and a script that a replica would otherwise answer.
const primaryGuard = "if isReplica() then return redis.error_reply('READONLY this server is not the primary') end\n"

// Script is Lua code that returns an array. It may use what prelude.lua defines.
type Script struct{ source, hash string }

// NewScript returns a script that a replica refuses and a full Redis runs to
// its end, which suits reading, erasing and tidying up.
func NewScript(source string) *Script { return NewGrowingScript(primaryGuard + source) }

// NewGrowingScript returns a script that adds data. A replica and a full Redis
// both refuse it at its first write.
func NewGrowingScript(source string) *Script {
	source = prelude + source
	return &Script{source, redis.NewScript(source).Hash()}
}

// Call is one run of a script, or else a [Plain] command. Its keys, at least one, share a hash tag,
// unless the caller can do without the answer.
type Call struct {
	Script *Script
	// command is set in place of Script.
	command string
	Keys    []string
	Args    []any
	// ReplyBytes is the most that the reply may hold, if that is worth counting.
	ReplyBytes int
	Upload     *Upload
	// IsQuick is set for calls that are all that an answer needs, and that Redis runs in microseconds.
	IsQuick bool
}

// Call starts a call, to which more keys and arguments can be appended.
func (s *Script) Call(keys []string, args ...any) Call {
	return Call{Script: s, Keys: keys, Args: args}
}

// Plain returns a call that reads a key without a script, since Redis takes many times as long to pass a value through
// Lua. A reply that is no array becomes the only item of one, and a missing value becomes "". Nothing shows that the
// reply came from a primary, so the caller must know that by other means.
func Plain(command, key string, args ...any) Call {
	return Call{command: command, Keys: []string{key}, Args: args}
}

// Get is [Plain] for a value of a known size.
func Get(key string, bytes int) Call {
	call := Plain("get", key)
	call.ReplyBytes = bytes
	return call
}

func (c Call) isPlain() bool { return c.Script == nil }

// Upload is a value that goes into a key just ahead of a script, which deletes
// it. Redis takes a page's bytes that way in a third of the time that it needs
// to hand them to Lua.
type Upload struct {
	Key   string
	Bytes int
	// Encode is called only when the value's round trip has come.
	Encode func() []byte
}

// AppendPointers appends arguments without an allocation for each.
func AppendPointers[T any](args []any, values []T) []any {
	args = slices.Grow(args, len(values))
	for i := range values {
		args = append(args, &values[i])
	}
	return args
}
