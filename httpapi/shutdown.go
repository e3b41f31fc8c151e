package httpapi

import (
	"context"
	"net/http"
	"sync"
)

// shutdowns tells streams that their server is shutting down. Server.Shutdown
// waits for requests without cancelling them, so it would wait for a stream for ever.
type shutdowns struct {
	mu      sync.Mutex
	serving map[*http.Server]context.Context // each ends when its server's Shutdown begins
}

// bound returns a context that also ends when the request's server begins to shut down.
func (s *shutdowns) bound(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(request)
	server, _ := request.Value(http.ServerContextKey).(*http.Server)
	if server == nil {
		return ctx, cancel
	}
	unwatch := context.AfterFunc(s.of(server), cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// of registers once for each server, because a server never forgets a function.
func (s *shutdowns) of(server *http.Server) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving[server] == nil {
		serving, stop := context.WithCancel(context.Background())
		server.RegisterOnShutdown(stop)
		s.serving[server] = serving
	}
	return s.serving[server]
}
