package sidecar

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
)

// RedisMode is the kind of deployment that a Redis URL points at.
type RedisMode string

const (
	singleMode   RedisMode = "single"
	clusterMode  RedisMode = "cluster"
	sentinelMode RedisMode = "sentinel"
)

// RedisConfig says how to reach Redis. The zero value runs an embedded one.
type RedisConfig struct {
	URL  string
	Mode RedisMode // "" is single

	// PEM files for rediss://: whom to trust, and for mutual TLS who we are.
	CAFile, CertFile, KeyFile string
}

var exampleURLs = map[RedisMode]string{
	singleMode:   "redis://HOST:PORT/DB or unix:///PATH",
	clusterMode:  "redis://NODE:PORT?addr=NODE2:PORT",
	sentinelMode: "redis://SENTINEL:PORT/DB?master_name=NAME&addr=SENTINEL2:PORT",
}

// badURL stands in for the parsers' errors, which quote the password.
func (c RedisConfig) badURL() error {
	return fmt.Errorf("--redis is not a valid URL for --redis-mode %s (not shown, as it may hold a password); "+
		"use %s, with rediss:// for TLS, only options that go-redis knows, and passwords percent-encoded",
		c.Mode, exampleURLs[c.Mode])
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
		return errors.New("--redis names a database, but a cluster has only database 0; " +
			"remove the path, and use --prefix to keep apart")
	}
	return nil
}

// loadTLS adds the PEM files to config, which is nil unless the URL asks for TLS.
func (c RedisConfig) loadTLS(config *tls.Config) error {
	files := c.CAFile + c.CertFile + c.KeyFile
	switch {
	case files == "":
		return nil
	case strings.Contains(files, "-----BEGIN"): // an error from opening it would quote the key
		return errors.New("--redis-ca, --redis-cert and --redis-key take a file's path, not its PEM text; " +
			"save the text to a file")
	case config == nil:
		return errors.New("--redis-ca, --redis-cert and --redis-key are for TLS; start --redis with rediss://")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("--redis-cert and --redis-key go together; set both for mutual TLS, or neither")
	}

	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return fmt.Errorf("--redis-ca: %w; name a readable PEM file", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--redis-ca %q holds no certificate; name a PEM file with that of Redis's authority",
				c.CAFile)
		}
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return fmt.Errorf("--redis-cert %q with --redis-key: %w; name a PEM certificate and its unencrypted key",
				c.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
