package backup

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/admin"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/store/write"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// shape is a namespace of tenants, each with users of its own.
type shape struct{ events, usersEach, nameBytes, days, lanes int }

// file writes a backup in which about a fifth of the users are active each day, in one hour.
func (s shape) file(t testing.TB) (file *os.File, marks int64) {
	file, err := os.Create(filepath.Join(t.TempDir(), "backup"))
	testkit.Must(t, err)
	t.Cleanup(func() { file.Close() })
	out, now, random := bufio.NewWriter(file), time.Now(), rand.New(rand.NewPCG(1, 2))
	e, kept := newEncoder(out, Header{Zone: time.UTC, Keep: calendar.DefaultKeep}), calendar.Calendar{Zone: time.UTC, Keep: calendar.DefaultKeep}
	for partition := range s.lanes {
		lane := bitpage.PartitionLane(partition)
		e.page(bitpage.Page{Lane: lane})
		bySlot, offset := map[uint8]map[string][]uint32{}, uint32(0)
		for tenant := range s.events {
			event := fmt.Sprint("tenant:", tenant)
			slot := bitpage.SlotOf(event)
			if bySlot[slot] == nil {
				bySlot[slot] = map[string][]uint32{}
			}
			for user := range s.usersEach {
				if name := fmt.Sprintf("%0*d", s.nameBytes, tenant*s.usersEach+user); bitpage.NameLane(name) == lane {
					e.name(offset, name)
					bySlot[slot][event], offset = append(bySlot[slot][event], offset), offset+1
				}
			}
		}
		for _, events := range bySlot {
			for day := range s.days {
				for event, offsets := range events {
					users := roaring.New()
					for _, offset := range offsets {
						if random.IntN(24) < 5 {
							users.Add(offset)
						}
					}
					for _, bucket := range kept.Buckets(now.Unix() - int64(day*86400+random.IntN(86400))) {
						if kept.Kept(bucket, now) && !users.IsEmpty() {
							e.row(fileRow{event, bucket, users})
							marks += int64(users.GetCardinality())
						}
					}
				}
			}
		}
	}
	testkit.Must(t, e.end(footer{}))
	testkit.Must(t, out.Flush())
	_, err = file.Seek(0, io.SeekStart)
	testkit.Must(t, err)
	return file, marks
}

func open(rdb redis.UniversalClient) (WriteConfig, RestoreConfig) {
	s := store.New(rdb, store.Config{Prefix: "app", Now: time.Now})
	compactor := compact.New(s)
	operations := admin.New(s, compactor)
	source := WriteConfig{Store: s, Compactor: compactor, Admin: operations}
	target := RestoreConfig{Store: s, Compactor: compactor, Admin: operations, Limits: write.Limits{Names: 1 << 20, Events: 10_000}}
	return source, target
}

// peakHeap returns the most that is live whenever work reports progress, above what was before.
func peakHeap(t *testing.T, liveHeap func() int64, work func(context.Context) error) (peak int64) {

	before := liveHeap()
	testkit.Must(t, work(store.WithProgress(t.Context(), func(int64, int64) { peak = max(peak, liveHeap()-before) })))
	return peak
}

func TestMemoryStaysFlatAtTenTimesTheSize(t *testing.T) {
	redistest.Slow(t)
	for name, sizes := range map[string][2]shape{
		"names": {{1, 28_000, 256, 10, 1}, {1, 280_000, 256, 10, 1}},
		"rows":  {{400, 80, 36, 20, 1}, {400, 80, 36, 200, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.InChildProcess(t, func(liveHeap func() int64) {
				var restores, backups [2]int64
				for i, size := range sizes {
					file, marks := size.file(t)
					source, target := open(redistest.Real(t).Client())
					restores[i] = peakHeap(t, liveHeap, func(ctx context.Context) error {
						restored, err := Restore(ctx, file, target)
						if err == nil && restored.Marks != marks {
							t.Errorf("restored %+v, want %d marks", restored, marks)
						}
						return err
					})
					backups[i] = peakHeap(t, liveHeap, func(ctx context.Context) error { return Write(ctx, io.Discard, source) })
				}
				t.Logf("peak heap: restores %d, backups %d", restores, backups)
				const slack = 5 << 20 // a batch that only the larger size fills; the names alone take 9 MB, and the rows more
				if restores[1] > restores[0]+slack || backups[1] > backups[0]+slack {
					t.Error("memory grows with the size")
				}
			})
		})
	}
}

// BenchmarkTenants is 2,000 events, 40,000 names and 60 days: 500,000 users in days.
func BenchmarkTenants(b *testing.B) {
	file, _ := shape{2000, 20, 36, 60, bitpage.Partitions}.file(b)
	for name, start := range map[string]func(testing.TB) *redistest.Server{"redis": func(t testing.TB) *redistest.Server { return redistest.Real(t) }, "miniredis": redistest.Mini} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				source, target := open(start(b).Client())
				began := time.Now()
				_, err := Restore(b.Context(), io.NewSectionReader(file, 0, 1<<40), target)
				restored := time.Now()
				testkit.Must(b, err)
				testkit.Must(b, Write(b.Context(), io.Discard, source))
				b.ReportMetric(restored.Sub(began).Seconds(), "s/restore")
				b.ReportMetric(time.Since(restored).Seconds(), "s/backup")
			}
		})
	}
}
