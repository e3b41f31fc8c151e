package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// expectFollowsFailover checks that marks from before and after a failover reach a process started later.
func expectFollowsFailover(t *testing.T, failOver func(), args ...string) {
	t.Helper()
	args = append(args, "--flush-interval", "100ms", "--log-level", "debug")
	s := serve(t, args...)
	s.expect("accepted 3", "mark", "1", "2000000", "u-3", "--sync")
	failOver()
	s.await("accepted 1", "mark", "5000000", "--sync")
	serve(t, args...).await("1 2000000 5000000 u-3", "list")
	if strings.Contains(s.log(), "s3cret") {
		t.Errorf("a password is in the log: %s", s.log())
	}
}

func addUser(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, server := range servers {
		if err := server.Do("ACL", "SETUSER", "tracker", "on", ">s3cret", "~*", "&*", "+@all").Err(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestClusterMode(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	for _, shard := range cluster.Shards {
		addUser(t, shard.Primary, shard.Replica)
	}
	expectFollowsFailover(t, func() {
		for _, shard := range cluster.Shards {
			shard.AwaitReplica()
			cluster.Failover(shard)
		}
		// A dead node sends no redirect, so the client must look for itself.
		for _, shard := range cluster.Shards {
			shard.Replica.Kill()
		}
	}, "--redis-mode", "cluster", "--redis", "redis://tracker:s3cret@"+cluster.Addrs()[0]+"?addr="+strings.Join(cluster.Addrs()[1:], "&addr="))
}

func TestSentinelMode(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	addUser(t, group.Primary, group.Replica)
	expectFollowsFailover(t, func() {
		group.AwaitReplica()
		group.Failover()
	}, "--redis-mode", "sentinel", "--redis", group.Sentinel.URL()+"?username=tracker&password=s3cret&master_name="+group.MasterName)
}

func TestServeStartsANewNamespaceWhereAnyKeyMayBeEvictedOnlyIfAllowed(t *testing.T) {
	url := redistest.Real(t, "--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru").URL()
	launch(t, "--redis", url).expectExit(1, "allkeys-lru", "--allow-eviction")
	serve(t, "--redis", url, "--allow-eviction").expect("accepted 1", "mark", "7", "--sync")
	serve(t, "--redis", url).expect("1", "count")
}

func TestDemoHasHistoryAndLiveTraffic(t *testing.T) {
	s := serve(t, "--demo")
	output, err := s.client("count", "--period", "yesterday")
	if users, _ := strconv.Atoi(output); err != nil || users < 1000 {
		t.Errorf("users yesterday = %q, %v; want thousands", output, err)
	}
	// Flushes never come by the clock here, so only live traffic leaves marks pending.
	redistest.Eventually(t, 3*patience, func() error {
		response, err := http.Get(s.url + "/v1/status")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		var status api.ServerStatus
		if err := json.NewDecoder(response.Body).Decode(&status); err != nil || !status.Simulated || status.PendingMarks == 0 {
			return errors.Join(fmt.Errorf("status = %+v, want simulated marks pending", status), err)
		}
		return nil
	})
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "no marks pending")
}

func TestDemoStaysAwayFromRealData(t *testing.T) {
	for flag, value := range map[string]string{"--redis": redistest.Mini(t).URL(), "--spool": t.TempDir(), "--bridge": "active_users"} {
		launch(t, "--demo", flag, value).expectExit(1, "--demo runs only on the embedded Redis", flag)
	}
}

func TestADataFolderChangesItsZoneUntilItHasMarks(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	serve(t, "--data", folder).stop()

	s := serve(t, "--data", folder, "--zone", "Asia/Kolkata")
	s.expect("accepted 1", "mark", "1", "--sync")
	s.kill() // so that the mark is only in the log
	launch(t, "--data", folder, "--zone", "UTC").expectExit(1, "--zone is UTC", "Asia/Kolkata")

	s = serve(t, "--data", folder, "--zone", "Asia/Calcutta")
	s.expect("zone,keep_minutes,keep_hours,keep_days,format Asia/Kolkata,2h,8d,400d,2", "settings", "--csv")
	s.expect("1", "list", "--period", "today")
}

func TestAZoneWithAReversedSignIsShownWithItsOffset(t *testing.T) {
	t.Parallel()
	s := serve(t, "--ephemeral", "--zone", "Etc/GMT+8")
	table, err := s.client("settings")
	if err != nil || !strings.Contains(table, "Etc/GMT+8 is now at UTC-08:00") {
		t.Errorf("settings prints %q, %v", table, err)
	}
	s.expect(`{"zone":"Etc/GMT+8","keep_minutes":"2h","keep_hours":"8d","keep_days":"400d","format":2,"utc_offset":"UTC-08:00"}`, "settings", "--json")
	if !strings.Contains(s.log(), "UTC-08:00") {
		t.Errorf("the log is %s", s.log())
	}
}

func TestServeRefusesAZoneOrRetentionThatWouldBeMisread(t *testing.T) {
	t.Parallel()
	launch(t, "--ephemeral", "--zone", "UTC+8").expectExit(2, "Etc/GMT-8")
	launch(t, "--ephemeral", "--keep-days", "12m").expectExit(1, "m is minutes", "365d")
	launch(t, "--ephemeral", "--keep-hours", "3m").expectExit(1, "m is minutes", "92d")
}
