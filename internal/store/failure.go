package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rollcall/rollcall/internal/fault"
)

// RedisError is something that Redis could not do. It matches fault.ErrUnavailable.
type RedisError struct {
	// Cause is a short, stable name for the kind of trouble.
	Cause string
	// Answered is false if Redis could not be reached at all.
	Answered bool

	advice string
	err    error
}

// The causes that callers treat specially.
const (
	// CauseStale means that a lane was erased from or lost writes. Sync, then try again.
	CauseStale = "STALE"
	// CauseBadKey means that one key is of the wrong type or damaged. Others still work.
	CauseBadKey = "bad key"

	causeTimeout   = "timeout"
	causeWrongType = "WRONGTYPE"
	causeNoPerm    = "NOPERM"
)

func (f *RedisError) Error() string   { return fmt.Sprintf("%s (%v)", f.advice, f.err) }
func (f *RedisError) Unwrap() []error { return []error{fault.ErrUnavailable, f.err} }

// CauseOf returns the cause of a RedisError, or "" for any other error.
func CauseOf(err error) string {
	if failure, ok := errors.AsType[*RedisError](err); ok {
		return failure.Cause
	}
	return ""
}

var refusals = []struct{ code, advice string }{
	{CauseStale, "Redis lost writes or a user was erased meanwhile: try again"},
	{"OOM", "Redis has reached maxmemory: raise it or free memory"},
	{"READONLY", "Redis is a read-only replica: connect to the primary, or through Sentinel with --redis-mode sentinel"},
	{"LOADING", "Redis is loading its data: wait until it has finished"},
	{causeWrongType, "a key under this prefix was overwritten by something else: delete it, or use another --prefix"},
	{"NOAUTH", "Redis wants a password: put it in the --redis URL"},
	{"WRONGPASS", "Redis refused the user or password: correct the --redis URL"},
	{causeNoPerm, "the Redis user lacks a permission: grant those listed in docs/redis.acl"},
	{"MOVED", "Redis is a cluster: use --redis-mode cluster, or a cluster client"},
	{"CLUSTERDOWN", "the Redis cluster is down: restore its missing shard"},
	{"TRYAGAIN", "a Redis slot is being migrated: wait until it has moved"},
	{"ASK", "a Redis slot is being migrated: wait until it has moved"},
	{"MASTERDOWN", "Redis is a replica that has lost its primary: connect to the primary"},
	{"MISCONF", "Redis cannot save to its disk and refuses writes: see its log"},
	{"NOREPLICAS", "Redis has too few replicas to accept writes: restore them"},
	{"BUSY", "Redis is busy with a long script: wait, or end it with SCRIPT KILL"},
}

// deniedInScript is how Redis 7.0 and its successors spell NOPERM inside a script.
var deniedInScript = regexp.MustCompile(`The user executing the script|ACL failure in script`)

// Diagnose turns an error from Redis into a RedisError that names cause and cure.
// A caller's own cancellation is passed on as it is.
func Diagnose(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || CauseOf(err) != "" {
		return err
	}
	if timeout, ok := errors.AsType[interface {
		error
		Timeout() bool
	}](err); ok && timeout.Timeout() {
		return &RedisError{Cause: causeTimeout, advice: "Redis did not answer in time: check its load and the network", err: err}
	}
	// Errors from inside a script come wrapped in words that differ by version.
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return r == ' ' || r == '-' })
	if deniedInScript.MatchString(err.Error()) {
		words = []string{causeNoPerm}
	}
	for _, refusal := range refusals {
		if slices.Contains(words, refusal.code) {
			return &RedisError{Cause: refusal.code, Answered: true, advice: refusal.advice, err: err}
		}
	}
	if strings.Contains(err.Error(), "tls: ") {
		return &RedisError{Cause: "TLS", advice: "TLS with Redis failed: check rediss://, --redis-ca and --redis-cert", err: err}
	}
	if strings.HasPrefix(err.Error(), "ERR ") {
		return &RedisError{Cause: "ERR", Answered: true, advice: "Redis refused a command: check its version and the user's permissions", err: err}
	}
	return &RedisError{Cause: "unreachable", advice: "Redis cannot be reached: check that it runs and that its address is right", err: err}
}

// diagnose is Diagnose for a call's error. Redis does not say which key has the
// wrong type, so it names those that the script may have stumbled on.
func (c call) diagnose(err error) error {
	const mostNamed = 6 // pages, which come last, report for themselves
	if diagnosed := Diagnose(err); CauseOf(diagnosed) != causeWrongType {
		return diagnosed
	}
	advice := fmt.Sprintf("one of the Redis keys %q does not have the type that docs/storage.md gives: %s", c.keys[:min(len(c.keys), mostNamed)], badKeyCure)
	return &RedisError{Cause: CauseBadKey, Answered: true, advice: advice, err: err}
}

const badKeyCure = "delete it, and keep other programs out of this prefix"

func badKey(key string, err error) error {
	// A script catches every error of a page, also one that deleting the page would not cure.
	if deniedInScript.MatchString(err.Error()) {
		return Diagnose(err)
	}
	advice := fmt.Sprintf("Redis key %q cannot be used: %s", key, badKeyCure)
	return &RedisError{Cause: CauseBadKey, Answered: true, advice: advice, err: err}
}

// weightier picks the error to report for a job that had several. One that
// calls for a retry or a pause outranks a bad key, which calls for neither.
func weightier(first, second error) error {
	rank := func(err error) int {
		switch {
		case err == nil:
			return 0
		case CauseOf(err) == CauseBadKey:
			return 1
		case CauseOf(err) == CauseStale:
			return 3
		}
		return 2
	}
	if rank(second) > rank(first) {
		return second
	}
	return first
}
