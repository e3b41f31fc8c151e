package aggregator

import (
	"time"

	"github.com/rollcall/rollcall/flush"
)

// This file lists all the background work of a process. The flusher runs each list in order, on a goroutine of its own.
// Any process may do any task, and no answer depends on one having been done.

const everyFewSeconds = 0

func (a *Aggregator) backgroundTasks() []flush.Task {
	return []flush.Task{
		{Every: everyFewSeconds, Run: a.compactor.FoldOwn, Failure: "the journal cannot be folded"},
		{Every: everyFewSeconds, Run: a.store.WatchServers, Failure: "Redis's evictions cannot be recorded"},
		{Every: time.Minute, Run: a.compactor.DeleteExpired, Failure: "expired days cannot be deleted"},
		{Every: time.Minute, Run: a.compactor.FoldAll, Failure: "the journals of other processes cannot be folded"},
		{Every: time.Minute, Run: a.compactor.Pack, Failure: "closed buckets cannot be packed"},
		{Every: 30 * time.Second, Run: a.compactor.SummarizeInTurn, Failure: "month summaries cannot be made or deleted"},
		{Every: time.Minute, Run: a.store.RepairRegistry, Failure: "the registry cannot be checked or rebuilt"},
		{Every: time.Hour, Run: a.compactor.Prune, Failure: "expired entries cannot be removed from the registry"},
		{Every: time.Minute, Run: a.admin.FinishAbandoned, Failure: "an erase or a drop that was cut short cannot be finished"},
		{Every: everyFewSeconds, Run: a.arrivals.Tidy, Failure: "arrival groups cannot be cleared of erased users"},
		{Every: 30 * time.Second, Run: a.pages.KeepUp, Failure: "the journal cannot be followed"},
		{Every: 30 * time.Second, Run: a.holders.Look, Failure: "it cannot be told whether any connections have run out"},
		{Every: everyFewSeconds, Run: a.connectionEraser.FinishOthers, Failure: "the connections of erased users cannot be ended"},
	}
}

// longBackgroundTasks can take minutes, and so must not delay the others.
func (a *Aggregator) longBackgroundTasks() []flush.Task {
	return []flush.Task{
		{Every: everyFewSeconds, Run: a.compactor.RemoveTTLs, Failure: "history still has TTLs, so Redis may evict it"},
		{Every: everyFewSeconds, Run: a.admin.ReclaimIfScarce, Failure: "no room can be made for new names"},
		{Every: time.Hour, Run: a.admin.ReclaimWeekly, Failure: "unused names cannot be reclaimed"},
		{Every: time.Minute, Run: a.admin.FinishKeep, Failure: "a change of retention that was cut short cannot be finished"},
	}
}
