package redistest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Invariant is something that holds for rollcall's keys whatever its processes have been through.
// Each server and cluster checks them all when its test ends. A test that breaks one on purpose says so with Breaks.
//
// The check reads the raw keys by docs/storage.md, and shares no code with the product.
type Invariant string

const (
	// KnownKeys says that each key of a namespace is one of the schema's, and has its type.
	KnownKeys Invariant = "known keys"
	// Expiring says that a key has a TTL, or a place on the expiry list, exactly if the schema gives it a lifetime.
	Expiring Invariant = "expiring"
	// SoundValues says that pages and sheets decode, and that their hashes match.
	SoundValues Invariant = "sound values"
	// ListedForPacking says that each plain key is in its lane's `unpacked`.
	ListedForPacking Invariant = "listed for packing"
	// Registered says that the registry leads to each page and to each entry of a sheet.
	Registered Invariant = "registered"
	// WholeDictionary says that `ordinals` and `names` agree, but for names that are being erased.
	WholeDictionary Invariant = "whole dictionary"
	// NamedUsers says that each user in a lane of names has a name, so an erase has left no bit behind.
	NamedUsers Invariant = "named users"
	// WholeJournal says that the records decode, and follow each other from the fold mark or earlier to the head.
	WholeJournal Invariant = "whole journal"
	// NoScratch says that no scratch key has outlived its script.
	NoScratch Invariant = "no scratch"
	// WholeConnections says that the connected users, and every count of them, are what the holders' pairs make them.
	WholeConnections Invariant = "whole connections"
)

// Invariants is all of them.
var Invariants = []Invariant{
	KnownKeys, Expiring, SoundValues, ListedForPacking, Registered, WholeDictionary, NamedUsers, WholeJournal, NoScratch,
	WholeConnections,
}

// Violation is a key that breaks an invariant.
type Violation struct {
	Invariant Invariant
	Key       string
	Problem   string
}

// Breaks says that the test leaves invariants broken on purpose.
func (s *Server) Breaks(invariants ...Invariant) { s.broken = append(s.broken, invariants...) }

// Breaks says that the test leaves invariants broken on purpose.
func (c *ClusterGroup) Breaks(invariants ...Invariant) { c.broken = append(c.broken, invariants...) }

// WantInvariants checks some invariants in the middle of a test.
func (s *Server) WantInvariants(invariants ...Invariant) {
	s.t.Helper()
	wantInvariants(s.t, invariants, s)
}

// checkAtEnd checks the invariants that are not broken on purpose, on the servers that hold a Redis's data between them.
// It checks nothing if the test has left one of them down or hanging.
func checkAtEnd(t testing.TB, broken []Invariant, servers ...*Server) {
	t.Helper()
	kept := slices.DeleteFunc(slices.Clone(Invariants), func(i Invariant) bool { return slices.Contains(broken, i) })
	_, isBenchmark := t.(*testing.B)
	if isBenchmark || t.Failed() || len(kept) == 0 || slices.ContainsFunc(servers, func(s *Server) bool { return s.isOut }) {
		return
	}
	wantInvariants(t, kept, servers...)
}

func wantInvariants(t testing.TB, invariants []Invariant, servers ...*Server) {
	t.Helper()
	// The keys are not read at one instant, and a process may still be at work, so only what stays wrong counts.
	const looks = 3
	var err error
	for range looks {
		err = check(invariants, servers)
		if err == nil {
			return
		}
	}
	t.Errorf("the storage invariants do not hold (a test that means this calls Breaks):\n%v", err)
}

func check(invariants []Invariant, servers []*Server) error {
	var keys []Key
	for _, server := range servers {
		client := redis.NewClient(server.options())
		some, err := Dump(client, "*:{*}:*")
		if err := errors.Join(err, client.Close()); err != nil {
			return fmt.Errorf("read the keys of %s: %w", server.Addr, err)
		}
		keys = append(keys, some...)
	}

	const linesEach = 3
	var lines []string
	counts := map[Invariant]int{}
	for _, v := range Violations(keys) {
		counts[v.Invariant]++
		if slices.Contains(invariants, v.Invariant) && counts[v.Invariant] <= linesEach {
			lines = append(lines, fmt.Sprintf("%s: %.200q %s", v.Invariant, v.Key, v.Problem))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}
