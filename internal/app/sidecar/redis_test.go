package sidecar

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestBadRedisSettingsNameTheCureAndNoPassword(t *testing.T) {
	expectRefusal := func(cfg RedisConfig, mention string) {
		t.Helper()
		if _, _, err := openRedis(cfg); err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), "4242") {
			t.Errorf("error for %+v = %v, want one with %q and no password", cfg, err, mention)
		}
	}
	for mode := range exampleURLs {
		for _, rawURL := range []string{
			"redis://user:4242@localhost:port", "redis://user:1/4242@localhost", "redis://user:4242#x@localhost",
			"redis://user:1?4242@localhost", "4242@localhost:6379", "redis://localhost?password=1&4242", "redis://localhost?password=4242;1",
		} {
			expectRefusal(RedisConfig{URL: rawURL, Mode: mode}, "percent-encoded")
		}
	}
	const plain, secure = "redis://:4242@localhost", "rediss://:4242@localhost"
	for cfg, mention := range map[RedisConfig]string{
		{Mode: sentinelMode}: "needs --redis",
		{Mode: sentinelMode, URL: plain + "?password=4242"}:                      "lacks master_name",
		{Mode: sentinelMode, URL: plain + "?master_name=m&route_randomly=true"}:  "replicas",
		{Mode: clusterMode, URL: plain + "?read_only=true"}:                      "replicas",
		{Mode: clusterMode, URL: plain + "/2"}:                                   "database 0",
		{URL: plain + "?master_name=m"}:                                          "--redis-mode sentinel",
		{URL: plain + "?addr=localhost:1"}:                                       "--redis-mode cluster",
		{CAFile: "ca.pem"}:                                                       "rediss://",
		{URL: plain, CAFile: "ca.pem"}:                                           "rediss://",
		{Mode: clusterMode, URL: secure, CAFile: "missing.pem"}:                  "missing.pem",
		{Mode: sentinelMode, URL: secure + "?master_name=m", CAFile: "redis.go"}: "no certificate",
		{URL: secure, CertFile: "cert.pem"}:                                      "go together",
		{URL: secure, CertFile: "redis.go", KeyFile: "redis.go"}:                 "PEM certificate",
	} {
		expectRefusal(cfg, mention)
	}
}

func TestRefusedConnectionFailsFastInEveryMode(t *testing.T) {
	down := redistest.Mini(t)
	down.Stop()
	for mode, query := range map[RedisMode]string{singleMode: "", clusterMode: "", sentinelMode: "?master_name=m"} {
		// The fake clock stands still during I/O, and so counts only the pauses between tries.
		synctest.Test(t, func(t *testing.T) {
			client, closeAll, err := openRedis(RedisConfig{Mode: mode, URL: down.URL() + query})
			if err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			err = client.Get(t.Context(), "key").Err()
			if took := time.Since(began); err == nil || !strings.Contains(err.Error(), "refused") || took > 1500*time.Millisecond {
				t.Errorf("%s: got %v after %v, want a refusal at once", mode, err, took)
			}
			closeAll()
			time.Sleep(time.Minute) // for the client's goroutines to end
		})
	}
}

// A dead primary sends no redirect, so this is how long a failover can hold up marks.
func TestClusterMapIsRenewedWithinSeconds(t *testing.T) {
	client, closeAll, err := openRedis(RedisConfig{Mode: clusterMode, URL: redistest.Mini(t).URL()})
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll()
	if age := client.(*redis.ClusterClient).Options().ClusterStateReloadInterval; age > 2*time.Second {
		t.Errorf("the map may be %v old", age)
	}
}

// docs/redis.acl does not allow CLIENT SETINFO, and each refusal is a line in Redis's ACL log.
func TestNoModeAnnouncesItsLibrary(t *testing.T) {
	for mode, query := range map[RedisMode]string{singleMode: "", clusterMode: "", sentinelMode: "?master_name=m"} {
		client, closeAll, err := openRedis(RedisConfig{Mode: mode, URL: redistest.Mini(t).URL() + query})
		if err != nil {
			t.Fatal(err)
		}
		silent := false
		switch client := client.(type) {
		case *redis.Client:
			silent = client.Options().DisableIdentity
		case *redis.ClusterClient:
			silent = client.Options().DisableIdentity
		}
		closeAll()
		if !silent {
			t.Errorf("%s: the client sends CLIENT SETINFO", mode)
		}
	}
}
