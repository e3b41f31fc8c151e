package compact

import (
	"context"
	_ "embed"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/journal"
)

var (
	//go:embed lua/claim_records.lua
	claimRecordsLua string
	//go:embed lua/more_records.lua
	moreRecordsLua string

	claimRecordsScript = store.NewScript(store.JournalLua, store.LeaseLua, claimRecordsLua)
	moreRecordsScript  = store.NewScript(store.JournalLua, moreRecordsLua)
)

// mostClaimedBytes bounds the records that a fold holds in memory. It is more than a full journal's.
const mostClaimedBytes = 4 << 20

// claimMode says on what terms lua/claim_records.lua grants a lane's records.
type claimMode string

const (
	lookOnly     claimMode = "look"
	despiteLease claimMode = "urgent"
)

// unlessFoldedSince grants the records unless another process is folding them, or has done so since an earlier look.
func unlessFoldedSince(look recordClaim) claimMode {
	return claimMode(strconv.FormatInt(look.folded, 10))
}

// recordClaim is a lane's state at one instant and, if they were granted, its oldest unfolded records.
type recordClaim struct {
	lane bitpage.Lane
	err  error
	// isGranted is false if there is nothing to fold, or if the mode's terms were not met.
	isGranted bool
	records   []journal.Record

	head         int64  // the offset at which the journal ends
	headTag      string // the tag of the record that ends there
	folded       int64  // the fold mark
	eraseVersion string
	keepRevision int64
	erasing      bitpage.Pages // the users who are being erased

	// claimedAt is the time of this claim, and foldedAt that of the last fold's, in Unix seconds by Redis's clock.
	claimedAt, foldedAt int64
	// foldBytes is the size of the last fold's sheets of open buckets.
	foldBytes int64
	// knownFor is how long this process has known of the oldest unfolded record.
	knownFor time.Duration
}

// claimRecords claims one script's worth of records in each of the lanes, in one round trip.
func (c *Compactor) claimRecords(ctx context.Context, lanes bitpage.LaneSet, mode claimMode) []recordClaim {
	keys := c.store.Keys
	var claims []recordClaim
	var calls []redisrun.Call
	for lane := range lanes.All() {
		call := claimRecordsScript.Call(
			[]string{keys.State(lane), keys.Journal(lane), keys.Erasing(lane)},
			c.store.Now().Unix(), redisrun.ScriptBytes, string(mode))
		if mode != lookOnly {
			call.ReplyBytes = redisrun.ScriptBytes
		}
		calls = append(calls, call)
		claims = append(claims, recordClaim{lane: lane})
	}
	for i, result := range c.store.Redis.Run(ctx, calls...) {
		claims[i].err = c.readClaim(&claims[i], result)
	}
	return claims
}

func (c *Compactor) readClaim(claim *recordClaim, result redisrun.Result) error {
	var erasing, records []string
	err := result.Scan(&claim.head, &claim.headTag, &claim.folded, &claim.eraseVersion, &erasing,
		&claim.isGranted, &records, &claim.keepRevision, &claim.claimedAt, &claim.foldedAt, &claim.foldBytes)
	if err != nil {
		return err
	}
	claim.knownFor = c.store.NoteJournal(claim.lane, claim.head, claim.folded)
	claim.erasing = store.ParseErasing(claim.lane, erasing)
	claim.records, err = c.parseRecords(claim.lane, records)
	return err
}

// extendClaim reads the rest of a claim's records, so that one fold takes them all and rewrites each sheet once.
//
// It stops at a record that does not join on. A failover or another fold's trim may have come between two reads,
// so only the next claim can tell whether anything is lost there.
// It also stops at the claim's head. An erase may have ended since, and the claim's erasing would take the user's new marks.
func (c *Compactor) extendClaim(ctx context.Context, claim *recordClaim) error {
	if len(claim.records) == 0 {
		return nil
	}
	end := claim.records[len(claim.records)-1].To
	for end.Offset < min(claim.head, claim.folded+mostClaimedBytes) {
		call := moreRecordsScript.Call([]string{c.store.Keys.Journal(claim.lane)}, end.Offset, redisrun.ScriptBytes)
		call.ReplyBytes = redisrun.ScriptBytes
		var texts []string
		if err := c.store.Redis.RunOne(ctx, call, &texts); err != nil {
			return err
		}
		records, err := c.parseRecords(claim.lane, texts)
		if len(records) == 0 {
			return err
		}
		for _, record := range records {
			if record.From != end || record.To.Offset > claim.head {
				return nil
			}
			claim.records = append(claim.records, record)
			end = record.To
		}
	}
	return nil
}

func (c *Compactor) parseRecords(lane bitpage.Lane, texts []string) ([]journal.Record, error) {
	records := make([]journal.Record, len(texts))
	for i, text := range texts {
		record, err := journal.Parse(lane, text)
		if err != nil {
			return nil, c.store.Redis.BadKey(c.store.Keys.Journal(lane), err)
		}
		records[i] = record
	}
	return records, nil
}
