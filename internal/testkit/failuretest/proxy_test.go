package failuretest

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/slowlink"
)

func linkTo(t *testing.T, server *redistest.Server, config slowlink.Config) *slowlink.Link {
	t.Helper()
	redistest.Slow(t)
	link, err := slowlink.Start(server.Addr, config)
	testkit.Must(t, err)
	t.Cleanup(link.Close)
	return link
}

func connect(t *testing.T, options redis.Options) *redis.Client {
	client := redis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
