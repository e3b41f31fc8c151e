package api

import (
	"context"
	"sync"
	"time"
)

// StoreKind is where a namespace is kept.
type StoreKind string

// The kinds of store. An app that embeds the routes always has a Redis.
const (
	RedisStore     StoreKind = "redis"
	FolderStore    StoreKind = "folder"
	EphemeralStore StoreKind = "ephemeral"
)

// Hosting holds what the routes need from the sidecar and an http.Server has no field for.
type Hosting struct {
	// StoreKind is what the status reports.
	Store StoreKind
	// WorkLimit is how long a request may wait for Redis. The server's
	// WriteTimeout then bounds only the reply.
	WorkLimit time.Duration
	// Background is the work that may outlive its request, for a shutdown to wait for.
	Background sync.WaitGroup
	// Changed, if set, is called with the error, or nil, of each erase or other operation before
	// the reply. It returns the error to reply with.
	Changed func(ctx context.Context, what string, err error) error
	// StatsD is nil without a listener. It is called concurrently, and the caller keeps what it returns.
	StatsD func() StatsDCounts
}

type hostingKey struct{}

// Context returns the base context of the server's requests.
func (h *Hosting) Context() context.Context {
	return context.WithValue(context.Background(), hostingKey{}, h)
}

// StoreOf returns the store behind a request's server.
func StoreOf(ctx context.Context) StoreKind {
	if hosting := HostingOf(ctx); hosting != nil && hosting.Store != "" {
		return hosting.Store
	}
	return RedisStore
}

// HostingOf returns nil for a request that an embedding app serves.
func HostingOf(ctx context.Context) *Hosting {
	hosting, _ := ctx.Value(hostingKey{}).(*Hosting)
	return hosting
}

// SimulatedKey is the Gin context key by which the demo tells GET /v1/status
// that its users are made up.
type SimulatedKey struct{}
