package redisrun

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

const (
	replicaWait = 2 * time.Second
	// blindWait is for a server that does not say whether it has replicas, and mostly has none.
	blindWait = 200 * time.Millisecond
	// confirmedTTL clears up a receipt that Confirm could not remove.
	confirmedTTL = time.Minute
)

// server is one Redis, or one connection to it.
type server interface {
	Pipeline() redis.Pipeliner
	Info(ctx context.Context, sections ...string) *redis.StringCmd
}

// Confirm deletes a session's receipt, which must have reached count, and
// returns once everything written before has reached a replica, if the key's
// primary has any. Where replicas cannot be asked, it says so in the log, once.
func (r *Runner) Confirm(ctx context.Context, key string, count int64) error {
	_, err := bounded(ctx, RoundTripLimit, func(ctx context.Context) (none struct{}, err error) {
		err = r.onPrimary(ctx, key, func(primary server) error { return r.confirm(ctx, primary, key, count) })
		if err != nil {
			return none, err
		}
		return none, r.ring.check()
	})
	return err
}

// onPrimary finds the key's own server, since WAIT and INFO name no key and would go to any.
func (r *Runner) onPrimary(ctx context.Context, key string, talk func(server) error) (err error) {
	var primary *redis.Client
	switch client := r.core.(type) {
	case *redis.Client:
		return talk(r.rdb)
	case *redis.ClusterClient:
		primary, err = client.MasterForKey(ctx, key)
	case *redis.Ring:
		primary, err = client.GetShardClientForKey(key)
	default:
		return r.onConnection(ctx, key, talk)
	}
	if err != nil {
		return err
	}
	return talk(primary)
}

// onConnection is for a client that hides what it is made of, such as an
// AutoPipeliner. Any client can lend a connection for a transaction.
func (r *Runner) onConnection(ctx context.Context, key string, talk func(server) error) (err error) {
	lent := false
	use := func(connection *redis.Tx) error {
		lent = true
		return talk(connection)
	}
	// Without a key no WATCH is sent, but only a client of one server accepts that.
	err = r.rdb.Watch(ctx, use)
	if !lent {
		err = r.rdb.Watch(ctx, use, key)
	}
	if !lent && NotAllowed(err) {
		r.warnUnconfirmed(err)
		return nil
	}
	return err
}

func (r *Runner) confirm(ctx context.Context, primary server, key string, count int64) error {
	info, infoErr := primary.Info(ctx, "replication").Result()
	if infoErr != nil && !NotAllowed(infoErr) {
		return infoErr
	}
	if infoField(info, "role") == "slave" { // one that takes writes, which its next sync will undo
		return Fail(ReadOnly, errors.New("the erase has not reached the primary"))
	}
	// WAIT answers for its own connection's writes, and so for all before them.
	// The receipt has to outlast this pipeline, which the client sends again if its reply is lost.
	pipe := primary.Pipeline()
	receipt := pipe.Get(ctx, key)
	written := pipe.Expire(ctx, key, confirmedTTL)
	var wait *redis.Cmd
	replicas := infoField(info, "connected_slaves")
	if replicas == "" {
		wait = pipe.Do(ctx, "WAIT", 1, blindWait.Milliseconds())
	} else if replicas != "0" {
		wait = pipe.Do(ctx, "WAIT", 1, replicaWait.Milliseconds())
	}
	_, _ = pipe.Exec(ctx) // each command has its own error
	if err := Diagnose(written.Err()); err != nil && CauseOf(err) != IsCluster && CauseOf(err) != Migrating {
		return err
	}
	number, _ := receipt.Int64() // 0 if it is missing
	switch {
	case number < count:
		return Fail(Stale, errors.New("the primary changed during the erase"))
	case wait == nil: // there is no replica
	case NotAllowed(wait.Err()):
		r.warnUnconfirmed(wait.Err())
	case wait.Err() != nil:
		return wait.Err()
	case wait.Val() != int64(0): // a replica has it all
	case replicas != "":
		return Fail(Unconfirmed, errors.New("WAIT timed out"))
	case !redis.HasErrorPrefix(infoErr, "section"): // which is miniredis
		r.warnUnconfirmed(errors.Join(errors.New("INFO does not say whether there are replicas"), infoErr))
	}
	pipe.Del(ctx, key)
	_, _ = pipe.Exec(ctx) // or else it expires
	return nil
}

// unsupported is how servers and proxies say that they lack a command.
var unsupported = regexp.MustCompile(`(?i)unknown (redis )?command|not supported|unsupported|not allowed|disabled|not available`)

// NotAllowed reports whether Redis lacks a command or keeps it from this user.
func NotAllowed(err error) bool {
	_, isReply := errors.AsType[redis.Error](err)
	return isReply && (CauseOf(Diagnose(err)) == Denied || unsupported.MatchString(err.Error()))
}

func (r *Runner) warnUnconfirmed(why error) {
	if !r.warnedUnconfirmed.Swap(true) {
		r.log.Warn("replicas cannot confirm erases here, so an erase is unconfirmed and a failover just after it could undo it",
			zap.Error(why))
	}
}
