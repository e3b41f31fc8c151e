package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Every command that touches a namespace runs in a script: that makes it
// atomic, and sends it to the primary whatever the caller's client prefers.

// RoundTripLimit is how long Redis gets to answer one pipeline.
const RoundTripLimit = 4 * time.Second

//go:embed lua
var luaFiles embed.FS

// script is Lua code as it is, and behind a check that the server is a primary.
type script struct{ plain, guarded program }

type program struct{ source, hash string }

func newProgram(source string) program { return program{source, redis.NewScript(source).Hash()} }

func loadScript(name string) *script {
	source := fmt.Sprintf("local HEADER_END, BLOCK_NAMES = '%d', %d\n", headerBytes-1, blockNames)
	for _, file := range []string{"common", name} {
		text, err := luaFiles.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err) // a misspelt name, which any test run finds
		}
		source += string(text)
	}
	return &script{newProgram(source), newProgram(primaryGuard + source)}
}

// call is one run of a script.
type call struct {
	script *script
	keys   []string
	args   []any
}

// upload is a last argument that goes into a key ahead of its script, which
// deletes it. Redis takes a page's bytes that way in a third of the time that
// it needs to hand them to Lua.
type upload struct {
	key   string
	bytes []byte
}

// uploadTTL clears up after a pipeline that was cut before its script.
const uploadTTL = 30 * time.Second

// result is a script's reply, or why there is none.
type result struct {
	reply
	err error
}

// reply is the array that a script returned. Our scripts fix each item's type.
type reply []any

func (r reply) text(i int) string { text, _ := r[i].(string); return text }
func (r reply) int(i int) int64   { number, _ := r[i].(int64); return number }
func (r reply) list(i int) reply  { list, _ := r[i].([]any); return list }

// fields reads the reply of HGETALL.
func (r reply) fields() map[string]string {
	fields := make(map[string]string, len(r)/2)
	for i := 0; i+1 < len(r); i += 2 {
		fields[r.text(i)] = r.text(i + 1)
	}
	return fields
}

// run sends the calls in one pipeline, or on Cluster one for each shard. Each
// result has a reply or an error.
func (s *Store) run(ctx context.Context, calls ...call) []result {
	if len(calls) == 0 {
		return nil
	}
	var results []result
	if s.shards != nil {
		results = s.shards.run(ctx, calls, s.pipeline)
	} else {
		results = s.pipeline(ctx, calls)
	}
	if !slices.ContainsFunc(results, func(r result) bool { return r.err != nil }) {
		s.lastAnswer.Store(new(time.Now()))
	}
	return results
}

func (s *Store) pipeline(ctx context.Context, calls []call) []result {
	results, err := bounded(ctx, func(ctx context.Context) ([]result, error) { return s.exchange(ctx, calls), nil })
	if err != nil {
		return slices.Repeat([]result{{err: err}}, len(calls))
	}
	return results
}

func (s *Store) runOne(ctx context.Context, c call) (reply, error) {
	result := s.run(ctx, c)[0]
	return result.reply, result.err
}

// bounded stops waiting when ctx ends or RoundTripLimit passes, even if the
// client ignores contexts. The abandoned commands may still run later, which
// every script here is safe against.
func bounded[T any](ctx context.Context, talk func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := ctx.Err(); err != nil {
		return zero, Diagnose(err)
	}
	type outcome struct {
		value T
		err   error
	}
	limited, cancel := context.WithTimeout(ctx, RoundTripLimit)
	defer cancel()
	done := make(chan outcome, 1)
	go func() {
		value, err := talk(limited)
		done <- outcome{value, err}
	}()
	select {
	case outcome := <-done:
		return outcome.value, Diagnose(outcome.err)
	case <-limited.Done():
		return zero, Diagnose(limited.Err())
	}
}

// exchange sends scripts by hash, and again in full to a server that lacks
// them. It waits out a slot's move to another node for as long as ctx allows.
func (s *Store) exchange(ctx context.Context, calls []call) []result {
	const migrationPause = 50 * time.Millisecond
	results := make([]result, len(calls))
	inFull := make([]bool, len(calls))
	todo := make([]int, len(calls))
	for i := range todo {
		todo[i] = i
	}
	for len(todo) > 0 {
		pipe := s.rdb.Pipeline()
		commands, uploads := make([]*redis.Cmd, len(todo)), make([]*redis.StatusCmd, len(todo))
		for n, i := range todo {
			c, code := calls[i], calls[i].script.plain
			if s.shards != nil && s.shards.replicasAnswer {
				code = c.script.guarded
			}
			args := c.args
			if last := len(args) - 1; last >= 0 {
				if up, isUpload := args[last].(upload); isUpload {
					uploads[n], args = pipe.Set(ctx, up.key, up.bytes, uploadTTL), args[:last]
				}
			}
			if inFull[i] {
				commands[n] = pipe.Eval(ctx, code.source, c.keys, args...)
			} else {
				commands[n] = pipe.EvalSha(ctx, code.hash, c.keys, args...)
			}
		}
		_, firstErr := pipe.Exec(ctx)
		deadline, _ := ctx.Deadline()
		var again []int
		var pause time.Duration
		for n, i := range todo {
			value, err := commands[n].Result()
			if err == nil && uploads[n] != nil {
				err = uploads[n].Err()
			}
			list, answered := value.([]any)
			switch {
			case err == nil && answered:
				results[i].reply = list
			case err == nil: // a failed handshake leaves the commands untouched
				results[i].err = Diagnose(errors.Join(firstErr, errors.New("no reply")))
			case strings.HasPrefix(err.Error(), "NOSCRIPT") && !inFull[i]:
				again, inFull[i] = append(again, i), true
			case s.shards != nil && s.shards.slotIsMoving(ctx, err) && ctx.Err() == nil && time.Until(deadline) > time.Second:
				again, pause = append(again, i), migrationPause
			default:
				results[i].err = calls[i].diagnose(err)
			}
		}
		todo = again
		sleep(ctx, pause)
	}
	return results
}

func sleep(ctx context.Context, d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
}
