package read

import (
	"context"
	"sync"

	"github.com/rollcall/rollcall/internal/store"
)

// newTrip returns the next round trip. Once more values are awaited than one trip takes, each is half a trip, and
// aheadBytes is the other half. That travels while the query decodes and visits the first.
func (queue *pageQueue) newTrip() (trip *store.Trip, aheadBytes int) {
	s := queue.query.store
	awaitedBytes, isUnderWay := 0, false
	for _, hint := range queue.hints {
		if hint.halfRead != nil {
			awaitedBytes += hint.halfRead.stored.Size
			isUnderWay = isUnderWay || hint.halfRead.stored.IsUnderWay()
		}
	}
	trip = s.NewTrip()
	if isUnderWay || awaitedBytes > s.Redis.TripBytes() {
		aheadBytes = trip.SetHalfAside()
	}
	return trip, aheadBytes
}

// getAhead begins the GETs of the first half-read pages among some hints, up to a number of bytes.
// Beside other long reads it does nothing, since those keep Redis and the processors busy already.
func (queue *pageQueue) getAhead(ctx context.Context, hints []fetchHint, bytes int) {
	s := queue.query.store
	if bytes == 0 || s.Redis.IsCrowded() {
		return
	}
	var pages []*store.StoredPage
	for _, hint := range hints {
		if hint.halfRead == nil {
			continue
		}
		bytes -= hint.halfRead.stored.Size
		if bytes < 0 {
			break
		}
		pages = append(pages, &hint.halfRead.stored)
	}
	s.GetAhead(ctx, pages)
}

// sendAhead begins the queue's next round trip, and returns at once. The caller must call dropSent in the end.
// Beside other long reads it does nothing, as getAhead does.
func (queue *pageQueue) sendAhead(ctx context.Context) error {
	if queue.query.store.Redis.IsCrowded() {
		return nil
	}
	trip, err := queue.takeTrip(ctx)
	if err != nil {
		return err
	}
	var fetching sync.WaitGroup
	fetching.Go(func() {
		defer trip.release() // already, since the query may be waiting for room for another trip
		trip.fetch()
	})
	queue.sent = &queuedTrip{pages: trip.pages, fetch: fetching.Wait, release: func() {}}
	return nil
}

// dropSent gives up the round trip that sendAhead has begun, unless next has taken it.
func (queue *pageQueue) dropSent() {
	if sent := queue.sent; sent != nil {
		queue.sent = nil
		sent.fetch() // which reads the query's dictionary, and so must end before the query does
		queue.abandon(sent.pages)
	}
}
