package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

type certificate struct {
	template          *x509.Certificate
	key               *ecdsa.PrivateKey
	certFile, keyFile string
}

// issue makes a certificate for 127.0.0.1, or an authority if issuer is nil.
func issue(t *testing.T, name string, issuer *certificate) *certificate {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	folder := t.TempDir()
	c := &certificate{key: key, certFile: filepath.Join(folder, "cert.pem"), keyFile: filepath.Join(folder, "key.pem")}
	c.template = &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        issuer == nil, BasicConstraintsValid: true,
	}
	if issuer == nil {
		issuer = c
	}
	certDER, err := x509.CreateCertificate(rand.Reader, c.template, issuer.template, &key.PublicKey, issuer.key)
	must(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	must(os.WriteFile(c.certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o600))
	must(os.WriteFile(c.keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), 0o600))
	return c
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strings.TrimPrefix(listener.Addr().String(), "127.0.0.1:")
}

func TestMutualTLSWithAPrivateAuthorityAndAnACLUser(t *testing.T) {
	t.Parallel()
	authority, port := issue(t, "authority", nil), freePort(t)
	redisCert, ourCert := issue(t, "redis", authority), issue(t, "rollcall", authority)
	redis := redistest.Real(t, "--tls-port", port, "--tls-ca-cert-file", authority.certFile,
		"--tls-cert-file", redisCert.certFile, "--tls-key-file", redisCert.keyFile,
		"--user", "default", "off", "--user", "tracker", "on", ">s3cret/1", "~rollcall*", "+@all")
	redis.Breaks(redistest.Invariants...) // it cannot be read without the password

	serveAs := func(password string, flags ...string) *server {
		return serve(t, append([]string{"--log-level", "debug", "--redis", "rediss://tracker:" + password + "@127.0.0.1:" + port}, flags...)...)
	}
	mutual := []string{"--redis-ca", authority.certFile, "--redis-cert", ourCert.certFile, "--redis-key", ourCert.keyFile}
	serveAs("s3cret%2F1", mutual...).expect("accepted 1", "mark", "1", "--sync")
	serveAs("s3cret%2F1", mutual...).expect("1", "list")

	for cause, s := range map[string]*server{
		"unknown authority": serveAs("s3cret%2F1", mutual[2:]...),
		"redis_unavailable": serveAs("s3cret%2F1", mutual[:2]...),
		"WRONGPASS":         serveAs("s3cret-guess", mutual...),
	} {
		_, reply := s.call("GET /v1/active/count", "")
		if !strings.Contains(reply, cause) || strings.Contains(reply+s.log(), "s3cret") {
			t.Errorf("reply = %s, want %q, and no password there or in the log: %s", reply, cause, s.log())
		}
	}
}
