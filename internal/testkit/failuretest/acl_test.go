package failuretest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const aclUser, aclPassword = "rollcall", "CHANGE-ME"

// outsideScripts is what the store and the client send themselves.
var outsideScripts = []string{"eval", "evalsha", "info", "wait", "select", "ping", "cluster|shards", "cluster|slots", "asking"}

func documentedACL(t *testing.T) []string {
	t.Helper()
	text, err := os.ReadFile("../../../docs/redis.acl")
	testkit.Must(t, err)
	return strings.Fields(string(text))
}

func addACLUser(t *testing.T, server *redistest.Server, extraRules ...string) {
	t.Helper()
	var command []any
	for _, word := range append(documentedACL(t), extraRules...) {
		command = append(command, word)
	}
	server.Do(command...)
}

func TestDocumentedACLGrantsWhatIsUsedAndNoMore(t *testing.T) {
	t.Parallel()
	files := slices.Concat(
		testkit.Get(filepath.Glob("../../*/lua/*.lua"))(t),
		testkit.Get(filepath.Glob("../../store/*/lua/*.lua"))(t),
		[]string{"../../redisrun/prelude.lua"})
	used, scriptCall := slices.Clone(outsideScripts), regexp.MustCompile(`(?:call|try)\('([A-Z]+)'`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		testkit.Must(t, err)
		for _, match := range scriptCall.FindAllStringSubmatch(string(source), -1) {
			used = append(used, strings.ToLower(match[1]))
		}
	}
	granted := []string{"scan"} // only to find a lost list of events; it would show other prefixes' keys
	for _, rule := range documentedACL(t) {
		if command, grants := strings.CutPrefix(rule, "+"); grants {
			granted = append(granted, strings.TrimSuffix(command, "|create")) // of XGROUP, scripts use only that
		}
	}
	if missing, extra := testkit.Without(used, granted), testkit.Without(granted, used); len(missing)+len(extra) > 0 {
		t.Errorf("docs/redis.acl lacks %q and needlessly grants %q", missing, extra)
	}
}

func TestDocumentedACLIsEnough(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	t.Run("one server", func(t *testing.T) {
		t.Parallel()
		server := redistest.Real(t)
		addACLUser(t, server)
		useEverything(t, server.Client(), func() redis.UniversalClient { return connectAsACLUser(t, server) })
		wantNothingDenied(t, server)
	})
	t.Run("database 1", func(t *testing.T) {
		t.Parallel()
		server := redistest.Real(t)
		addACLUser(t, server)
		useEverything(t, connect(t, redis.Options{Addr: server.Addr, DB: 1}), func() redis.UniversalClient {
			return connect(t, redis.Options{Addr: server.Addr, DB: 1, Username: aclUser, Password: aclPassword, DisableIdentity: true})
		})
		wantNothingDenied(t, server)
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		cluster := redistest.Cluster(t)
		for _, server := range cluster.Primaries() {
			addACLUser(t, server)
		}
		connect := func() redis.UniversalClient {
			return cluster.Client(func(options *redis.ClusterOptions) {
				options.Username, options.Password, options.DisableIdentity = aclUser, aclPassword, true
			})
		}
		useEverything(t, cluster.Client(), connect)

		p := start(t, connect())
		migration := cluster.BeginMigration(laneKey("meta", "state"))
		migration.Move(migration.Remaining()...)
		_, _ = p.Count(ctx, today) // it may fail, but not for want of a permission
		if refusals(migration.From.Primary, "ASK") == 0 {
			t.Error("the client was not sent after a migrating slot")
		}
		wantNothingDenied(t, cluster.Primaries()...)
		migration.Finish()
	})
}

// connectAsACLUser leaves out CLIENT SETINFO, which go-redis does well without,
// and which an ACL cannot name on Redis 7.0.
func connectAsACLUser(t *testing.T, server *redistest.Server) *redis.Client {
	return connect(t, redis.Options{Addr: server.Addr, Username: aclUser, Password: aclPassword, DisableIdentity: true})
}

// useEverything takes each way of writing and reading, folding, packing, operating and the bridge.
func useEverything(t *testing.T, admin redis.UniversalClient, connect func() redis.UniversalClient) {
	const bridgeKey = "active_users:2026-01-02T12:10:00"
	testkit.Must(t, admin.SetBit(ctx, bridgeKey, 5, 1).Err())
	clock := config.NewManualClock(opening)
	p := start(t, connect(), rig.WithClock(clock), aggregator.WithBridge("active_users", ""), aggregator.WithZone(time.UTC))

	dense, presized, sparse, names := testkit.Numbers(100, crowd), testkit.Numbers(bitpage.Bits-1, 1), testkit.Numbers(3*bitpage.Bits-1, 1), testkit.UUIDs(0, 50)
	p.Deliver(active, slices.Concat(dense, sparse, names)...)
	p.Deliver(active, presized...)
	p.Deliver(namedEvent, "1", "ann")
	testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{At: opening.Add(-48 * time.Hour), IDs: []string{"7", "bob"}}))
	all := slices.Concat([]string{"5"}, dense, presized, sparse, names)
	awaitUsers(t, p, active, all...)
	if present, err := p.IsActive(ctx, today, names[0]); err != nil || !present {
		t.Errorf("IsActive = %v, %v; want true", present, err)
	}
	if mirrored := admin.GetBit(ctx, bridgeKey, 100).Val(); mirrored != 1 {
		t.Error("the bridge has not mirrored a mark")
	}

	clock.Advance(2 * time.Minute)
	compactor := rig.Compactor(connect(), clock.Now)
	testkit.Must(t, errors.Join(compactor.Fold(ctx, bitpage.AllLanes), compactor.Pack(ctx), compactor.Prune(ctx)))
	redistest.Eventually(t, generous, func() error { // the process's own packer may hold the lease
		return admin.Get(ctx, laneKey("i0", "packed:m20260102T1210:0:active")).Err()
	})
	if servers, err := rig.Store(connect(), clock.Now).Redis.Servers(ctx); err != nil || servers.PolicyUnknown {
		t.Errorf("the eviction policy cannot be read: %v", err)
	}
	testkit.Must(t, holds(p, active, all...))
	testkit.Must(t, errors.Join(p.Forget(ctx, "100"), p.Forget(ctx, names[0])))

	p.Deliver(namedEvent, "2", "bob")
	testkit.Must(t, errors.Join(compactor.Fold(ctx, bitpage.AllLanes), p.Forget(ctx, "2"), holds(p, namedEvent, "1", "ann", "bob")))
	operate(t, p)
	testkit.Must(t, p.Close(ctx))
}

func operate(t *testing.T, p *rig.Process) {
	p.Deliver("typo", "3", "carl")
	typo, err := p.Event("typo")
	testkit.Must(t, err)
	var backup bytes.Buffer
	testkit.Must(t, errors.Join(p.Backup(ctx, &backup), typo.Forget(ctx, "3"), p.DropEvent(ctx, "typo")))
	if removed, err := p.Reclaim(ctx); err != nil || removed != 1 {
		t.Errorf("reclaimed %d names, %v; want 1", removed, err)
	}
	_, keepErr := p.SetKeep(ctx, aggregator.Keep{Minutes: 3 * time.Hour, Hours: 72 * time.Hour}, true)
	_, restoreErr := p.Restore(ctx, &backup)
	testkit.Must(t, errors.Join(keepErr, restoreErr, holds(p, namedEvent, "1", "ann", "bob")))
}

func wantNothingDenied(t *testing.T, servers ...*redistest.Server) {
	t.Helper()
	for _, server := range servers {
		denials, err := server.Client().ACLLog(ctx, 100).Result()
		testkit.Must(t, err)
		for _, denial := range denials {
			t.Errorf("Redis denied the %s %q", denial.Reason, denial.Object)
		}
	}
}

func TestMissingPermissionIsNotBlamedOnAKey(t *testing.T) {
	t.Parallel()
	// Refused outright, failing a script, and caught inside one.
	for _, command := range []string{"evalsha", "incr", "setbit"} {
		server := redistest.Real(t)
		addACLUser(t, server, "-"+command)
		p := start(t, connectAsACLUser(t, server), onDemand)
		p.MarkAll(active, "1")
		if err := p.Flush(ctx); !errors.Is(err, aggregator.ErrUnavailable) {
			t.Errorf("a flush without %s: %v, want ErrUnavailable", command, err)
		}
		wantOneComplaint(t, p, "lacks a permission", "docs/redis.acl")
	}
}

func TestWithoutSCANALostListOfEventsFailsErases(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	addACLUser(t, server)
	p := start(t, connectAsACLUser(t, server), onDemand)
	p.Deliver(active, "1", "2")
	testkit.Must(t, p.Forget(ctx, "2"))
	p.Deliver("a", "1")
	p.Deliver("b", "1")
	server.Do("DEL", laneKey("meta", "events"))
	if err := p.Forget(ctx, "1"); !errors.Is(err, aggregator.ErrUnavailable) || !strings.Contains(err.Error(), "+scan") {
		t.Errorf("Forget = %v, want an error that names the permission", err)
	}
	testkit.Must(t, holds(p, active))
	addACLUser(t, server, "+scan")
	testkit.Must(t, errors.Join(p.Forget(ctx, "1"), holds(p, "a"), holds(p, "b")))
}

func TestAUserWhoMayOnlyReadGetsAnswersFromThePrimaryAlone(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	shard, meta := replicated(t), laneKey("meta", "state")
	writer := start(t, shard.Primary.Client(), onDemand)
	writer.Deliver("review", "1")
	writer.Kill()
	shard.Primary.Do("HDEL", meta, "unused:pages:active", "sheets") // as in a namespace of the first release
	shard.AwaitReplica()
	reader := func(server *redistest.Server) *rig.Process {
		server.Do("ACL", "SETUSER", aclUser, "on", ">"+aclPassword, "~*", "+@read", "+@connection", "+eval", "+evalsha", "+time", "+info")
		return start(t, connectAsACLUser(t, server))
	}
	p := reader(shard.Primary)
	testkit.Must(t, errors.Join(holds(p, "review", "1"), holds(p, active)))
	wantUnavailable(t, reader(shard.Replica))
	shard.Primary.Do("DEL", laneKey("meta", "pages:review"))
	// The second query goes by what the first has found.
	testkit.Must(t, errors.Join(holds(p, "review", "1"), holds(p, "review", "1")))
}
