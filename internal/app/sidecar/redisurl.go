package sidecar

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

var exampleURLs = map[RedisMode]string{
	singleMode:   "redis://HOST:PORT/DB or unix:///PATH",
	clusterMode:  "redis://NODE:PORT?addr=NODE2:PORT",
	sentinelMode: "redis://SENTINEL:PORT/DB?master_name=NAME&addr=SENTINEL2:PORT",
}

// badURL stands in for the parsers' errors, which quote the password.
func (c RedisConfig) badURL() error {
	return fmt.Errorf("--redis is not a valid URL for --redis-mode %s (not shown, as it may hold a password); "+
		"use %s, with rediss:// for TLS, only options that go-redis knows, and passwords percent-encoded", c.Mode, exampleURLs[c.Mode])
}

// checkURL refuses what go-redis would misread or silently ignore.
func (c RedisConfig) checkURL() error {
	parsed, err := url.Parse(c.URL)
	if err != nil {
		return c.badURL()
	}
	// An unescaped "#" or "/" ends the host early, and the start of the password would be logged as the address.
	if strings.Contains(c.URL, "#") || (parsed.Scheme != "unix" && strings.Contains(parsed.Path, "@")) {
		return c.badURL()
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	switch {
	case err != nil:
		return c.badURL()
	case c.Mode != sentinelMode && query.Has("master_name"):
		return errors.New("--redis has master_name, which is for Sentinel; add --redis-mode sentinel")
	case c.Mode == singleMode && query.Has("addr"):
		return errors.New("--redis has addr, which names further nodes; add --redis-mode cluster")
	case c.Mode == clusterMode && strings.Trim(parsed.Path, "/0") != "":
		return errors.New("--redis names a database, but a cluster has only database 0; remove the path, and use --prefix to keep apart")
	}
	return nil
}
