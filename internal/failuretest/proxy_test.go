package failuretest

import (
	"fmt"
	"strings"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/rollcall/rollcall/internal/redistest"
)

const (
	requests = "upstream"
	replies  = "downstream"
)

// proxy is a faulty network in front of one server.
type proxy struct {
	t     *testing.T
	toxic *toxiproxy.Proxy
}

func startProxy(t *testing.T, server *redistest.Server) *proxy {
	t.Helper()
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &proxy{t, toxiproxy.NewProxy(api, "redis", "127.0.0.1:0", server.Addr)}
	must(t, p.toxic.Start())
	t.Cleanup(p.toxic.Stop)
	return p
}

func (p *proxy) client(options redis.Options) *redis.Client {
	options.Addr = p.toxic.Listen
	return connect(p.t, options)
}

// cutAfter closes each connection once it has carried so many more bytes.
func (p *proxy) cutAfter(stream string, bytes int) { p.add(stream, "limit_data", "bytes", bytes) }

// stall keeps connections open and lets nothing through.
func (p *proxy) stall(stream string) { p.add(stream, "timeout", "timeout", 0) }

func (p *proxy) heal() { p.toxic.Toxics.ResetToxics(ctx) }

func (p *proxy) add(stream, kind, attribute string, value int) {
	p.t.Helper()
	_, err := p.toxic.Toxics.AddToxicJson(strings.NewReader(
		fmt.Sprintf(`{"stream": %q, "type": %q, "attributes": {%q: %d}}`, stream, kind, attribute, value)))
	must(p.t, err)
}

func connect(t *testing.T, options redis.Options) *redis.Client {
	client := redis.NewClient(&options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
