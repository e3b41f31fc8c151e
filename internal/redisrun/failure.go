package redisrun

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/fault"
)

// Cause is a kind of trouble with Redis. The zero value is any other error, or none.
type Cause uint8

// The causes, each with a row in causes. The first whose word is in an error wins,
// so Refused stays last. Those before Stale mean that Redis was not reached.
const (
	Unreachable Cause = iota + 1
	Timeout
	TLS
	ShardMissing

	// Stale means that a lane is not as the process remembers it. Catch up, then try again.
	Stale
	// BadKey means that one key is of the wrong type or damaged. Others still work.
	BadKey
	// Dropping means that one event takes no marks just now. Others still do.
	Dropping
	Conflict
	// Backlog means that a lane's journal has no room until it is folded.
	Backlog
	// NoOrdinals means that a lane's dictionary cannot be used until it is rebuilt.
	NoOrdinals
	Unconfirmed
	Full
	ReadOnly
	Loading
	NoPassword
	WrongPassword
	Denied
	IsCluster
	CrossSlot
	ClusterDown
	Migrating
	Orphaned
	DiskFailed
	FewReplicas
	Busy
	Refused
)

// causes has the words by which Redis's errors give a cause away, and its cure.
var causes = [...]struct {
	words  []string
	advice string
}{
	Unreachable:   {nil, "Redis cannot be reached: check that it runs and that its address is right"},
	Timeout:       {nil, "Redis did not answer in time: check its load and the network"},
	TLS:           {[]string{"tls:"}, "TLS with Redis failed: check rediss://, --redis-ca and --redis-cert, or the client's TLSConfig"},
	ShardMissing:  {nil, "a shard of the Redis Ring is missing, and the others do not hold its keys: restore it"},
	Stale:         {[]string{"STALE", "UNBLOCKED"}, "Redis lost writes, by a failover or by evicting keys for lack of memory, or a user was erased meanwhile: try again"},
	BadKey:        {[]string{"WRONGTYPE"}, "a key under this prefix was overwritten by something else: keep other programs out of it, or use another --prefix"},
	Dropping:      {nil, "the event is being dropped, and its new marks wait until that is done"},
	Conflict:      {nil, "other processes kept changing the same page: try again"},
	Backlog:       {[]string{"BACKLOG"}, "the journal is not being folded, so marks wait: see the log for why"},
	NoOrdinals:    {[]string{"NOORDINALS"}, "Redis has lost a part of the dictionary, which any process that may write rebuilds: try again"},
	Unconfirmed:   {nil, "no replica has confirmed the erase, so a failover could undo it: check replication and try again"},
	Full:          {[]string{"OOM"}, "Redis has reached maxmemory: raise it or free memory"},
	ReadOnly:      {[]string{"READONLY"}, "Redis is a replica: connect to the primary, or through Sentinel with --redis-mode sentinel or a failover client"},
	Loading:       {[]string{"LOADING"}, "Redis is loading its data: wait until it has finished"},
	NoPassword:    {[]string{"NOAUTH"}, "Redis wants a password: put it in the --redis URL, or the client's options"},
	WrongPassword: {[]string{"WRONGPASS"}, "Redis refused the user or password: correct the --redis URL, or the client's options"},
	Denied:        {[]string{"NOPERM"}, "the Redis user lacks a permission: grant those listed in docs/redis.acl"},
	IsCluster:     {[]string{"MOVED"}, "Redis is a cluster: use --redis-mode cluster, or a cluster client"},
	CrossSlot:     {[]string{"CROSSSLOT"}, "Redis keeps keys of one hash tag apart: make it, or its proxy, hash only the text in braces"},
	ClusterDown:   {[]string{"CLUSTERDOWN"}, "the Redis cluster is down: restore its missing shard"},
	Migrating:     {[]string{"TRYAGAIN", "ASK"}, "a Redis slot is being migrated: wait until it has moved"},
	Orphaned:      {[]string{"MASTERDOWN"}, "Redis is a replica that has lost its primary: connect to the primary"},
	DiskFailed:    {[]string{"MISCONF"}, "Redis cannot save to its disk and refuses writes: see its log"},
	FewReplicas:   {[]string{"NOREPLICAS"}, "Redis has too few replicas to accept writes: restore them"},
	Busy:          {[]string{"BUSY"}, "Redis is busy with a long script: wait, or end it with SCRIPT KILL"},
	Refused:       {[]string{"ERR"}, "Redis refused a command: check its version and the user's permissions"},
}

// Answered reports whether Redis gave the error. It is false if Redis could not be reached at all.
func (c Cause) Answered() bool { return c >= Stale }

// causedError is something that Redis could not do. It matches fault.ErrUnavailable.
type causedError struct {
	cause  Cause
	advice string
	err    error
}

func (f *causedError) Error() string {
	return fmt.Sprintf("%s (%v)", fault.WithOptions(f.advice), f.err)
}
func (f *causedError) Unwrap() []error { return []error{fault.ErrUnavailable, f.err} }

// Fail returns an error of the given cause, which names its cure.
func Fail(cause Cause, detail error) error { return Advise(cause, causes[cause].advice, detail) }

// Advise is Fail with a cure of the caller's own.
func Advise(cause Cause, advice string, detail error) error {
	return &causedError{cause, advice, detail}
}

// CauseOf returns the cause of an error from this package.
func CauseOf(err error) Cause {
	if f, ok := errors.AsType[*causedError](err); ok {
		return f.cause
	}
	return 0
}

// deniedInScript is how Redis 7.0 and its successors spell NOPERM inside a script.
var deniedInScript = regexp.MustCompile(`The user executing the script|ACL failure in script`)

// Diagnose finds the cause of an error from the client. A caller's own
// cancellation is passed on as it is.
func Diagnose(err error) error {
	if err == nil || errors.Is(err, context.Canceled) || CauseOf(err) != 0 {
		return err
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		return Fail(Timeout, err)
	}
	if deniedInScript.MatchString(err.Error()) {
		return Fail(Denied, err)
	}
	// Errors from inside a script come wrapped in words that differ by version.
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return r == ' ' || r == '-' })
	for cause, known := range causes {
		if slices.ContainsFunc(known.words, func(word string) bool { return slices.Contains(words, word) }) {
			return Fail(Cause(cause), err)
		}
	}
	return Fail(Unreachable, err)
}

// wrongKey matches what call in prelude.lua raises.
var wrongKey = regexp.MustCompile(`WRONGTYPE in key (\d+)`)

func (r *Runner) diagnose(c Call, err error) error {
	if match := wrongKey.FindStringSubmatch(err.Error()); match != nil {
		number, _ := strconv.Atoi(match[1])
		return r.BadKey(c.Keys[number-1], errors.New("WRONGTYPE: it is not of the type that docs/storage.md gives"))
	}
	return Diagnose(err)
}

// BadKey returns the error for a key that cannot be used.
func (r *Runner) BadKey(key string, err error) error {
	// A script catches every error of a page, also one that deleting the page would not cure.
	if deniedInScript.MatchString(err.Error()) {
		return Fail(Denied, err)
	}
	return Advise(BadKey, fmt.Sprintf("Redis key %q cannot be used: %s", key, r.cure(key)), err)
}

// StopsWork reports whether an error should end the work at hand. One about
// a single key or event does not, since it must not hold up the others.
func StopsWork(err error) bool {
	return err != nil && CauseOf(err) != BadKey && CauseOf(err) != Dropping
}

// Worst picks which of two errors to report. One that calls
// for a retry or a pause outranks a bad key, which calls for neither.
func Worst(first, second error) error {
	rank := func(err error) int {
		switch {
		case err == nil:
			return 0
		case !StopsWork(err):
			return 1
		case CauseOf(err) == Stale:
			return 3
		}
		return 2
	}
	if rank(second) > rank(first) {
		return second
	}
	return first
}
