package redisrun_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestAQuickCallEndsAsAnyOtherWhenRedisIsNotQuick(t *testing.T) {
	server := redistest.Real(t)
	client := redis.NewClient(&redis.Options{Addr: server.Client().Options().Addr, ReadTimeout: -1})
	defer client.Close()
	runner, hook := newRunner(client), redistest.Intercept(client)
	run := func(ctx context.Context) error {
		call := redisrun.NewScript("return {1}").Call([]string{"key"})
		call.IsQuick = true
		runner.SetNearby()
		return runner.RunOne(ctx, call, new(int))
	}
	testkit.Must(t, run(t.Context()))

	server.Do("CLIENT", "PAUSE", 300, "WRITE")
	if err := run(t.Context()); err != nil {
		t.Errorf("a slow answer gave %v", err)
	}

	server.Do("CLIENT", "PAUSE", 3_600_000, "WRITE")
	defer server.Do("CLIENT", "UNPAUSE")
	cancelled, cancel := context.WithCancel(t.Context())
	hook.Set(func(_ []redis.Cmder, send func() error) error {
		cancel()
		return send()
	})
	if err := run(cancelled); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call gave %v", err)
	}

	hook.Set(func([]redis.Cmder, func() error) error { panic("in a hook") })
	if err := run(t.Context()); err == nil || !strings.Contains(err.Error(), "in a hook") {
		t.Errorf("a panic gave %v", err)
	}
}
