package failuretest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// awaitShortfalls takes each as "CODE COUNT", in the order of the alphabet.
func awaitShortfalls(t *testing.T, p *rig.Process, want ...string) {
	t.Helper()
	redistest.Eventually(t, 30*time.Second, func() error {
		found, err := p.Shortfalls(t.Context())
		var got []string
		for _, shortfall := range found {
			got = append(got, fmt.Sprint(shortfall.Code, " ", shortfall.Count))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("shortfalls = %+v (%w), want %q", found, err, want)
		}
		return nil
	})
}

func TestShortfallsTellOfTheSpoolAndOfConnections(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	folder := t.TempDir()
	client := server.Client()
	hook := redistest.Intercept(client)
	p := rig.Start(t, client, aggregator.WithSpool(folder), aggregator.WithFlushInterval(time.Second))
	p.Deliver(active, "1")
	hook.CutAll()
	p.ConnectString("ann")
	awaitShortfalls(t, p, "connections 0", "pending 1", "spooled 0")

	p.Kill()
	for _, entry := range testkit.Get(os.ReadDir(folder))(t) {
		if testkit.Get(entry.Info())(t).Size() > 0 {
			testkit.Must(t, os.WriteFile(filepath.Join(folder, entry.Name()), []byte("not what rollcall has written here"), 0o600))
		}
	}
	awaitShortfalls(t, rig.Start(t, server.Client(), aggregator.WithSpool(folder)), "spool_damaged 1")
}

func TestShortfallsNeedFewPermissionsAndWriteNothing(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]string{
		"documented": "",
		"9ae9297": "-exists -persist -zcard -hincrby -hscan -pexpire -smismember -sscan -unlink -zmscore -zrange " +
			"-zrangebylex -zscore -@stream",
		"read-only": "-@write",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			writer := start(t, server.Client(), onDemand)
			writer.Deliver("review", "1", "ann")
			testkit.Must(t, writer.Forget(t.Context(), "ann"))
			testkit.Must(t, writer.DropEvent(t.Context(), "review"))
			writer.Kill()
			addACLUser(t, server, strings.Fields(rules)...)
			p := start(t, connectAsACLUser(t, server), onDemand)
			awaitShortfalls(t, p, "dropped 1", "erased 1")

			traces := func() string {
				return server.Info("rdb_changes_since_last_save") + " changes, refusals " + server.Info("errorstat_NOPERM")
			}
			// Background tasks may leave a trace of their own as the process starts.
			redistest.Eventually(t, 5*time.Second, func() error {
				before := traces()
				testkit.Get(p.Shortfalls(t.Context()))(t)
				if after := traces(); after != before {
					return fmt.Errorf("Redis has gone from %s to %s", before, after)
				}
				return nil
			})
		})
	}
}

func TestShortfallsOnSentinel(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	group := redistest.Sentinel(t)
	p := start(t, group.Client(), onDemand)
	p.Deliver(active, "ann")
	testkit.Must(t, p.Forget(t.Context(), "ann"))
	awaitShortfalls(t, p, "erased 1")
	group.Primary.Do("CONFIG", "SET", "maxmemory", 1)
	awaitShortfalls(t, p, "erased 1", "writes_refused 0")
}

func TestOnlyAShardThatTakesNoWritesIsAShortfall(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	cluster := redistest.Cluster(t)
	p := start(t, cluster.Client(), onDemand)
	p.Deliver(active, "1")
	key := laneKey("i0", "state")
	migration := cluster.BeginMigration(key)
	if found, err := p.Shortfalls(t.Context()); len(found) > 0 || err != nil {
		t.Errorf("while a slot moves, shortfalls = %+v, %v", found, err)
	}
	migration.Finish()
	cluster.NodeFor(key).Do("CONFIG", "SET", "maxmemory", 1)
	awaitShortfalls(t, p, "writes_refused 0")
}
