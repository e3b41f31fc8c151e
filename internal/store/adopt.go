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
		wanted, knownEpoch = known.policy.Calendar, known.Epoch
	}
	isRevised := known != nil && found.Meta.Epoch == known.Epoch && found.Meta.keepRevision > known.policy.KeepRevision
	if known != nil && !isRevised {
		s.Setbacks.Add(1)
	}
	isNew := found.Meta.format == ""
	if isNew || (known != nil && !isRevised) {
		c := establishScript.Call([]string{s.Keys.Meta()}, append([]any{knownEpoch}, s.newMeta(wanted)...)...)
		if c.Args = append(c.Args, unusedListField, 1); known == nil { // or else pages may have outlived their registry
			c.Args = append(c.Args, unusedEventPrefix+ident.DefaultEvent, 1)
		}
		meta, err := s.runForMeta(ctx, c)
		if err != nil {
			return Metadata{}, err
		}
		found.Meta = meta
		found.RegistryEra = found.Meta.registryEra
	}
	recorded, err := s.policyOf(&found.Meta)
	if err != nil {
		return Metadata{}, err
	}
	recorded, err = s.settleZone(ctx, known, &found, recorded)
	if err != nil {
		return Metadata{}, err
	}
	if known != nil && known.policy.KeepRevision != recorded.KeepRevision {
		wanted.Keep = calendar.Keep{} // the later revision counts
	}
	if known != nil && known.policy.KeepRevision < recorded.KeepRevision {
		wanted.Zone = s.Wanted.Zone // only a process that has set a zone does not follow
	}
	if _, err := s.checkAgreement(wanted, recorded); err != nil {
		return Metadata{}, err
	}
	if known != nil && known.policy.KeepRevision > recorded.KeepRevision { // Redis has lost the change
		if err := s.Redis.RunOne(ctx, s.reviseCall(found.Meta.Epoch, known.policy.KeepRevision-1, known.policy)); err != nil {
			return Metadata{}, err
		}
		recorded = known.policy
	}
	found.Policy = recorded
	if s.known.CompareAndSwap(known, &namespace{recorded, found.Meta.Epoch}) {
		s.logZone(known, recorded, isNew)
		s.logRetention(known, recorded)
	}
	return found, nil
}
