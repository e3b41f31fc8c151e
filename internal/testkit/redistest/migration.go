package redistest

import "slices"

// Migration is a slot on its way from one shard to another.
type Migration struct {
	From, To *Shard

	cluster *ClusterGroup
	slot    int
}

// BeginMigration opens the migration of a key's slot to the next shard, and moves no key yet.
func (c *ClusterGroup) BeginMigration(key string) *Migration {
	c.t.Helper()
	m := &Migration{cluster: c, slot: c.slotOf(key)}
	m.From = c.owners[m.slot]
	m.To = c.Shards[(slices.Index(c.Shards, m.From)+1)%len(c.Shards)]
	m.To.Primary.Do("CLUSTER", "SETSLOT", m.slot, "IMPORTING", m.From.Primary.nodeID())
	m.From.Primary.Do("CLUSTER", "SETSLOT", m.slot, "MIGRATING", m.To.Primary.nodeID())
	return m
}

// Remaining returns the slot's keys that have not moved yet.
func (m *Migration) Remaining() []string {
	m.cluster.t.Helper()
	const all = 1 << 20
	keys, err := m.From.Primary.Do("CLUSTER", "GETKEYSINSLOT", m.slot, all).StringSlice()
	m.From.Primary.must(err)
	return keys
}

// Move moves some of the slot's keys in one step.
func (m *Migration) Move(keys ...string) {
	m.cluster.t.Helper()
	host, port := m.To.Primary.hostPort()
	args := []any{"MIGRATE", host, port, "", 0, settleTimeout.Milliseconds(), "KEYS"}
	for _, key := range keys {
		args = append(args, key)
	}
	m.From.Primary.Do(args...)
}

// Finish moves the remaining keys and hands the slot over.
func (m *Migration) Finish() {
	m.cluster.t.Helper()
	for keys := m.Remaining(); len(keys) > 0; keys = m.Remaining() {
		m.Move(keys...)
	}
	// The new owner hears first, or the two would redirect clients to each other.
	owner := m.To.Primary.nodeID()
	m.To.Primary.Do("CLUSTER", "SETSLOT", m.slot, "NODE", owner)
	m.From.Primary.Do("CLUSTER", "SETSLOT", m.slot, "NODE", owner)
	m.cluster.owners[m.slot] = m.To
	m.cluster.AwaitAgreement()
}
