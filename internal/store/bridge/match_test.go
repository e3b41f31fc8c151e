package bridge_test

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/bridge"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// wantWarning reads the keys and checks the warning, of which "" means none.
func (r *bridged) wantWarning(mention string) {
	r.t.Helper()
	if err := r.TakeIn(r.t.Context(), func([]buffer.Entry) error { return nil }); err != nil {
		r.t.Fatal(err)
	}
	if got := r.Warning(); !strings.Contains(got, mention) || (got == "") != (mention == "") {
		r.t.Errorf("warning = %q, want %q", got, mention)
	}
}

func TestAPrefixMayEndInItsColon(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		keys, err := bridge.New(r.store, "online:", bridge.DefaultFormat)
		if err != nil || keys.Key(thisMinute) != r.keys.Key(thisMinute) {
			t.Errorf("key = %q, %v, want %q", keys.Key(thisMinute), err, r.keys.Key(thisMinute))
		}
	})
}

func TestKeysThatDoNotMatchAreWarnedOf(t *testing.T) {
	for name, c := range map[string]struct {
		prefix, layout string
		offset         time.Duration
		mention        string
	}{
		"right":             {"online:", "2006-01-02T15:04:05", 0, ""},
		"another prefix":    {"active:", "2006-01-02T15:04:05", 0, "no key matches"},
		"another format":    {"online:", "200601021504", 0, "no key matches"},
		"eight hours east":  {"online:", "2006-01-02T15:04:05", 8 * time.Hour, "no key matches"},
		"an hour west":      {"online:", "2006-01-02T15:04:05", -time.Hour, "no key matches"},
		"an hour east":      {"online:", "2006-01-02T15:04:05", time.Hour, "wrong time"},
		"half an hour east": {"online:", "2006-01-02T15:04:05", 30 * time.Minute, "wrong time"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, func(_ *testing.T, r *bridged) {
				for age := time.Duration(0); age < 2*time.Hour; age += 5 * time.Minute {
					r.server.Do("SETBIT", c.prefix+rig.Noon.Add(c.offset-age).Format(c.layout), 7, 1)
				}
				r.wantWarning(c.mention)
			})
		})
	}
}

func TestOnlyAUserOfTheOtherServiceEndsTheWarning(t *testing.T) {
	each(t, func(t *testing.T, r *bridged) {
		core, logs := observer.New(zap.WarnLevel)
		r.store.Log = zap.New(core)
		own := &ident.Users{}
		own.Small.Add(5)
		if _, err := r.Mirror(t.Context(), []buffer.Entry{{Event: ident.DefaultEvent, Minute: thisMinute, Users: own}}); err != nil {
			t.Fatal(err)
		}
		r.wantWarning(r.keys.Key(thisMinute))
		r.wantWarning("no key matches")

		r.set(thisMinute, 6)
		r.wantWarning("")
		r.store.Now = func() time.Time { return rig.Noon.Add(time.Hour) } // in which the other service was idle
		r.wantWarning("")
		if logs.Len() != 1 {
			t.Errorf("log = %v, want one warning", logs.All())
		}
	})
}
