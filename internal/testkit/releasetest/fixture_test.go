package releasetest_test

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
)

// fixture is a folder with what a release stored. testdata/README.md describes its files.
type fixture string

const (
	keysFile         = "keys.json.gz"
	answersFile      = "answers.json.gz"
	spoolFolder      = "spool"
	spoolAnswersFile = "answers-with-spool.json.gz"
	backupFile       = "rollcall.backup"
	dataFolder       = "data"
)

// eachFixture runs a subtest for each fixture that has the given file.
func eachFixture(t *testing.T, file string, test func(*testing.T, fixture)) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*", file))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no fixture has %s: %v", file, err)
	}
	for _, path := range paths {
		folder := filepath.Dir(path)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			t.Parallel()
			test(t, fixture(folder))
		})
	}
}

func (f fixture) path(file string) string { return filepath.Join(string(f), file) }

// copyOf returns a copy of one of the fixture's folders, for a process to use.
func (f fixture) copyOf(t *testing.T, folder string) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(f.path(folder))))
	return dir
}

func (f fixture) read(t *testing.T, file string, value any) {
	packed, err := os.Open(f.path(file))
	must(t, err)
	defer packed.Close()
	text, err := gzip.NewReader(packed)
	must(t, err)
	must(t, json.NewDecoder(text).Decode(value))
}

func (f fixture) write(t *testing.T, file string, value any) {
	packed, err := os.Create(f.path(file))
	must(t, err)
	text := gzip.NewWriter(packed)
	must(t, errors.Join(json.NewEncoder(text).Encode(value), text.Close(), packed.Close()))
}

func (f fixture) answers(t *testing.T, file string) (want *oracle) {
	f.read(t, file, &want)
	return want
}

// clockOf stops a process's clock at the time of the answers. Redis's clock and the machine's go on.
func clockOf(want *oracle) aggregator.Option {
	return func(c *config.Config) { c.Clock = config.NewManualClock(want.Now) }
}

// storedKey is a key in a form that any server can load, which DUMP's is not.
type storedKey struct {
	Name string
	// TTL is what was left at the fixture's time, or 0.
	TTL    time.Duration     `json:",omitempty"`
	String []byte            `json:",omitempty"`
	Hash   map[string]string `json:",omitempty"`
	Set    []string          `json:",omitempty"`
	Sorted []scored          `json:",omitempty"`
}

// scored is a member of a sorted set. The journal's are not text.
type scored struct {
	Member []byte
	Score  float64
}

func (s site) dump() (keys []storedKey) {
	rdb, ctx := s.connect(), s.t.Context()
	for _, name := range s.keys("*") {
		key := storedKey{Name: name, TTL: max(0, rdb.TTL(ctx, name).Val())}
		var err error
		switch kind := rdb.Type(ctx, name).Val(); kind {
		case "string":
			key.String, err = rdb.Get(ctx, name).Bytes()
		case "hash":
			key.Hash, err = rdb.HGetAll(ctx, name).Result()
		case "set":
			key.Set, err = rdb.SMembers(ctx, name).Result()
		case "zset":
			var members []redis.Z
			members, err = rdb.ZRangeWithScores(ctx, name, 0, -1).Result()
			for _, z := range members {
				key.Sorted = append(key.Sorted, scored{[]byte(z.Member.(string)), z.Score})
			}
		default:
			s.t.Fatalf("%s is a %s", name, kind)
		}
		must(s.t, err)
		keys = append(keys, key)
	}
	return keys
}

// load writes the fixture's keys, and returns their answers.
func (f fixture) load(t *testing.T, rdb redis.UniversalClient) *oracle {
	var keys []storedKey
	f.read(t, keysFile, &keys)
	pipe, ctx := rdb.Pipeline(), t.Context()
	for _, key := range keys {
		switch {
		case key.Hash != nil:
			pipe.HSet(ctx, key.Name, key.Hash)
		case key.Set != nil:
			pipe.SAdd(ctx, key.Name, key.Set)
		case key.Sorted != nil:
			for _, z := range key.Sorted {
				pipe.ZAdd(ctx, key.Name, redis.Z{Member: z.Member, Score: z.Score})
			}
		default:
			pipe.Set(ctx, key.Name, key.String, 0)
		}
		if key.TTL > 0 {
			pipe.Expire(ctx, key.Name, key.TTL)
		}
	}
	_, err := pipe.Exec(ctx)
	must(t, err)
	return f.answers(t, answersFile)
}
