package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rollcall/rollcall/internal/api"
)

type activityCommand struct {
	ID     string `arg:"" name:"id" help:"The user. ${hyphen_hint}"`
	Scope  scope  `embed:""`
	Step   string `default:"day" help:"One of hour, day, week and month. Without a window: all that is kept of them."`
	Client client `embed:""`
	Format format `embed:""`
}

func (a *activityCommand) Run(ctx context.Context, term console) error {
	if err := checkIDs(a.ID); err != nil {
		return err
	}
	var reply api.Activity
	question := stepQuestion{"/v1/activity", a.Scope, a.Step, map[string]string{"id": a.ID}}
	if err := question.ask(ctx, term, a.Client, &reply, &reply.Coverage); err != nil {
		return err
	}
	rows := [][]string{{"active"}}
	for _, start := range reply.Active {
		rows = append(rows, []string{start})
	}
	summary := fmt.Sprintf("active in %s; streak %s, longest %s", countOf(len(reply.Active), a.Step),
		streakText(reply.Streak, reply.StreakPartial), streakText(reply.LongestStreak, reply.LongestStreakPartial))
	return a.Format.print(term, reply, rows, append(reply.Active, summary)...)
}

func streakText(steps int, partial bool) string {
	if partial {
		return "at least " + strconv.Itoa(steps)
	}
	return strconv.Itoa(steps)
}

type frequencyCommand struct {
	Scope  scope  `embed:""`
	Step   string `default:"day" help:"${calendar_steps}"`
	Client client `embed:""`
	Format format `embed:""`
}

func (f *frequencyCommand) Run(ctx context.Context, term console) error {
	var reply api.Frequency
	question := stepQuestion{"/v1/frequency", f.Scope, f.Step, nil}
	if err := question.ask(ctx, term, f.Client, &reply, &reply.Coverage); err != nil {
		return err
	}
	if reply.Partial {
		term.report(fmt.Sprintf("note: this is partial: it takes in a %s that is still running or has partly expired", f.Step))
	}
	rows := [][]string{{f.Step + "s", "users"}}
	for k, users := range reply.Users {
		rows = append(rows, []string{strconv.Itoa(k + 1), strconv.Itoa(users)})
	}
	return f.Format.print(term, reply, rows, table(rows)...)
}

type lifecycleCommand struct {
	Scope  scope  `embed:""`
	Step   string `default:"day" help:"${calendar_steps}"`
	Client client `embed:""`
	Format format `embed:""`
}

func (l *lifecycleCommand) Run(ctx context.Context, term console) error {
	var reply api.Lifecycle
	question := stepQuestion{"/v1/lifecycle", l.Scope, l.Step, nil}
	if err := question.ask(ctx, term, l.Client, &reply, &reply.Coverage); err != nil {
		return err
	}
	if since := instantOr(reply.KnownSince, time.Time{}); !since.Before(instantOr(reply.From, time.Time{})) {
		term.report(fmt.Sprintf("note: nothing is known before %s, so everybody is new when first seen after that", reply.KnownSince))
	}
	rows := partialRows("from", "to", "new", "returning", "resurrected", "dormant")
	for _, p := range reply.Points {
		rows.add(p.Partial, p.From, p.To, strconv.Itoa(p.New), strconv.Itoa(p.Returning), strconv.Itoa(p.Resurrected), strconv.Itoa(p.Dormant))
	}
	return l.Format.print(term, reply, rows.csv, table(rows.table)...)
}
