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
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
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
	testkit.Must(t, os.CopyFS(dir, os.DirFS(f.path(folder))))
	return dir
}

func (f fixture) read(t *testing.T, file string, value any) {
	packed, err := os.Open(f.path(file))
	testkit.Must(t, err)
	defer packed.Close()
	text, err := gzip.NewReader(packed)
	testkit.Must(t, err)
	testkit.Must(t, json.NewDecoder(text).Decode(value))
}

func (f fixture) write(t *testing.T, file string, value any) {
	packed, err := os.Create(f.path(file))
	testkit.Must(t, err)
	text := gzip.NewWriter(packed)
	testkit.Must(t, errors.Join(json.NewEncoder(text).Encode(value), text.Close(), packed.Close()))
}

// storedAnswers is the JSON of a fixture's answers.
type storedAnswers struct {
	Now    time.Time
	Keep   aggregator.Keep
	Marks  map[string]map[string][]time.Time // by event and user
	Erased []string
}

func (f fixture) answers(t *testing.T, file string) *oracle {
	var stored storedAnswers
	f.read(t, file, &stored)
	want := &oracle{Now: stored.Now, Keep: stored.Keep, Erased: stored.Erased}
	for event, users := range stored.Marks {
		want.model.Add(event, stored.Now) // which is known even if all its users are erased
		for id, times := range users {
			for _, at := range times {
				want.model.Add(event, at, id)
			}
		}
	}
	return want
}

func (f fixture) writeAnswers(t *testing.T, file string, want *oracle) {
	stored := storedAnswers{Now: want.Now, Keep: want.Keep, Erased: want.Erased, Marks: map[string]map[string][]time.Time{}}
	for _, event := range want.model.Events() {
		stored.Marks[event] = map[string][]time.Time{}
		for _, mark := range want.model.Marks(event, time.Time{}, testkit.Forever) {
			stored.Marks[event][mark.ID] = append(stored.Marks[event][mark.ID], mark.Minute)
		}
	}
	f.write(t, file, stored)
}

// clockOf stops a process's clock at the time of the answers. Redis's clock and the machine's go on.
func clockOf(want *oracle) aggregator.Option {
	return rig.WithClock(config.NewManualClock(want.Now))
}

// load writes the fixture's keys, and returns their answers.
func (f fixture) load(t *testing.T, rdb redis.UniversalClient) *oracle {
	var keys []redistest.Key
	f.read(t, keysFile, &keys)
	testkit.Must(t, redistest.Load(rdb, keys))
	return f.answers(t, answersFile)
}
