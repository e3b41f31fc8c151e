package redisrun_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/redisrun"
)

func TestDiagnoseKnowsRedissWords(t *testing.T) {
	for text, want := range map[string]redisrun.Cause{
		"dial tcp 127.0.0.1:1: connect: connection refused":             redisrun.Unreachable,
		"tls: failed to verify certificate":                             redisrun.TLS,
		"STALE the lane is not as this process remembers it":            redisrun.Stale,
		"UNBLOCKED force unblock from blocking operation":               redisrun.Stale,
		"WRONGTYPE Operation against a key holding the wrong kind":      redisrun.BadKey,
		"OOM command not allowed when used memory > 'maxmemory'.":       redisrun.Full,
		"READONLY You can't write against a read only replica.":         redisrun.ReadOnly,
		"LOADING Redis is loading the dataset in memory":                redisrun.Loading,
		"NOAUTH Authentication required.":                               redisrun.NoPassword,
		"WRONGPASS invalid username-password pair or user is disabled.": redisrun.WrongPassword,
		"NOPERM this user has no permissions to run the 'eval' command": redisrun.Denied,
		"MOVED 3999 127.0.0.1:6381":                                     redisrun.IsCluster,
		"CLUSTERDOWN Hash slot not served":                              redisrun.ClusterDown,
		"TRYAGAIN Multiple keys request during rehashing of slot":       redisrun.Migrating,
		"ASK 3999 127.0.0.1:6381":                                       redisrun.Migrating,
		"MASTERDOWN Link with MASTER is down":                           redisrun.Orphaned,
		"MISCONF Redis is configured to save RDB snapshots":             redisrun.DiskFailed,
		"NOREPLICAS Not enough good replicas to write.":                 redisrun.FewReplicas,
		"BUSY Redis is busy running a script.":                          redisrun.Busy,
		"ERR unknown command 'evalsha'":                                 redisrun.Refused,

		// Inside a script the telling word comes after a plain ERR, and a word counts only whole.
		"ERR Error running script: @user_script:1: -OOM command not allowed": redisrun.Full,
		"ERR The user executing the script can't run this command":           redisrun.Denied,
		"ERR ACL failure in script: no permissions":                          redisrun.Denied,
		"ERR no such key: ROOM":                                              redisrun.Refused,
	} {
		original := errors.New(text)
		err := redisrun.Diagnose(original)
		if got := redisrun.CauseOf(err); got != want || !errors.Is(err, fault.ErrUnavailable) || !errors.Is(err, original) {
			t.Errorf("%q has cause %d, want %d: %v", text, got, want, err)
		}
		if answered := want != redisrun.Unreachable && want != redisrun.TLS; want.Answered() != answered {
			t.Errorf("%q: answered = %t, want %t", text, !answered, answered)
		}
	}
}

func TestADeadlineIsATimeoutButCancellingIsNoFailure(t *testing.T) {
	for err, want := range map[error]redisrun.Cause{
		nil:                      0,
		context.Canceled:         0,
		context.DeadlineExceeded: redisrun.Timeout,
		fmt.Errorf("read: %w", os.ErrDeadlineExceeded): redisrun.Timeout,
		redisrun.ErrConflict:                           redisrun.Conflict,
	} {
		if got := redisrun.Diagnose(err); redisrun.CauseOf(got) != want || !errors.Is(got, err) {
			t.Errorf("Diagnose(%v) = %v, want cause %d", err, got, want)
		}
	}
}

func TestTheWorstErrorIsTheOneThatCallsForMost(t *testing.T) {
	fail := func(cause redisrun.Cause) error { return redisrun.Fail(cause, errors.New("detail")) }
	ascending := []error{nil, fail(redisrun.BadKey), fail(redisrun.Timeout), fail(redisrun.Stale)}
	for i, first := range ascending {
		for k, second := range ascending {
			if got, want := redisrun.Worst(first, second), ascending[max(i, k)]; !errors.Is(got, want) {
				t.Errorf("Worst(%v, %v) = %v", first, second, got)
			}
		}
	}
}
