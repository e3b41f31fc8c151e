package failuretest

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var chatSeeds = flag.Uint64("chat-seeds", 1, "how many seeds, from -seed on, the test of connections and arrivals runs")

// A chat of several processes goes through every fault once, in an order that the seed chooses, while users come and go.
// The seed fixes what is done and not when, so a failure may take a few runs to repeat. For more seeds:
//
//	go test ./internal/testkit/failuretest -run TestConnectionsAndArrivalsThroughFaults -seed 100 -chat-seeds 8
func TestConnectionsAndArrivalsThroughFaults(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, deploy := range map[string]func(*testing.T) deployment{
		"one server": oneServer, "Sentinel": withSentinel, "Cluster": withCluster,
	} {
		for n := range *chatSeeds {
			t.Run(fmt.Sprintf("%s, seed %d", name, *seed+n), func(t *testing.T) {
				t.Parallel()
				c := startChat(t, deploy(t), *seed+n)
				for _, i := range c.random.Perm(len(chatFaults)) {
					c.round(chatFaults[i].name, chatFaults[i].strike)
				}
				c.finish()
			})
		}
	}
}

var chatFaults = []struct {
	name   string
	strike func(*chat)
}{
	{"a process and a gateway are killed", (*chat).kill},
	{"Redis is out for longer than a lease", (*chat).outage},
	{"a process is cut off for less than its lease", (*chat).shortCut},
	{"a process is cut off for longer than its lease", (*chat).longCut},
	{"Redis is emptied", (*chat).empty},
	{"Redis loses its last writes", (*chat).rollBack},
	{"users are erased and a room is dropped", (*chat).eraseAndDrop},
}

// kill strikes while the process's consumer holds arrivals that it has not handled.
func (c *chat) kill() {
	c.act()
	victim := c.anyProcess()
	c.stopConsumers()
	victim.hangs.Store(true)
	victim.startConsumer()
	c.markNewLearners(5)
	redistest.Eventually(c.t, generous, victim.checkHanging)
	c.startConsumers()

	c.flushAll() // since the marks that it holds would die with it
	c.replace(victim)
	c.replaceGateway()
}

func (c *chat) outage() {
	c.act()
	c.doubtAllAcknowledgements()
	goOut := c.redis.goOut
	if goOut == nil {
		goOut = c.unplugAll
	}
	comeBack := goOut()
	over := time.After(processLease + time.Second)
	c.act()
	<-over
	comeBack()
}

func (c *chat) unplugAll() (plugIn func()) {
	for _, p := range c.processes {
		p.cable.unplug()
	}
	return func() {
		// They do not all come back at once, and the first must not clear the others.
		for _, p := range c.processes {
			p.cable.plugIn()
			time.Sleep(processLease / 10)
		}
	}
}

func (c *chat) shortCut() {
	c.act()
	p := c.cutOff()
	began := time.Now()
	c.act()
	time.Sleep(processLease/4 - time.Since(began))
	if time.Since(began) > processLease/2 { // the machine is busy, so the cut has not been short
		c.members.excuse(p.holds)
	}
	p.cable.plugIn()
}

// longCut also removes users of the process while it cannot hear of that. It must not bring them back.
func (c *chat) longCut() {
	c.act()
	p := c.cutOff()
	c.members.excuse(p.holds)
	unsent := member{rooms[0], c.newID("loner")}
	c.connect(p, unsent)
	c.act()
	c.members.excuse(p.holds)
	redistest.Eventually(c.t, generous, func() error { return c.checkMarkersCleared(p) })

	c.erase("", c.markers[p.name], unsent.user, c.anyUser(), c.anyUser())
	c.members.ban(c.markers[p.name]) // the process may still announce the other to its own views, as it would a pending mark
	if c.random.IntN(2) == 0 {
		c.drop(c.anyRoom())
	}
	p.cable.plugIn()
}

// empty comes at a quiet point, since arrivals that are still due would be lost with their group.
func (c *chat) empty() {
	c.arrivals.forgetEverybody()
	c.learners = nil
	c.stopConsumers()
	c.redis.empty()
	c.moveUsers()
	c.createGroup()
	c.startConsumers()
}

func (c *chat) rollBack() {
	c.doubtAllAcknowledgements()
	loseWrites := c.redis.savePoint()
	c.act()
	// The views have shown what is about to be lost, and some arrivals of it have been handled.
	c.awaitMembers()
	c.act()
	loseWrites()
}

// eraseAndDrop erases learners whose arrivals are at each stage: taken and failed, found, and only marked.
func (c *chat) eraseAndDrop() {
	c.act()
	c.stopConsumers()
	learners := c.markNewLearners(6)
	c.takeOneOf(learners)
	learners = append(learners, c.markNewLearners(2)...)
	c.markNewLearners(2) // who stay
	c.erase("", append(learners, c.anyUser(), c.anyUser())...)
	c.arrivals.erase(learners...)
	c.learners = testkit.Without(c.learners, learners)
	c.startConsumers()

	c.erase(c.anyRoom(), c.anyUser(), c.anyUser(), c.anyUser())
	c.drop(c.anyRoom())
}

// deployment is a Redis, and the faults that it can have.
type deployment struct {
	connect func(*cable) redis.UniversalClient
	// goOut makes Redis answer nobody. If it is nil, every process is unplugged instead.
	goOut func() (comeBack func())
	empty func()
	// savePoint returns a function that makes Redis lose all that was written in between.
	savePoint func() (loseWrites func())
}

func oneServer(t *testing.T) deployment {
	server := redistest.Real(t)
	return deployment{
		connect: func(c *cable) redis.UniversalClient {
			return redis.NewClient(&redis.Options{Addr: server.Addr, Dialer: c.dial})
		},
		goOut: func() func() {
			server.Freeze()
			return server.Thaw
		},
		empty: func() {
			server.Do("FLUSHALL")
			server.Do("SAVE") // over the file of an earlier save point
			server.Kill()
			server.Start()
		},
		savePoint: func() func() {
			server.Do("SAVE")
			return func() {
				server.Kill()
				server.Start()
			}
		},
	}
}

func withSentinel(t *testing.T) deployment {
	group := redistest.Sentinel(t)
	return deployment{
		connect: func(c *cable) redis.UniversalClient {
			return redis.NewFailoverClient(&redis.FailoverOptions{MasterName: group.MasterName, SentinelAddrs: group.Addrs(), Dialer: c.dial})
		},
		empty: func() { group.Primary.Do("FLUSHALL") },
		savePoint: func() func() {
			group.AwaitReplica()
			group.CutReplication()
			return func() {
				group.Failover()
				host, port, _ := strings.Cut(group.Primary.Addr, ":")
				group.Replica.Do("REPLICAOF", host, port) // as the Sentinel would, some seconds later
				group.AwaitReplica()
			}
		},
	}
}

func withCluster(t *testing.T) deployment {
	cluster := redistest.Cluster(t, redistest.WithReplicas)
	return deployment{
		connect: func(c *cable) redis.UniversalClient {
			return redis.NewClusterClient(&redis.ClusterOptions{Addrs: cluster.Addrs(), Dialer: c.dial})
		},
		empty: func() {
			for _, primary := range cluster.Primaries() {
				primary.Do("FLUSHALL")
			}
		},
		savePoint: func() func() {
			for _, shard := range cluster.Shards {
				shard.AwaitReplica()
				shard.CutReplication()
			}
			return func() {
				for _, shard := range cluster.Shards {
					cluster.Failover(shard)
					shard.AwaitReplica()
				}
			}
		},
	}
}
