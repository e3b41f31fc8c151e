package main

import (
	"testing"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestServeStartsANewNamespaceWhereAnyKeyMayBeEvictedOnlyIfAllowed(t *testing.T) {
	url := redistest.Real(t, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru").URL()
	launch(t, "--redis", url).expectExit(1, "allkeys-lru", "--allow-eviction")
	serve(t, "--redis", url, "--allow-eviction").expect("accepted 1", "mark", "7", "--sync")
	serve(t, "--redis", url).expect("1", "count")
}
