package store

import (
	"context"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/namemap"
)

const (
	// blocksBytes is the most that one script returns in blocks. One for each lane fits a process's first round trip.
	blocksBytes = redisrun.ScriptBytes / 8 * 7
	// blocksPerScript is how many blocks of UUIDs fit that. Of longer names, the script returns fewer than are asked for.
	blocksPerScript = 160
)

// laneLookUp is one run of lua/look_up.lua: what it is asked, and what it has answered.
type laneLookUp struct {
	NameRun
	// required is the versions without which the script fails as stale.
	required DictionaryVersions
	// needsOrdinals has the lane's hash of ordinals rebuilt if it has been lost.
	needsOrdinals bool
	// blocks is those of the names hash to read.
	blocks []uint32
	// cached is the version under which the cache held the lane's names when the script was sent.
	// resets is how often the cache had emptied the lane by then.
	cached DictionaryVersion
	resets uint64

	err   error
	state partitionState
	// eraseVersion is the lane's own field, which writers guard.
	eraseVersion string
	// hasCached is set if the dictionary still has the cache's version.
	hasCached bool
	// isReclaiming is set if a name may be about to lose its place.
	isReclaiming bool
	// ordinals has that of each name, or -1.
	ordinals []int64
	// texts has the first few of the blocks.
	texts []string
}

// runLookUps runs the scripts, fills in their answers, and tells the cache of each lane's state.
func (s *Store) runLookUps(ctx context.Context, lookUps []laneLookUp) {
	calls := make([]redisrun.Call, len(lookUps))
	for i := range lookUps {
		lookUps[i].cached, lookUps[i].resets = s.NameCache.version(lookUps[i].Lane)
		calls[i] = s.lookUpCall(&lookUps[i])
	}
	for i, result := range s.Redis.Run(ctx, calls...) {
		lookUp := &lookUps[i]
		if redisrun.CauseOf(result.Err) == redisrun.NoOrdinals {
			if err := s.rebuildOrdinals(ctx, lookUp.Lane); err == nil {
				result = s.Redis.Run(ctx, calls[i])[0]
			}
		}
		lookUp.err = lookUp.scan(result)
		if lookUp.err == nil {
			s.NameCache.takeState(lookUp)
		}
	}
}

func (s *Store) lookUpCall(l *laneLookUp) redisrun.Call {
	keys := []string{
		s.Keys.State(l.Lane), s.Keys.Names(l.Lane), s.Keys.Ordinals(l.Lane),
		s.Keys.Erasing(l.Lane), s.Keys.Reclaiming(l.Lane),
	}
	mostBytes := min(len(l.blocks)*maxBlockBytes, blocksBytes)
	args := []any{
		l.required.String(), DictionaryVersions{l.cached}.String(), l.needsOrdinals, mostBytes, maxBlockBytes, len(l.blocks),
	}
	args = redisrun.AppendPointers(args, l.blocks)
	call := lookUpScript.Call(keys, redisrun.AppendPointers(args, l.Names)...)
	call.ReplyBytes = len(l.Names)*OrdinalBytes + mostBytes
	return call
}

func (l *laneLookUp) scan(result redisrun.Result) error {
	var count int64
	var tag, reclaimed string
	var erasing []int64
	err := result.Scan(&count, &tag, &l.ordinals, &l.eraseVersion, &reclaimed,
		&l.state.size, &erasing, &l.isReclaiming, &l.hasCached, &l.texts)
	if err != nil {
		return err
	}
	l.state.versions = DictionaryVersions{{Count: uint32(count), Tag: tag}}
	l.state.eraseVersion = l.eraseVersion + reclaimed
	l.state.erasing = bitpage.Pages{}
	for _, ordinal := range erasing {
		l.state.erasing.Add(bitpage.BitIn(l.Lane, uint32(ordinal)))
	}
	return nil
}

// version is the one that the script has found.
func (l *laneLookUp) version() DictionaryVersion { return l.state.versions[0] }

// entries returns the names in the blocks that the script has read, by ascending ordinal.
// Those that are being erased are empty already, since the erase version does not change again when Redis empties them.
// A damaged block ends early.
func (l *laneLookUp) entries() []namemap.Entry {
	entries := make([]namemap.Entry, 0, len(l.texts)*blockNames)
	for i, text := range l.texts {
		first := l.blocks[i] * blockNames
		for ordinal := first; ordinal < min(first+blockNames, l.version().Count); ordinal++ {
			line, rest, isWhole := strings.Cut(text, "\n")
			name, _, _ := strings.Cut(line, "\t")
			if !isWhole || len(name) > ident.MaxIDBytes {
				break
			}
			if l.isErasing(ordinal) {
				name = ""
			}
			entries = append(entries, namemap.Entry{Ordinal: ordinal, Name: name})
			text = rest
		}
	}
	if !slices.IsSorted(l.blocks) {
		slices.SortFunc(entries, namemap.ByOrdinal)
	}
	return entries
}

func (l *laneLookUp) isErasing(ordinal uint32) bool {
	if len(l.state.erasing) == 0 {
		return false
	}
	bit := bitpage.BitIn(l.Lane, ordinal)
	return l.state.erasing[bit.Page] != nil && l.state.erasing[bit.Page].Contains(bit.Offset)
}

// rebuildOrdinals puts back a lane's ordinals from its names. Without them, a known user would get a second place.
func (s *Store) rebuildOrdinals(ctx context.Context, lane bitpage.Lane) error {
	keys := []string{s.Keys.State(lane), s.Keys.Names(lane), s.Keys.Ordinals(lane), s.Keys.Erasing(lane)}
	total := 0
	for isDone := false; !isDone; {
		var restored int
		if err := s.Redis.RunOne(ctx, rebuildOrdinalsScript.Call(keys), &isDone, &restored); err != nil {
			return err
		}
		total += restored
	}
	if total > 0 {
		s.Log.Warn("a part of the dictionary was lost, and has been rebuilt from the names",
			zap.String("key", s.Keys.Ordinals(lane)), zap.Int("names", total))
	}
	return nil
}
