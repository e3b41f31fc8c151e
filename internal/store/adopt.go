package store

import (
	"context"

	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
)

var establishScript = redisrun.NewGrowingScript(Lua(luaFiles, "establish"))

// adopt agrees with Redis on a meta, or a revision of it, that this process has not seen before.
func (s *Store) adopt(ctx context.Context, known *namespace, found Metadata) (Metadata, error) {
	wanted, knownEpoch := s.Wanted, ""
	if known != nil {
		wanted, knownEpoch = known.Calendar, known.Epoch
	}
	isRevised := known != nil && found.Meta["epoch"] == known.Epoch && found.Recorded(RevisionField) > known.KeepRevision
	if known != nil && !isRevised {
		s.Setbacks.Add(1)
	}
	isNew := found.Meta["format"] == ""
	if isNew || (known != nil && !isRevised) {
		c := establishScript.Call([]string{s.Keys.Meta()}, append([]any{knownEpoch}, s.newMeta(wanted)...)...)
		if c.Args = append(c.Args, "unused:events", 1); known == nil { // or else pages may have outlived their registry
			c.Args = append(c.Args, "unused:pages:"+ident.DefaultEvent, 1)
		}
		if err := s.Redis.RunOne(ctx, c, &found.Meta); err != nil {
			return Metadata{}, err
		}
		found.RegistryEra = registryEra(found.Meta)
	}
	recorded, err := s.parseMeta(found.Meta)
	if err != nil {
		return Metadata{}, err
	}
	recorded, err = s.settleZone(ctx, known, &found, recorded)
	if err != nil {
		return Metadata{}, err
	}
	if known != nil && known.KeepRevision != recorded.KeepRevision {
		wanted.Keep = calendar.Keep{} // the later revision counts
	}
	if known != nil && known.KeepRevision < recorded.KeepRevision {
		wanted.Zone = s.Wanted.Zone // only a process that has set a zone does not follow
	}
	if _, err := s.checkAgreement(wanted, recorded); err != nil {
		return Metadata{}, err
	}
	if known != nil && known.KeepRevision > recorded.KeepRevision { // Redis has lost the change
		if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta["epoch"], known.KeepRevision-1, known.KeepPolicy)); err != nil {
			return Metadata{}, err
		}
		recorded = known.KeepPolicy
	}
	found.namespace = namespace{recorded, found.Meta["epoch"]}
	if s.known.CompareAndSwap(known, new(found.namespace)) {
		s.logZone(known, recorded, isNew)
		s.logRetention(known, recorded)
	}
	return found, nil
}
