package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func dataFile(folder string) string { return filepath.Join(folder, "rollcall.backup") }

func (s *server) stop() {
	s.t.Helper()
	s.signal(syscall.SIGTERM)
	s.expectExit(0)
}

func (s *server) kill() {
	s.t.Helper()
	s.signal(syscall.SIGKILL)
	s.expectExit(-1)
}

// expectStore checks the status, and that the log speaks of Redis only if there is one.
func (s *server) expectStore(store string) {
	s.t.Helper()
	version := strings.Fields(s.output("", "version"))[1]
	if _, status := s.call("GET /v1/status", ""); !strings.Contains(status, `"store":"`+store+`"`) || !strings.Contains(status, `"version":"`+version+`"`) {
		s.t.Errorf("status = %s, want the store %s and the version %s", status, store, version)
	}
	if strings.Contains(s.log(), "Redis") != (store == "redis") {
		s.t.Errorf("the log for the store %s is: %s", store, s.log())
	}
}

// filesWith returns the files under a folder that hold a text.
func filesWith(t *testing.T, dir, text string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a folder has none
		if bytes.Contains(content, []byte(text)) {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func expectEmptyFolder(t *testing.T, dir string) {
	t.Helper()
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the folder holds %v, %v; want nothing", files, err)
	}
}

func TestWithoutFlagsMarksSurviveAStopAndAKill(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serveIn(t, dir)
	s.expectStore("folder")
	launchIn(t, dir).expectExit(1, filepath.Join(dir, "rollcall-data"), "in use by another process", "--data", "--ephemeral")
	s.expect("accepted 2", "mark", "7", "ann")
	s.stop()

	s = serveIn(t, dir)
	s.expect("accepted 2", "mark", "8", "bob", "--sync")
	s.kill()

	s = serveIn(t, dir, "--flush-interval", "50ms")
	s.expect("accepted 1", "mark", "not-synced")
	redistest.Eventually(t, patience, func() error {
		if len(filesWith(t, dir, "not-synced")) == 0 {
			return errors.New("no flush has put the mark on disk")
		}
		return nil
	})
	s.kill()

	s = serveIn(t, dir)
	s.expect("5", "count", "--period", "all")
	if reply := s.output("", "count", "--period", "all", "--json"); strings.Contains(reply, "warnings") {
		t.Errorf("count = %s", reply)
	}
}

func TestARefusalIsStillWarnedOfAfterRestartsAndInACopy(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serve(t, "--data", folder, "--max-names", "1")
	s.expect("accepted 1", "mark", "ann", "--sync")
	if code, reply := s.call("POST /v1/marks?sync=true", `{"ids":["bob"]}`); code < 400 {
		t.Fatalf("a name past the limit got %d %s", code, reply)
	}
	s.stop()
	serve(t, "--data", folder).stop()
	copied := serve(t, "--ephemeral")
	copied.output("", "restore", dataFile(folder))
	for _, s := range []*server{serve(t, "--data", folder), copied} {
		if reply := s.output("", "count", "--period", "all", "--json"); !strings.Contains(reply, `"refused"`) {
			t.Errorf("count = %s, want a warning", reply)
		}
	}
}

func TestALogWithoutItsBackupStopsTheStart(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serve(t, "--data", folder)
	s.expect("accepted 1", "mark", "7", "--sync")
	s.kill()
	if err := os.Remove(dataFile(folder)); err != nil {
		t.Fatal(err)
	}
	launch(t, "--data", folder).expectExit(1, dataFile(folder), "is missing", "rollcall restore")
}

func TestMovingToRedisWarnsOfTheHistoryThatIsLeftBehind(t *testing.T) {
	t.Parallel()
	folder, url := t.TempDir(), redistest.Real(t).URL()
	for _, hasMarks := range []bool{false, true} {
		s := serve(t, "--data", folder)
		if hasMarks {
			s.expect("accepted 1", "mark", "7", "--sync")
		}
		s.kill()
		s = serve(t, "--data", folder, "--redis", url)
		s.stop()
		if strings.Contains(s.log(), "an embedded store's history") != hasMarks {
			t.Errorf("with marks %v, the log is: %s", hasMarks, s.log())
		}
	}
}

func TestAFolderWithoutMarksTakesNewSettings(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serveIn(t, dir).stop()
	serveIn(t, dir, "--zone", "Europe/Berlin", "--keep-days", "5d").kill()
	s := serveIn(t, dir, "--keep-days", "10000d")
	s.expect("accepted 1", "mark", "7", "--at", "2013-08-30T23:00:00Z", "--sync")
	s.kill()
	launchIn(t, dir, "--zone", "UTC").expectExit(1, "Europe/Berlin")
	reply := serveIn(t, dir).output("", "list", "--period", "2013-08-31", "--json")
	if !strings.Contains(reply, `["7"]`) || strings.Contains(reply, "warnings") {
		t.Errorf("list = %s", reply)
	}
}

func TestARestoreIntoANewFolderLeavesTheRetentionThatAFlagHasSet(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	s := serve(t, "--data", source, "--zone", "Asia/Kolkata", "--keep-days", "100d")
	s.expect("accepted 1", "mark", "7")
	s.stop()

	dir := t.TempDir()
	s = serveIn(t, dir, "--keep-days", "200d")
	s.output("", "restore", dataFile(source))
	s.kill()
	s = serveIn(t, dir)
	s.expect("zone,keep_minutes,keep_hours,keep_days,format Asia/Kolkata,2h,8d,200d,2", "settings", "--csv")
	s.expect("7", "list")
}

func TestEphemeralKeepsNothingAndSaysSo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serveIn(t, dir, "--ephemeral")
	s.expectStore("ephemeral")
	s.expect("accepted 1", "mark", "0", "--sync")
	s.expect("0", "list")
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "nothing is kept after exit")
	expectEmptyFolder(t, dir)
}

// blockedFolder returns a working directory in which not even root can make the default data folder.
func blockedFolder(t *testing.T) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "rollcall-data"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestAFolderThatCannotBeMadeStopsOnlyTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	dir := blockedFolder(t)
	launchIn(t, dir).expectExit(1, "rollcall-data", "--data", "--ephemeral")

	redis := redistest.Mini(t)
	s := serveIn(t, dir, "--redis", redis.URL(), "--shutdown-timeout", "1s")
	s.expect("accepted 1", "mark", "1", "--sync")
	redis.Stop()
	s.expect("accepted 1", "mark", "2")
	s.signal(syscall.SIGTERM)
	s.expectExit(1, "1 marks were neither delivered nor spooled", "--data", "--no-spool")
}

func TestASyncMarkIsNotConfirmedWhileTheLogCannotBeWritten(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serve(t, "--data", folder)
	logs, err := filepath.Glob(filepath.Join(folder, "*.marks"))
	if err != nil || len(logs) != 1 {
		t.Fatalf("the log's files are %v, %v", logs, err)
	}
	if err := os.Remove(logs[0]); err != nil {
		t.Fatal(err)
	}
	s.expectRefusal("the data folder cannot be written", "mark", "ann", "--sync")
	s.expect("ann", "list")

	if err := os.WriteFile(logs[0], nil, 0o600); err != nil {
		t.Fatal(err)
	}
	s.expect("accepted 1", "mark", "7", "--sync")
	s.kill()
	serve(t, "--data", folder).expect("7 ann", "list")
}

func TestTheLogBringsBackNothingThatWasRemovedOrRefused(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serve(t, "--data", folder)
	restart := func(flags ...string) {
		s.kill()
		s = serve(t, append(flags, "--data", folder)...)
	}
	for _, c := range []struct{ mark, removal string }{
		{"removed-user", "forget removed-user"},
		{"7 --event removed-event", "drop-event removed-event"},
		{"8 --at " + ago(50*24*time.Hour), "settings --keep-days 10d --discard"},
	} {
		s.expect("accepted 1", strings.Fields("mark --sync "+c.mark)...)
		restart() // so that the mark is in an earlier run's file
		s.output("", strings.Fields(c.removal)...)
		if files := filesWith(t, folder, `"entries"`); len(files) > 0 {
			t.Errorf("after %s, marks from before it are still in %v", c.removal, files)
		}
		restart()
		s.expect("0", "count", "--period", "all", "--event", "*")
	}
	if files := filesWith(t, folder, "removed-user"); len(files) > 0 {
		t.Errorf("the erased ID is in %v", files)
	}

	s.output("", "forget", "ann")
	s.expect("accepted 1", "mark", "ann", "--sync")
	restart("--max-names", "1")
	s.expectRefusal("limit_exceeded", "mark", "bob", "--sync")
	restart()
	s.expect("ann", "list")
}

func TestDataKeepsMarksAndSettingsAcrossARestart(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(t.TempDir(), "new", "data")
	serve(t, "--data", folder, "--zone", "Asia/Kolkata", "--keep-days", "100d").stop()
	s := serve(t, "--data", folder)
	s.expect("accepted 2", "mark", "7", "ann")
	s.expect("accepted 2", "mark", "bob", "cy", "--event", "a", "--at", time.Now().AddDate(0, 0, -50).Format(time.RFC3339))
	s.expect("accepted 1", "mark", "7", "--event", "b")
	s.output("", "settings", "--keep-days", "200d")
	exports := func() (all []string) {
		for _, step := range []string{"minute", "hour", "day"} {
			all = append(all, strings.Fields(s.output("", "export", "--step", step))...)
		}
		slices.Sort(all)
		return all
	}
	before := exports()
	launch(t, "--data", folder).expectExit(1, "in use by another process")
	s.stop()
	for path, want := range map[string]os.FileMode{folder: 0o700, dataFile(folder): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v, %v; want %v", path, info, err, want)
		}
	}

	launch(t, "--data", folder, "--zone", "UTC").expectExit(1, "--zone is UTC", "Asia/Kolkata")
	launch(t, "--data", folder, "--demo").expectExit(1, "--demo")

	// Neither the old retention nor limits below what is stored may cost any of it.
	s = serve(t, "--data", folder, "--keep-days", "10d", "--max-names", "1", "--max-events", "1")
	s.expectRefusal("limit_exceeded", "mark", "dan", "--sync")
	s.signal(syscall.SIGTERM)
	s.expectExit(0, "the retention in --data applies")
	s = serve(t, "--data", folder)
	s.expect("zone,keep_minutes,keep_hours,keep_days,format Asia/Kolkata,2h,8d,200d,2", "settings", "--csv")
	if after := exports(); !slices.Equal(after, before) {
		t.Errorf("after the restarts: %q\nbefore: %q", after, before)
	}
}

func TestEveryConfirmedEraseSurvivesAKill(t *testing.T) {
	t.Parallel()
	args := []string{"--data", t.TempDir(), "--save-interval", "1h"}
	s := serve(t, args...)
	for _, event := range []string{"a", "b", "c"} {
		s.expect("accepted 4", "mark", "1", "2", "3", "ann", "--event", event)
	}
	s.stop()
	s = serve(t, args...)
	for _, c := range []struct{ command, counts string }{
		{"forget 1", `{"a":3,"b":3,"c":3}`},
		{"forget 2 stranger", `{"a":2,"b":2,"c":2}`},
		{"forget ann --event a", `{"a":1,"b":2,"c":2}`},
		{"drop-event b", `{"a":1,"b":0,"c":2}`},
	} {
		s.output("", strings.Fields(c.command)...)
		s.kill()
		s = serve(t, args...)
		if got := s.output("", "counts", "a", "b", "c", "--period", "all", "--json"); !strings.Contains(got, c.counts) {
			t.Fatalf("after %s and a kill: %s, want %s", c.command, got, c.counts)
		}
	}

	// The saved erase log must not take the marks that came after it.
	s.expect("accepted 2", "mark", "1", "ann", "--event", "b")
	s.stop()
	serve(t, args...).expect("1 ann", "list", "--event", "b", "--period", "all")
}

func TestAKillAtAnyMomentLeavesAWholeFileWithAllThatWasSaved(t *testing.T) {
	t.Parallel()
	folder, random := t.TempDir(), rand.New(rand.NewPCG(14, 1))
	args := []string{"--data", folder, "--save-interval", "1ms", "--flush-interval", "1ms"}
	const leftover = ".rollcall.backup.draft-1"
	for round := 0; ; round++ {
		s := serve(t, args...)
		s.expect(fmt.Sprint(round), "count", "--period", "all")
		if _, err := os.Stat(filepath.Join(folder, leftover)); err == nil {
			t.Error("the draft of a killed save was kept")
		}
		if round == 3 {
			return
		}
		id := fmt.Sprintf("user-%d", round)
		s.expect("accepted 1", "mark", id)
		elsewhere := serve(t, "--ephemeral")
		redistest.Eventually(t, patience, func() error {
			_, _ = elsewhere.client("restore", dataFile(folder)) // which may not exist yet
			return elsewhere.check(fmt.Sprint(round+1), "count", "--period", "all")
		})
		elsewhere.stop()
		// Each of these marks starts another save.
		marked := make(chan struct{})
		go func() {
			defer close(marked)
			for n := round * 1000; s.check("accepted 1", "mark", fmt.Sprint(n), "--event", "noise") == nil; n++ {
				marked <- struct{}{}
			}
		}()
		for range 1 + random.IntN(8) {
			<-marked
		}
		s.kill()
		for isMarking := true; isMarking; {
			_, isMarking = <-marked
		}
		if err := os.WriteFile(filepath.Join(folder, leftover), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestADamagedOrNewerFileStopsTheStartAndIsLeftAlone(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	s := serve(t, "--data", folder)
	s.expect("accepted 2", "mark", "7", "ann")
	s.stop()
	whole, err := os.ReadFile(dataFile(folder))
	if err != nil {
		t.Fatal(err)
	}
	flipped := slices.Clone(whole)
	flipped[len(flipped)-20] ^= 1
	for _, c := range []struct {
		content []byte
		mention string
	}{
		{nil, "is empty"},
		{whole[:len(whole)-1], "truncated"},
		{flipped, "damaged"},
		{bytes.Replace(whole, []byte("rollcall-backup 1\n"), []byte("rollcall-backup 2\n"), 1), "newer"},
	} {
		if err := os.WriteFile(dataFile(folder), c.content, 0o600); err != nil {
			t.Fatal(err)
		}
		launch(t, "--data", folder).expectExit(1, dataFile(folder), "left as it is", c.mention)
		if after, err := os.ReadFile(dataFile(folder)); err != nil || !bytes.Equal(after, c.content) {
			t.Errorf("the file that is %s was changed (%v)", c.mention, err)
		}
	}
}
