package failuretest

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// crash takes Redis back to its snapshot.
func crash(server *redistest.Server) {
	server.Kill()
	server.Start()
}

func (p *process) awaitLossWarning() {
	p.t.Helper()
	redistest.Eventually(p.t, generous, func() error {
		if !p.warnsOfLoss(today) {
			return errors.New("there is no warning")
		}
		return nil
	})
}

func TestGoingBackToASnapshotWarnsWhenTheWriterHasEnded(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*process){
		"closed": func(p *process) { must(p.t, p.Close(ctx)) },
		"killed": (*process).kill,
	} {
		t.Run(name+", for its successor", func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			first := start(t, server.Client())
			first.deliver(active, numbers(0, 100)...)
			server.Do("SAVE")
			first.deliver(active, numbers(100, 900)...)
			end(first)
			second := start(t, server.Client())
			second.deliver(active, "5000")
			crash(server)

			second.await(active, append(numbers(0, 100), "5000")...)
			if !second.warnsOfLoss(today) || !start(t, server.Client()).warnsOfLoss(today) {
				t.Error("the low count has no warning")
			}
		})
		t.Run(name+", for a running reader", func(t *testing.T) {
			t.Parallel()
			server, clock := redistest.Real(t), config.NewManualClock(opening)
			reader, writer := start(t, server.Client(), withClock(clock)), start(t, server.Client())
			writer.deliver(active, numbers(0, 1000)...)
			must(t, reader.holds(active, numbers(0, 1000)...))
			server.Do("SAVE")
			writer.deliver(active, numbers(1000, 4000)...)
			end(writer)
			must(t, reader.holds(active, numbers(0, 5000)...))
			crash(server)

			if !reader.warnsOfLoss(today) {
				t.Error("the first low count has no warning")
			}
			start(t, server.Client()).deliver(active, "9999") // which makes up for nothing
			if !reader.warnsOfLoss(today) {
				t.Error("another process's mark has ended the warning")
			}
			clock.Advance(time.Minute)
			if !reader.warnsOfLoss(today) || !start(t, server.Client()).warnsOfLoss(today) {
				t.Error("the loss has not been recorded")
			}
			clock.Advance(time.Hour)
			if start(t, server.Client(), withClock(clock)).warnsOfLoss(aggregator.Last(time.Minute)) {
				t.Error("a new process finds the loss anew")
			}
		})
	}
}

func TestGoingBackToASnapshotFromBeforeARemovalIsReported(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*process) error{
		"an erase": func(p *process) error { return p.Forget(ctx, "ann") },
		"a drop":   func(p *process) error { return p.DropEvent(ctx, "typo") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Real(t)
			p := start(t, server.Client())
			p.deliver(active, "ann", "bob")
			p.deliver("typo", "1")
			server.Do("SAVE")
			must(t, remove(p))
			p.deliver(active, uuids(0, 50)...)
			crash(server)

			p.awaitLossWarning()
			redistest.Eventually(t, generous, func() error {
				if !start(t, server.Client()).warnsOfLoss(today) {
					return errors.New("the loss has not been recorded")
				}
				return nil
			})
			p.wantLoggedOnce("which are undone")
		})
	}
}

func TestALaneThatBeganAfterTheSnapshotIsMissed(t *testing.T) {
	t.Parallel()
	for name, later := range map[string][]string{"small IDs": numbers(bitpage.Bits, 4000), "names": uuids(0, 100)} {
		for _, isKilled := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", killed: ", isKilled), func(t *testing.T) {
				t.Parallel()
				server, clock := redistest.Real(t), config.NewManualClock(opening)
				reader, writer := start(t, server.Client(), withClock(clock)), start(t, server.Client())
				writer.deliver(active, numbers(0, 1000)...)
				server.Do("SAVE")
				writer.deliver(active, later...)
				if isKilled {
					writer.kill()
				} else {
					must(t, writer.Close(ctx))
				}
				must(t, reader.holds(active, append(numbers(0, 1000), later...)...))
				crash(server)
				if !reader.warnsOfLoss(today) {
					t.Error("the low count has no warning")
				}
				clock.Advance(time.Minute)
				if !reader.warnsOfLoss(today) || !start(t, server.Client()).warnsOfLoss(today) {
					t.Error("the loss has not been recorded")
				}
			})
		}
	}
}

func TestANewProcessDoesNotFindTheLossOfALaneAnewAfterARestore(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	now := time.Now().UTC().Add(time.Minute) // a backup goes by the clock of Redis
	clock, earlier := withClock(config.NewManualClock(now)), now.Add(-2*day)
	writer := start(t, server.Client(), clock)
	must(t, writer.MarkBatchSync(ctx, aggregator.Marks{At: earlier, IDs: []string{"0"}}))
	for _, id := range numbers(1, 20) { // a longer journal than the restore makes
		writer.deliver(active, id)
	}
	must(t, writer.Close(ctx))
	p := start(t, server.Client(), clock)
	var backup bytes.Buffer
	must(t, p.Backup(ctx, &backup))
	must(t, server.Client().Del(ctx, keysLike(t, server, laneKey("i0", "*"))...).Err())
	p.awaitLossWarning()
	_, err := p.Restore(ctx, &backup)
	must(t, err)

	later := start(t, server.Client(), withClock(config.NewManualClock(now.Add(time.Hour))))
	for range 2 {
		if later.warnsOfLoss(aggregator.Period(earlier.Format(time.DateOnly))) {
			t.Error("the restored day warns of a loss")
		}
	}
}

func TestMarksThatAreTooOldToSendAgainWarnEvenIfOthersAreSent(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server, clock := redistest.Real(t), config.NewManualClock(opening)
	reader, gone := start(t, server.Client(), withClock(clock)), start(t, server.Client())
	gone.deliver(active, "1")
	must(t, reader.holds(active, "1"))
	server.Do("SAVE")
	running := start(t, server.Client())
	running.deliver(active, "2")
	gone.deliver(active, numbers(3, 500)...)
	gone.kill()
	for range 3 {
		must(t, reader.holds(active, numbers(1, 502)...))
		clock.Advance(6 * time.Minute)
	}
	crash(server)
	redistest.Eventually(t, generous, running.reportsRepair)
	must(t, running.Flush(ctx))
	reader.awaitLossWarning()
}

func TestGoingBackToASnapshotLeavesNoWarningOnceTheWriterHasSentEverythingAgain(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server, clock := redistest.Real(t), config.NewManualClock(opening)
	reader, writer := start(t, server.Client(), withClock(clock)), start(t, server.Client())
	writer.deliver(active, "0")
	must(t, reader.holds(active, "0"))
	server.Do("SAVE")
	for _, id := range numbers(1, 20) { // which take fewer bytes when they are sent together
		writer.deliver(active, id)
	}
	must(t, reader.holds(active, numbers(0, 21)...))
	crash(server)
	writer.await(active, numbers(0, 21)...)
	must(t, writer.Flush(ctx))

	for range 3 {
		if reader.warnsOfLoss(today) {
			t.Error("the whole count has a warning")
		}
		clock.Advance(4 * time.Minute)
	}
	must(t, reader.holds(active, numbers(0, 21)...))
}

func TestTheStartAndTheStatusSayWhenACrashOfRedisWouldLoseHistory(t *testing.T) {
	t.Parallel()
	p := start(t, redistest.Real(t).Client())
	p.deliver(active, "1")
	p.wantLoggedOnce("neither an append-only file nor a replica")
	p.awaitRisk("not_durable")

	for name, rdb := range map[string]redis.UniversalClient{
		"an append-only file": redistest.Real(t, "--appendonly", "yes").Client(),
		"a replica":           redistest.Sentinel(t).Client(),
		"the embedded store":  redistest.Mini(t).Client(),
	} {
		if codes := start(t, rdb).risks(); len(codes) > 0 {
			t.Errorf("with %s, the status warns %q", name, codes)
		}
	}
}
