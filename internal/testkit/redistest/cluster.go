package redistest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redisproc"
)

const (
	clusterShards = 3
	clusterSlots  = 16384
)

var clusterArgs = slices.Concat(replicationArgs, []string{
	"--cluster-node-timeout", "2000",
	// Shards serve their own slots while another is down, as most clusters are set up to.
	"--cluster-require-full-coverage", "no",
	// Roles change only when a test says so, however busy the machine.
	"--cluster-replica-no-failover", "yes",
	"--cluster-allow-replica-migration", "no",
	// A replica is not offered to clients until something has been replicated.
	"--repl-ping-replica-period", "1",
})

// ClusterGroup is a Redis Cluster of three shards. Like a Server's, its
// methods are for the test's goroutine. A node that is killed and started
// again keeps its slots and has lost its keys.
type ClusterGroup struct {
	Shards []*Shard

	t      testing.TB
	owners [clusterSlots]*Shard
	broken []Invariant
}

// ClusterOption changes what Cluster starts.
type ClusterOption int

// WithReplicas gives each primary a replica.
const WithReplicas ClusterOption = iota

// Cluster starts a cluster and returns once every node agrees on its layout.
func Cluster(t testing.TB, options ...ClusterOption) *ClusterGroup {
	t.Helper()
	Slow(t)
	c := &ClusterGroup{t: t}
	for i := range clusterShards {
		shard := &Shard{Primary: launch(t, redisproc.StartClusterNode, clusterArgs...)}
		if slices.Contains(options, WithReplicas) {
			shard.Replica = launch(t, redisproc.StartClusterNode, clusterArgs...)
		}
		first, end := i*clusterSlots/clusterShards, (i+1)*clusterSlots/clusterShards
		shard.Primary.Do("CLUSTER", "ADDSLOTSRANGE", first, end-1)
		for slot := first; slot < end; slot++ {
			c.owners[slot] = shard
		}
		c.Shards = append(c.Shards, shard)
	}
	nodes := c.nodes()
	for i, node := range nodes {
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	for i, node := range nodes {
		for _, other := range nodes[:i] { // all pairs, which is faster than gossip
			host, port := other.hostPort()
			node.Do("CLUSTER", "MEET", host, port, other.process.BusPort())
		}
	}
	for _, shard := range c.Shards {
		if shard.Replica != nil {
			client, primaryID := shard.Replica.Client(), shard.Primary.nodeID()
			Eventually(t, settleTimeout, func() error { return client.ClusterReplicate(context.Background(), primaryID).Err() })
			shard.AwaitReplica()
		}
	}
	c.AwaitAgreement()
	t.Cleanup(func() { checkAtEnd(t, c.broken, c.Primaries()...) })
	return c
}

// Primaries returns each shard's.
func (c *ClusterGroup) Primaries() []*Server {
	var primaries []*Server
	for _, shard := range c.Shards {
		primaries = append(primaries, shard.Primary)
	}
	return primaries
}

// Addrs returns the addresses of all nodes.
func (c *ClusterGroup) Addrs() []string {
	var addrs []string
	for _, node := range c.nodes() {
		addrs = append(addrs, node.Addr)
	}
	return addrs
}

// Client returns a new client, which is closed when the test ends. Each of
// adjust may change its options first.
func (c *ClusterGroup) Client(adjust ...func(*redis.ClusterOptions)) *redis.ClusterClient {
	options := &redis.ClusterOptions{Addrs: c.Addrs(), MaintNotificationsConfig: noNotifications()}
	for _, change := range adjust {
		change(options)
	}
	client := redis.NewClusterClient(options)
	closeWith(c.t, client)
	return client
}

// ShardFor returns the shard that owns a key's slot. The first primary must be up.
func (c *ClusterGroup) ShardFor(key string) *Shard {
	c.t.Helper()
	return c.owners[c.slotOf(key)]
}

// NodeFor returns the primary of ShardFor.
func (c *ClusterGroup) NodeFor(key string) *Server {
	c.t.Helper()
	return c.ShardFor(key).Primary
}

// Failover promotes a shard's replica without letting it catch up, and returns
// once all nodes know. The former primary must be up, and becomes the replica.
func (c *ClusterGroup) Failover(shard *Shard) {
	c.t.Helper()
	shard.Replica.Do("CLUSTER", "FAILOVER", "TAKEOVER")
	shard.swap()
	c.AwaitAgreement()
}

// AwaitAgreement returns once every node serves, and knows each slot's shard.
func (c *ClusterGroup) AwaitAgreement() {
	c.t.Helper()
	for _, node := range c.nodes() {
		client := node.Client()
		Eventually(c.t, settleTimeout, func() error { return c.checkView(client) })
		node.must(client.Close())
	}
}

func (c *ClusterGroup) checkView(node *redis.Client) error {
	ctx := context.Background()
	if info, err := node.ClusterInfo(ctx).Result(); infoField(info, "cluster_state") != "ok" {
		return fmt.Errorf("%v does not serve: %s%v", node, info, err) //nolint:errorlint // err is mostly nil
	}
	ranges, err := node.ClusterSlots(ctx).Result() //nolint:staticcheck // unlike its successor, it lists only nodes that serve
	if err != nil {
		return err
	}
	agreed := 0
	for _, slots := range ranges {
		for _, owner := range c.owners[slots.Start : slots.End+1] {
			if slots.Nodes[0].Addr == owner.Primary.Addr && (owner.Replica == nil || len(slots.Nodes) > 1) {
				agreed++
			}
		}
	}
	if agreed < clusterSlots {
		return fmt.Errorf("%v still sees the layout %v", node, ranges)
	}
	return nil
}

func (c *ClusterGroup) nodes() []*Server {
	var nodes []*Server
	for _, shard := range c.Shards {
		nodes = append(nodes, shard.Primary)
		if shard.Replica != nil {
			nodes = append(nodes, shard.Replica)
		}
	}
	return nodes
}

func (c *ClusterGroup) slotOf(key string) int {
	c.t.Helper()
	node := c.Shards[0].Primary
	slot, err := node.Do("CLUSTER", "KEYSLOT", key).Int()
	node.must(err)
	return slot
}

func (s *Server) nodeID() string {
	s.t.Helper()
	return s.text("CLUSTER", "MYID")
}
