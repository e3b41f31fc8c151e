package failuretest

import (
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAFailoverTakesBackASummaryTogetherWithItsDays(t *testing.T) {
	t.Parallel()
	group := redistest.Sentinel(t)
	ns, writer := rig.NewMonths(t, group, opening)
	ns.Tolerated = []string{"data_lost"}
	group.AwaitReplica()
	group.CutReplication()

	asked := []string{"60", "61"}
	ns.Deliver(writer, active, ns.SummarizedDay(), "60")
	writer.Kill()
	ns.Summarize()
	warm := ns.Start()
	ns.WantMonths(asked, warm)

	group.Failover()
	ns.Model.Erase(active, "60")
	writer = ns.Start()
	ns.Deliver(writer, active, ns.SummarizedDay(), "61")
	ns.WantMonths(asked, ns.Start(), warm)
	ns.Fold()
	ns.SummarizeInTurn()
	if lacking := testkit.Without(asked, ns.Summarized(active)); len(lacking) != 1 || lacking[0] != "60" {
		t.Errorf("the summaries lack %q, want only the user whose mark was lost", lacking)
	}
	ns.WantMonths(asked, ns.Start(), warm)
}

func TestSummariesOnAClusterNeedNoFurtherPermission(t *testing.T) {
	t.Parallel()
	cluster := redistest.Cluster(t)
	for _, server := range cluster.Primaries() {
		addACLUser(t, server)
		server.Do("ACL", "SETUSER", "reader", "on", ">"+aclPassword, "~*",
			"+@read", "+@connection", "+eval", "+evalsha", "+time", "+info", "+cluster|slots", "+cluster|shards")
	}
	connectAs := func(user string) redis.UniversalClient {
		return cluster.Client(func(options *redis.ClusterOptions) {
			options.Username, options.Password, options.DisableIdentity = user, aclPassword, true
		})
	}
	ns := rig.New(t, cluster, rig.Config{Now: opening, Keep: rig.MonthsKeep})
	p := ns.StartOn(connectAs(aclUser))
	ns.FillMonths(p.MarkBatchSync)
	ns.Fold()
	testkit.Must(t, ns.CompactorOn(connectAs(aclUser)).Summarize(ctx))
	if len(ns.Summarized(active)) == 0 {
		t.Fatal("there is no summary")
	}
	asked := []string{rig.Regulars[0], rig.NamedRegulars[0]}
	ns.WantMonths(asked, p)
	testkit.Must(t, p.ForgetMany(ctx, asked))
	ns.Model.Erase("", asked...)
	wantNothingDenied(t, cluster.Primaries()...)

	ns.Summarize()
	ns.WantMonths(asked, p, ns.StartOn(connectAs("reader")))
}

// The ACL that 9ae9297 documents has no EXISTS.
func TestSummariesAreMadeAndCheckedWithoutEXISTS(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := rig.New(t, server, rig.Config{Now: opening, Keep: rig.MonthsKeep})
	ns.FillMonths(ns.Start().MarkBatchSync)
	ns.Fold()
	server.Do("ACL", "SETUSER", "default", "-exists")
	ns.Summarize()
	if len(ns.Summarized(active)) == 0 {
		t.Fatal("there is no summary")
	}

	lastMonth := opening.AddDate(0, 0, -3)
	ns.Start(rig.WithClock(config.NewManualClock(lastMonth))).Deliver(active, append(rig.Crowd(7000), "60")...)
	ns.Model.Add(active, lastMonth, append(rig.Crowd(7000), "60")...)
	ns.WantMonths([]string{"60"}, ns.Start())
}
