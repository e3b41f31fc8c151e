package releasetest_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
)

var toMake = flag.String("make", "", "write the fixture of this name into testdata")

const (
	firstRelease  = "fd3c02a5a90b8749fa7969dd5a64ef05e6534302"
	secondRelease = "9ae9297b45c431e092fbbf9973d4515022ba40fb"
	// folderDays is the days' retention in a data folder, which is loaded by the machine's clock.
	folderDays = 36_500
)

// recipe says how a fixture is made.
type recipe struct {
	// commit is the release that writes, or "" for the last one.
	commit string
	// inherited has the first release create the namespace, in format 1.
	inherited bool
	// upgraded has the release upgrade that half way. It also rolls the spool back to the first release.
	upgraded bool
}

var recipes = map[string]recipe{
	"fd3c02a":          {commit: firstRelease},
	"9ae9297":          {commit: secondRelease},
	"9ae9297-format1":  {commit: secondRelease, inherited: true},
	"9ae9297-upgraded": {commit: secondRelease, inherited: true, upgraded: true},
}

func (r recipe) inFormat2() bool { return r.upgraded || (r.commit != firstRelease && !r.inherited) }

// Without -make, the last release makes a fixture that is thrown away. That keeps this file working.
func TestAFreshFixtureOpensWhole(t *testing.T) {
	t.Parallel()
	r, f := recipe{}, fixture(t.TempDir())
	if *toMake != "" {
		var known bool
		r, known = recipes[*toMake]
		if !known {
			t.Fatalf("there is no recipe %q: add it to recipes", *toMake)
		}
		f = fixture(filepath.Join("testdata", *toMake))
		testkit.Must(t, os.Mkdir(string(f), 0o700)) // fails if it exists, since a fixture is never made anew
	}
	r.make(t, f)
	openKeysAndSpool(t, f, redistest.Real(t).Client())
}

// maker has a release write, and notes the answers that follow.
type maker struct {
	recipe
	t      *testing.T
	binary string
	began  time.Time
}

func (r recipe) make(t *testing.T, f fixture) {
	binary := releasetest.BinaryOf(t, r.commit)
	if r.inherited {
		releasetest.BinaryOf(t, firstRelease) // which may take minutes, before the clock is read
	}
	m, server := maker{r, t, binary, time.Now()}, redistest.Real(t)
	s := serverSite(t, server)

	// The spool comes first, so that the erases and the drop cover its marks.
	server.Kill()
	testkit.Must(t, os.CopyFS(f.path(spoolFolder), os.DirFS(m.spool(s))))
	server.Start()

	stored, withSpool := newOracle(m.began), newOracle(m.began)
	withSpool.mark(m.spooled()...)
	m.write(s.flags, 90, stored, withSpool).Kill() // before it can fold or pack
	stored.Now, withSpool.Now = time.Now(), time.Now()
	keys := testkit.Get(redistest.Dump(server.Client(), "*"))(t)
	m.wantEveryKindOfKey(keys)
	f.write(t, keysFile, keys)
	f.writeAnswers(t, answersFile, stored)
	f.writeAnswers(t, spoolAnswersFile, withSpool)

	if r.commit == firstRelease || r.inherited {
		return
	}
	backup, err := filepath.Abs(f.path(backupFile))
	testkit.Must(t, err)
	reader := releasetest.ServeBinary(t, binary, s.flags...)
	testkit.Must(t, stored.checkSidecar(reader))
	reader.Run("backup", backup)
	data, days := t.TempDir(), folderDays
	if *toMake == "" {
		days = 90 // since each save looks at every day that is kept
	}
	m.write([]string{"--data", data}, days).Stop()
	testkit.Must(t, os.CopyFS(f.path(dataFolder), os.DirFS(data)))
}

func (m maker) spooled() []aggregator.Marks {
	batch := []aggregator.Marks{
		{Event: "active", At: m.began, IDs: []string{"7", "13", "5000000", "ann", "eve", "newcomer"}},
		{Event: "active", At: m.began.Add(-3 * day), IDs: slices.Concat(testkit.Numbers(984_000, 300), []string{"old", "late"})},
		{Event: "offline", At: m.began.Add(-30 * time.Minute), IDs: []string{"1", "zoë"}},
	}
	if m.inFormat2() {
		batch = append(batch,
			aggregator.Marks{Event: "Signed Up", At: m.began, IDs: []string{"3", "bob", "eve"}},
			aggregator.Marks{Event: "review", At: m.began, IDs: []string{"7", "8"}},
			aggregator.Marks{Event: "trial", At: m.began, IDs: []string{"4"}})
	}
	return batch
}

// spool returns a folder that the release has filled while Redis was down.
func (m maker) spool(down site) string {
	folder := m.t.TempDir()
	flags := slices.Concat(down.flags, []string{"--spool", folder, "--shutdown-timeout", "200ms"})
	cutOff := releasetest.ServeBinary(m.t, m.binary, flags...)
	markPending(m.t, cutOff, m.spooled())
	cutOff.Stop()
	if m.upgraded {
		releasetest.ServeBinary(m.t, releasetest.BinaryOf(m.t, firstRelease), flags...).Stop()
		if files, _ := filepath.Glob(filepath.Join(folder, "*.damaged")); len(files) == 0 {
			m.t.Fatal("the rollback has set no file aside")
		}
	}
	return folder
}

// write fills a store, tells the oracles of each step, and returns the sidecar that took the last.
func (m maker) write(store []string, keepDays int, oracles ...*oracle) *releasetest.Sidecar {
	note := func(step func(*oracle)) {
		for _, o := range oracles {
			step(o)
		}
	}
	var s *releasetest.Sidecar
	deliver := func(batch ...aggregator.Marks) {
		mark(m.t, s, batch)
		note(func(o *oracle) { o.mark(batch...) })
	}
	finalDays := fmt.Sprint(keepDays, "d")
	firstDays := finalDays
	if m.inFormat2() {
		firstDays = "60d"
	}
	flags := slices.Concat(store, []string{"--zone", zoneName, "--keep-days", firstDays})
	note(func(o *oracle) { o.Keep.Days = time.Duration(keepDays) * day })

	batch := history(m.began)
	if m.inherited {
		s = releasetest.ServeBinary(m.t, releasetest.BinaryOf(m.t, firstRelease), flags...)
		deliver(batch[:3]...)
		s.Stop()
		batch = batch[3:]
	}
	s = releasetest.ServeBinary(m.t, m.binary, flags...)
	deliver(batch...)
	s.Run("forget", "13")
	if m.upgraded {
		s.Run("upgrade", "--force")
	}
	s.Run("forget", "eve")
	note(func(o *oracle) { o.forget("", "13", "eve") })
	if !m.inFormat2() {
		return s
	}

	deliver(
		aggregator.Marks{Event: "Signed Up", At: m.began.Add(-3 * day), IDs: []string{"2", "ann"}},
		aggregator.Marks{Event: "course:日本語", At: m.began.Add(-30 * time.Minute), IDs: []string{"7", "zoë"}},
		aggregator.Marks{Event: "trial", At: m.began, IDs: slices.Concat(testkit.Numbers(0, 1100), []string{"ann", "only-on-trial"})})
	s.Run("forget", "--event", "review", "7", "ann")
	s.Run("drop-event", "trial")
	s.Run("reclaim")
	s.Run("settings", "--keep-days", finalDays, "--keep-hours", "6d", "--discard")
	note(func(o *oracle) {
		o.forget("review", "7", "ann")
		o.drop("trial")
		o.Keep.Hours = 6 * day
	})
	// Last, so that these stay in the journal.
	deliver(aggregator.Marks{Event: "course:18", At: m.began, IDs: []string{"9", "70000", "unfolded"}})
	return s
}

// wantEveryKindOfKey shows that the fixture exercises the whole format.
func (m maker) wantEveryKindOfKey(keys []redistest.Key) {
	want := func(what string, matches func(redistest.Key) bool) {
		if !slices.ContainsFunc(keys, matches) {
			m.t.Fatalf("the release has left no %s", what)
		}
	}
	kinds := map[string][]string{"i": {"plain:", "packed:"}, "n": {"plain:", "packed:"}}
	if m.inFormat2() {
		kinds = map[string][]string{"i": {"plain:", "packed:", "sheet:"}, "n": {"plain:", "sheet:"}}
		want("unfolded record", func(key redistest.Key) bool {
			head, _ := strconv.Atoi(key.Hash["head"])
			folded, _ := strconv.Atoi(key.Hash["folded"])
			return head > folded && strings.Contains(key.Name, "{n")
		})
	}
	for lanes, forms := range kinds {
		for _, form := range forms {
			for _, tier := range []string{"m", "h", "d"} {
				want(form+tier+" key in the lanes "+lanes, func(key redistest.Key) bool {
					return strings.Contains(key.Name, ":{"+lanes) && strings.Contains(key.Name, "}:"+form+tier)
				})
			}
		}
	}
	want("packed page with runs", func(key redistest.Key) bool {
		const cookieOfRuns = "\x3b\x30"
		return strings.Contains(key.Name, ":packed:") && strings.HasPrefix(string(key.String[headerBytes:]), cookieOfRuns)
	})
}
