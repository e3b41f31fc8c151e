package write_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/fault"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAMarkForADateIsGivenUpOnceItsDayOrTheErasesOfItsTimeHaveExpired(t *testing.T) {
	const day = 24 * time.Hour
	markOn := func(date time.Time, age time.Duration) buffer.Entry {
		entry := rig.Marks("studied", date, "7")
		entry.Minute, entry.Dated, entry.Begun = calendar.MidnightOf(date), true, time.Now().Add(-age)
		return entry
	}
	writer := rig.NewWriter(t, rig.NewActor(t, redistest.Mini(t)).Store)
	outcome := writer.Write(t.Context(), []buffer.Entry{
		markOn(rig.Noon.Add(-7*day), 9*day-time.Hour), markOn(rig.Noon.Add(-7*day), 9*day+time.Hour), markOn(rig.Noon.Add(-8*day), 0),
	})
	if len(outcome.Landed) != 1 || len(outcome.Refused) != 2 {
		t.Fatalf("outcome = %+v", outcome)
	}
	testkit.WantError(t, outcome.Refused[0].Err, fault.ErrTooOld, "erased users")
	testkit.WantError(t, outcome.Refused[1].Err, fault.ErrTooOld, "oldest kept day")
}
