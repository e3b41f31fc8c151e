package failuretest

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// crash takes Redis back to its snapshot.
func crash(server *redistest.Server) {
	server.Kill()
	server.Start()
}

func awaitLossWarning(t *testing.T, p *rig.Process) {
	t.Helper()
	redistest.Eventually(t, generous, func() error {
		if !warnsOfLoss(t, p, today) {
			return errors.New("there is no warning")
		}
		return nil
	})
}

func TestGoingBackToASnapshotWarnsWhenTheWriterHasEnded(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *rig.Process){
		"closed": func(t *testing.T, p *rig.Process) { testkit.Must(t, p.Close(ctx)) },
		"killed": func(_ *testing.T, p *rig.Process) { p.Kill() },
	} {
		t.Run(name+", for its successor", func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			first := start(t, server.Client())
			first.Deliver(active, testkit.Numbers(0, 100)...)
			server.Do("SAVE")
			first.Deliver(active, testkit.Numbers(100, 900)...)
			end(t, first)
			second := start(t, server.Client())
			second.Deliver(active, "5000")
			crash(server)

			awaitUsers(t, second, active, append(testkit.Numbers(0, 100), "5000")...)
			if !warnsOfLoss(t, second, today) || !warnsOfLoss(t, start(t, server.Client()), today) {
				t.Error("the low count has no warning")
			}
		})
		t.Run(name+", for a running reader", func(t *testing.T) {
			t.Parallel()
			server, clock := redistest.Real(t), config.NewManualClock(opening)
			reader, writer := start(t, server.Client(), rig.WithClock(clock)), start(t, server.Client())
			writer.Deliver(active, testkit.Numbers(0, 1000)...)
			testkit.Must(t, holds(reader, active, testkit.Numbers(0, 1000)...))
			server.Do("SAVE")
			writer.Deliver(active, testkit.Numbers(1000, 4000)...)
			end(t, writer)
			testkit.Must(t, holds(reader, active, testkit.Numbers(0, 5000)...))
			crash(server)

			if !warnsOfLoss(t, reader, today) {
				t.Error("the first low count has no warning")
			}
			start(t, server.Client()).Deliver(active, "9999") // which makes up for nothing
			if !warnsOfLoss(t, reader, today) {
				t.Error("another process's mark has ended the warning")
			}
			clock.Advance(time.Minute)
			if !warnsOfLoss(t, reader, today) || !warnsOfLoss(t, start(t, server.Client()), today) {
				t.Error("the loss has not been recorded")
			}
			clock.Advance(time.Hour)
			if warnsOfLoss(t, start(t, server.Client(), rig.WithClock(clock)), aggregator.Last(time.Minute)) {
				t.Error("a new process finds the loss anew")
			}
		})
	}
}

func TestGoingBackToASnapshotFromBeforeARemovalIsReported(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, remove := range map[string]func(*rig.Process) error{
		"an erase": func(p *rig.Process) error { return p.Forget(ctx, "ann") },
		"a drop":   func(p *rig.Process) error { return p.DropEvent(ctx, "typo") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			p := start(t, server.Client())
			p.Deliver(active, "ann", "bob")
			p.Deliver("typo", "1")
			server.Do("SAVE")
			testkit.Must(t, remove(p))
			p.Deliver(active, testkit.UUIDs(0, 50)...)
			crash(server)

			awaitLossWarning(t, p)
			redistest.Eventually(t, generous, func() error {
				if !warnsOfLoss(t, start(t, server.Client()), today) {
					return errors.New("the loss has not been recorded")
				}
				return nil
			})
			p.WantLoggedOnce("which are undone")
		})
	}
}

func TestALaneThatBeganAfterTheSnapshotIsMissed(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, later := range map[string][]string{"small IDs": testkit.Numbers(bitpage.Bits, 4000), "names": testkit.UUIDs(0, 100)} {
		for _, isKilled := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", killed: ", isKilled), func(t *testing.T) {
				t.Parallel()
				server, clock := redistest.Real(t), config.NewManualClock(opening)
				reader, writer := start(t, server.Client(), rig.WithClock(clock)), start(t, server.Client())
				writer.Deliver(active, testkit.Numbers(0, 1000)...)
				server.Do("SAVE")
				writer.Deliver(active, later...)
				if isKilled {
					writer.Kill()
				} else {
					testkit.Must(t, writer.Close(ctx))
				}
				testkit.Must(t, holds(reader, active, append(testkit.Numbers(0, 1000), later...)...))
				crash(server)
				if !warnsOfLoss(t, reader, today) {
					t.Error("the low count has no warning")
				}
				clock.Advance(time.Minute)
				if !warnsOfLoss(t, reader, today) || !warnsOfLoss(t, start(t, server.Client()), today) {
					t.Error("the loss has not been recorded")
				}
			})
		}
	}
}

func TestALaneThatIsLostBetweenReadingTheMetaAndReadingTheLaneIsRecorded(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	writer := start(t, server.Client())
	writer.Deliver(active, "1")
	server.Do("SAVE")
	writer.Deliver(active, strconv.Itoa(bitpage.Bits)) // which opens the next lane
	writer.Kill()
	s := rig.Store(server.Client(), config.NewManualClock(opening).Now)
	beforeCrash := testkit.Get(s.ReadMetadata(ctx))(t)

	crash(server)
	if lostAt := testkit.Get(s.NoteLane(ctx, beforeCrash, 1, ""))(t); lostAt != opening.Unix() {
		t.Errorf("the loss is at %d, want %d", lostAt, opening.Unix())
	}
	if !warnsOfLoss(t, start(t, server.Client()), today) {
		t.Error("the loss has not been recorded")
	}
}

func TestAQueryWarnsOfALossThatItsProcessRecordsWhileItRuns(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	writer := start(t, server.Client())
	writer.Deliver(active, "1")
	testkit.Must(t, writer.Close(ctx))
	s := rig.Store(server.Client(), config.NewManualClock(opening).Now)
	ofQuery := testkit.Get(s.ReadMetadata(ctx))(t)

	heads := s.KnownHeads()
	s.CheckHead(ctx, &ofQuery, &heads, 0, ofQuery.Meta.LaneEpochs[0], 0) // as the flusher does, and finds the journal empty
	if lostAt := s.WarningsOf(ctx, ofQuery, 0).LostAt; lostAt != opening.Unix() {
		t.Errorf("the loss is at %d, want %d", lostAt, opening.Unix())
	}

	recorded := testkit.Get(s.ReadMetadata(ctx))(t)
	testkit.Must(t, s.ClearLoss(ctx, &recorded.Meta))
	if lostAt := s.WarningsOf(ctx, testkit.Get(s.ReadMetadata(ctx))(t), 0).LostAt; lostAt != 0 {
		t.Errorf("after a restore has cleared it, the loss is still at %d", lostAt)
	}
}

func TestANewProcessDoesNotFindTheLossOfALaneAnewAfterARestore(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	now := time.Now().UTC().Add(time.Minute) // a backup goes by the clock of Redis
	clock, earlier := rig.WithClock(config.NewManualClock(now)), now.Add(-2*day)
	writer := start(t, server.Client(), clock)
	testkit.Must(t, writer.MarkBatchSync(ctx, aggregator.Marks{At: earlier, IDs: []string{"0"}}))
	for _, id := range testkit.Numbers(1, 20) { // a longer journal than the restore makes
		writer.Deliver(active, id)
	}
	testkit.Must(t, writer.Close(ctx))
	p := start(t, server.Client(), clock)
	var backup bytes.Buffer
	testkit.Must(t, p.Backup(ctx, &backup))
	testkit.Must(t, server.Client().Del(ctx, keysLike(t, server, laneKey("i0", "*"))...).Err())
	awaitLossWarning(t, p)
	_, err := p.Restore(ctx, &backup)
	testkit.Must(t, err)

	later := start(t, server.Client(), rig.WithClock(config.NewManualClock(now.Add(time.Hour))))
	for range 2 {
		if warnsOfLoss(t, later, aggregator.Period(earlier.Format(time.DateOnly))) {
			t.Error("the restored day warns of a loss")
		}
	}
}

func TestMarksThatAreTooOldToSendAgainWarnEvenIfOthersAreSent(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server, clock := redistest.Real(t), config.NewManualClock(opening)
	reader, gone := start(t, server.Client(), rig.WithClock(clock)), start(t, server.Client())
	gone.Deliver(active, "1")
	testkit.Must(t, holds(reader, active, "1"))
	server.Do("SAVE")
	running := start(t, server.Client())
	running.Deliver(active, "2")
	gone.Deliver(active, testkit.Numbers(3, 500)...)
	gone.Kill()
	for range 3 {
		testkit.Must(t, holds(reader, active, testkit.Numbers(1, 502)...))
		clock.Advance(6 * time.Minute)
	}
	crash(server)
	awaitRepair(t, running)
	testkit.Must(t, running.Flush(ctx))
	awaitLossWarning(t, reader)
}

func TestGoingBackToASnapshotLeavesNoWarningOnceTheWriterHasSentEverythingAgain(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server, clock := redistest.Real(t), config.NewManualClock(opening)
	reader, writer := start(t, server.Client(), rig.WithClock(clock)), start(t, server.Client())
	writer.Deliver(active, "0")
	testkit.Must(t, holds(reader, active, "0"))
	server.Do("SAVE")
	for _, id := range testkit.Numbers(1, 20) { // which take fewer bytes when they are sent together
		writer.Deliver(active, id)
	}
	testkit.Must(t, holds(reader, active, testkit.Numbers(0, 21)...))
	crash(server)
	awaitUsers(t, writer, active, testkit.Numbers(0, 21)...)
	testkit.Must(t, writer.Flush(ctx))

	for range 3 {
		if warnsOfLoss(t, reader, today) {
			t.Error("the whole count has a warning")
		}
		clock.Advance(4 * time.Minute)
	}
	testkit.Must(t, holds(reader, active, testkit.Numbers(0, 21)...))
}

func TestTheStartAndTheStatusSayWhenACrashOfRedisWouldLoseHistory(t *testing.T) {
	t.Parallel()
	p := start(t, redistest.Real(t).Client())
	p.Deliver(active, "1")
	p.WantLoggedOnce("neither an append-only file nor a replica")
	awaitRisk(t, p, "not_durable")

	for name, rdb := range map[string]redis.UniversalClient{
		"an append-only file": redistest.Real(t, "--appendonly", "yes").Client(),
		"a replica":           redistest.Sentinel(t).Client(),
		"the embedded store":  redistest.Mini(t).Client(),
	} {
		if codes := rig.Codes(start(t, rdb).Warnings(ctx)); len(codes) > 0 {
			t.Errorf("with %s, the status warns %q", name, codes)
		}
	}
}
