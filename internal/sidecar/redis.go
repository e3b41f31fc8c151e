package sidecar

import (
	"errors"
	"net/url"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
	"go.uber.org/zap"
)

// errRedisURL stands in for the parser's errors, which quote the password.
var errRedisURL = errors.New("--redis is not a valid Redis URL (not shown, as it may hold a password); " +
	"use redis://HOST:PORT/DB, rediss://... or unix:///PATH, and percent-encode the password")

// openRedis returns a client for rawURL, or for an embedded Redis if that is empty. It does not connect.
func openRedis(rawURL string, log *zap.Logger) (client *redis.Client, closeAll func(), err error) {
	if rawURL != "" {
		options, err := parseRedisURL(rawURL)
		if err != nil {
			return nil, nil, err
		}
		client = newClient(options)
		return client, func() { _ = client.Close() }, nil
	}

	embedded, err := startEmbedded()
	if err != nil {
		return nil, nil, err
	}
	log.Warn("running on an embedded Redis in memory: nothing is kept after exit; set --redis to keep history")
	client = newClient(embedded.clientOptions())
	return client, func() {
		_ = client.Close()
		embedded.close()
	}, nil
}

func parseRedisURL(rawURL string) (*redis.Options, error) {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return nil, errRedisURL
	}
	// An unescaped "#" ends the host early, and the start of the password would be logged as the address.
	if strings.Contains(parsed.Fragment, "@") {
		return nil, errRedisURL
	}
	options, err := redis.ParseURL(rawURL)
	if err != nil {
		return nil, errRedisURL
	}
	return options, nil
}

func newClient(options *redis.Options) *redis.Client {
	options.ContextTimeoutEnabled = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(options)
}
