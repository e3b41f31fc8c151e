package redistest

import (
	"fmt"
	"strconv"
	"time"
)

// settleTimeout is how long a group of servers gets to agree on a change.
const settleTimeout = 60 * time.Second

// replicationArgs let a replica start at once, and on loopback.
var replicationArgs = []string{"--repl-diskless-sync-delay", "0", "--replica-announce-ip", "127.0.0.1"}

// Shard is a primary and, unless Replica is nil, its replica. A failover swaps the two.
type Shard struct{ Primary, Replica *Server }

// AwaitReplica returns once the replica has all that the primary had before the call.
func (s *Shard) AwaitReplica() {
	t := s.Primary.t
	t.Helper()
	written, err := strconv.Atoi(s.Primary.Info("master_repl_offset"))
	s.Primary.must(err)
	Eventually(t, settleTimeout, func() error {
		link := s.Replica.Info("master_link_status")
		if copied, _ := strconv.Atoi(s.Replica.Info("slave_repl_offset")); link != "up" || copied < written {
			return fmt.Errorf("the replica's link is %q, at offset %d of %d", link, copied, written)
		}
		return nil
	})
}

// CutReplication keeps all further writes from the replica, so that the next
// failover loses them.
func (s *Shard) CutReplication() {
	s.Primary.t.Helper()
	s.Replica.Do("CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
	s.Primary.Do("CLIENT", "KILL", "TYPE", "replica")
}

// swap notes that the replica has been promoted.
func (s *Shard) swap() {
	s.Primary.t.Helper()
	s.Primary, s.Replica = s.Replica, s.Primary
	s.Primary.Do("CONFIG", "SET", "masteruser", "", "masterauth", "")
}
