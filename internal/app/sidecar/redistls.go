package sidecar

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// loadTLS adds the PEM files to config, which is nil unless the URL asks for TLS.
func (c RedisConfig) loadTLS(config *tls.Config) error {
	files := c.CAFile + c.CertFile + c.KeyFile
	switch {
	case files == "":
		return nil
	case strings.Contains(files, "-----BEGIN"): // an error from opening it would quote the key
		return errors.New("--redis-ca, --redis-cert and --redis-key take a file's path, not its PEM text; save the text to a file")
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
			return fmt.Errorf("--redis-ca %q holds no certificate; name a PEM file with that of Redis's authority", c.CAFile)
		}
	}
	if c.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return fmt.Errorf("--redis-cert %q with --redis-key: %w; name a PEM certificate and its unencrypted key", c.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}
