package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bits-and-blooms/bitset"
	"github.com/redis/go-redis/v9"
)

// settleTimeout is how long a view or a consumer gets to have all that it should.
const settleTimeout = 90 * time.Second

// chatLoad is the workload in which a fleet holds connections that come and go.
// Each contender runs once, and all the rows take their figures from that run.
type chatLoad struct {
	bed      *testbed
	workload *workload
	plan     ChatPlan
	// duration is how long rollcall is measured for. The recipe costs the same in each second, so it gets a sixth of that.
	duration time.Duration
	phases   chatPhases
	runs     map[method]*chatFigures
}

// chatPhases says what a run measures.
type chatPhases struct {
	withoutViews bool
	// withViews has a view in each process, and ends with the kill of a process.
	withViews bool
}

// chatFigures is what one contender's run has shown. The recipe has its costs twice: with single commands, and pipelined.
type chatFigures struct {
	alone, followed map[sending]chatCost
	memory          float64
	afterKill       float64 // seconds for which the users of a killed process stayed
}

// sending is how the recipe's commands go to Redis. rollcall has only the zero value.
type sending bool

const (
	singly    sending = false
	pipelined sending = true
)

// chatCost is what a second of the load has cost, and how many seconds its changes took to reach other processes.
type chatCost struct {
	cpu, commands float64
	joins, leaves []float64
}

func newChatLoad(bed *testbed, name string, plan ChatPlan, duration time.Duration, phases chatPhases) *chatLoad {
	description := fmt.Sprintf("%s connections in %s events over %d processes, which last %v on average: %s changes a second, for %v.\n"+
		"rollcall's figures include the marks that the connections make.",
		withCommas(plan.Connections), withCommas(plan.Events), plan.Processes, plan.Lifetime,
		withCommas(int(plan.changesPerSecond())), duration)
	return &chatLoad{bed, &workload{name: name, description: description}, plan, duration, phases, map[method]*chatFigures{}}
}

// row compares one figure of rollcall's run with that of the recipe, in each of the given forms.
func (c *chatLoad) row(question string, unit unit, figure func(*chatFigures, sending) float64, forms ...sending) comparison {
	of := func(m method, form sending) measurement {
		return func(ctx context.Context) (_ float64, err error) {
			if c.runs[m] == nil {
				c.runs[m], err = c.run(ctx, m)
			}
			if err != nil {
				return 0, err
			}
			return figure(c.runs[m], form), nil
		}
	}
	names := map[sending]string{singly: "the recipe", pipelined: "the recipe, pipelined"}
	return comparison{
		workload: c.workload, question: question, unit: unit, rounds: 1, rollcall: of(viaRollcall, singly),
		peers: mapSlice(forms, func(form sending) contender { return contender{names[form], of(viaZadd, form)} }),
	}
}

func (c *chatLoad) costRows() []comparison {
	return []comparison{
		c.row("Redis CPU a second, without views", inSeconds,
			func(f *chatFigures, form sending) float64 { return f.alone[form].cpu }, singly, pipelined),
		c.row("Redis CPU a second, with a view in each process", inSeconds,
			func(f *chatFigures, form sending) float64 { return f.followed[form].cpu }, singly, pipelined),
		c.row("Redis commands a second, with those inside scripts, without views", inNumber,
			func(f *chatFigures, form sending) float64 { return f.alone[form].commands }, singly),
		c.row("Redis memory", inBytes,
			func(f *chatFigures, _ sending) float64 { return f.memory }, singly),
	}
}

func (c *chatLoad) delayRows() []comparison {
	return []comparison{
		c.row("p99 from a connect until another process's view has it", inSeconds,
			func(f *chatFigures, form sending) float64 { return quantile(f.followed[form].joins, 0.99) }, singly, pipelined),
		c.row("p99 from the end of the grace after a close until another process's view has it", inSeconds,
			func(f *chatFigures, form sending) float64 { return quantile(f.followed[form].leaves, 0.99) }, singly, pipelined),
		c.row("from the kill of a process until its users have left", inSeconds,
			func(f *chatFigures, _ sending) float64 { return f.afterKill }, singly),
	}
}

// limitRow is the rate at which one core is full. All connections are in one hash slot, so more shards do not raise it.
func (c *chatLoad) limitRow() comparison {
	row := c.row("changes for each second of Redis CPU", inNumber,
		func(f *chatFigures, form sending) float64 { return c.plan.changesPerSecond() / f.alone[form].cpu }, pipelined)
	row.higherIsBetter = true
	return row
}

func (c *chatLoad) run(ctx context.Context, m method) (_ *chatFigures, err error) {
	fleet := &chatFleet{bed: c.bed, plan: c.plan, duration: c.duration, forms: []sending{singly}}
	fleet.plan.RedisURL = c.bed.redisURL
	fleet.plan.Tracker = c.bed.planTracker(m, defaultFlushInterval)
	if m != viaRollcall {
		fleet.duration = max(c.duration/6, min(c.duration, time.Second))
		fleet.forms = []sending{pipelined}
		if c.phases.withViews {
			fleet.forms = append(fleet.forms, singly)
		}
	}
	defer func() { err = errors.Join(err, fleet.close(context.WithoutCancel(ctx))) }()
	if err := fleet.start(ctx); err != nil {
		return nil, err
	}

	figures := &chatFigures{}
	if c.phases.withoutViews {
		figures.alone, err = fleet.measure(ctx)
		if err != nil {
			return nil, err
		}
	}
	figures.memory, err = c.bed.memoryOf(ctx, fleet.plan.Tracker.Namespace)
	if err != nil {
		return nil, err
	}
	if !c.phases.withViews {
		return figures, cmp.Or(fleet.follow(ctx, fleet.servers[:1]), fleet.verifyMarks(ctx))
	}
	if err := fleet.follow(ctx, fleet.servers); err != nil {
		return nil, err
	}
	figures.followed, err = fleet.measure(ctx)
	if err := cmp.Or(err, fleet.verifyMarks(ctx)); err != nil {
		return nil, err
	}
	figures.afterKill, err = fleet.killOne(ctx)
	return figures, err
}

// chatFleet is the processes of one contender's run.
type chatFleet struct {
	bed       *testbed
	plan      ChatPlan
	duration  time.Duration
	forms     []sending
	servers   []*child
	followers []chatFollower
}

// chatFollower is a server that has a view of the events whose names have a prefix.
type chatFollower struct {
	*child
	prefix string
}

// start returns once Redis has all connections, and their first marks.
func (f *chatFleet) start(ctx context.Context) error {
	for process := range f.plan.Processes {
		server, err := startChild()
		if err != nil {
			return err
		}
		f.servers = append(f.servers, server)
		plan := f.plan
		plan.Process = process
		if err := tell(ctx, server, "ChatServer.Start", plan); err != nil {
			return err
		}
	}
	return f.verifyMarks(ctx)
}

func (f *chatFleet) close(ctx context.Context) error {
	for _, server := range f.servers {
		server.kill()
	}
	return f.bed.removeKeys(ctx, f.plan.Tracker.Namespace)
}

func (f *chatFleet) measure(ctx context.Context) (map[sending]chatCost, error) {
	costs := map[sending]chatCost{}
	for _, form := range f.forms {
		f.bed.progress("%s, with %d views", f.plan.Tracker.Method, len(f.followers))
		cost, err := f.measureForm(ctx, form)
		if err != nil {
			return nil, err
		}
		costs[form] = cost
	}
	return costs, nil
}

func (f *chatFleet) measureForm(ctx context.Context, form sending) (chatCost, error) {
	// Leaves reach Redis at their steady rate only after one grace.
	if _, err := askEach[Moves](ctx, f.servers, "ChatServer.Run", ChatRun{f.plan.grace(), bool(form)}); err != nil {
		return chatCost{}, err
	}
	before, err := f.bed.redisWork(ctx)
	if err != nil {
		return chatCost{}, err
	}
	made, err := askEach[Moves](ctx, f.servers, "ChatServer.Run", ChatRun{f.duration, bool(form)})
	if err != nil {
		return chatCost{}, err
	}
	after, err := f.bed.redisWork(ctx)
	if err != nil {
		return chatCost{}, err
	}
	work := after.since(before)
	cost := chatCost{cpu: work.cpuSeconds / f.duration.Seconds(), commands: work.commands / f.duration.Seconds()}
	if len(f.followers) == 0 {
		return cost, nil
	}

	// The checks take much CPU, so they wait until the last leaves have been seen.
	if err := cmp.Or(sleep(ctx, f.plan.grace()+min(f.duration, time.Second)), f.awaitViews(ctx)); err != nil {
		return chatCost{}, err
	}
	for process, follower := range f.followers {
		seen, err := ask[Moves](ctx, follower.child, "ChatServer.Seen", none{})
		if err != nil {
			return chatCost{}, err
		}
		for maker, moves := range made {
			if maker != process {
				cost.addDelays(moves, seen, f.plan.grace())
			}
		}
	}
	return cost, nil
}

func (c *chatCost) addDelays(made, seen Moves, grace time.Duration) {
	for move, at := range made {
		seenAt, wasSeen := seen[move]
		switch {
		case !wasSeen: // in an event that this view does not have
		case move.Joined:
			c.joins = append(c.joins, seenAt.Sub(at).Seconds())
		default:
			c.leaves = append(c.leaves, (seenAt.Sub(at) - grace).Seconds())
		}
	}
}

// follow starts a view in each of some servers, and returns once they are all exact. The first has all events.
// Each other has those whose numbers start with one digit, since twenty views of everything are too much for a small machine.
func (f *chatFleet) follow(ctx context.Context, servers []*child) error {
	for i, server := range servers {
		prefix := strings.TrimSuffix(eventPattern, "*")
		if i > 0 {
			prefix = eventName(1 + i%9)
		}
		if err := tell(ctx, server, "ChatServer.Follow", prefix); err != nil {
			return err
		}
		f.followers = append(f.followers, chatFollower{server, prefix})
	}
	return f.awaitViews(ctx)
}

// model returns the connections that some servers have opened.
func (f *chatFleet) model(ctx context.Context, servers []*child) (Roster, error) {
	rosters, err := askEach[Roster](ctx, servers, "ChatServer.Own", none{})
	if err != nil {
		return Roster{}, err
	}
	all := newRoster()
	for _, roster := range rosters {
		all.Here.InPlaceUnion(roster.Here)
		all.Gone.InPlaceUnion(roster.Gone)
	}
	return all, nil
}

func (f *chatFleet) awaitViews(ctx context.Context) error {
	want, err := f.model(ctx, f.servers)
	if err != nil {
		return err
	}
	for _, follower := range f.followers {
		if err := awaitView(ctx, follower.child, f.within(follower.prefix, want.Here)); err != nil {
			return err
		}
	}
	return nil
}

// within returns those of some users whose event's name has a prefix.
func (f *chatFleet) within(prefix string, users *bitset.BitSet) *bitset.BitSet {
	chosen := bitset.New(chatSpread)
	for number := range users.EachSet() {
		chosen.SetTo(number, strings.HasPrefix(f.plan.eventOf(uint32(number)), prefix))
	}
	return chosen
}

// awaitView returns once a view has exactly these users. It fails if it has ever shown one of them leaving.
func awaitView(ctx context.Context, follower *child, want *bitset.BitSet) error {
	return untilRight(ctx, func() error {
		view, err := ask[Roster](ctx, follower, "ChatServer.View", none{})
		if err != nil {
			return err
		}
		if flickered := view.Gone.IntersectionCardinality(want); flickered > 0 {
			return fmt.Errorf("a view has shown %d users leaving who are connected", flickered)
		}
		return checkUsers(&exactSet{numbers: *view.Here}, &exactSet{numbers: *want})
	})
}

// untilRight repeats a check while it finds a wrong answer, for up to settleTimeout.
func untilRight(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(settleTimeout)
	for {
		err := check()
		if !errors.Is(err, errWrongAnswer) || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// verifyMarks waits until rollcall's history has exactly those who have ever connected.
func (f *chatFleet) verifyMarks(ctx context.Context) error {
	if f.plan.Tracker.Method != viaRollcall {
		return nil
	}
	all, err := f.model(ctx, f.servers)
	if err != nil {
		return err
	}
	reader, err := f.plan.Tracker.open(ctx, f.bed.rdb)
	if err != nil {
		return err
	}
	err = untilRight(ctx, func() error {
		_, err := reader.verify(ctx, &exactSet{numbers: *all.Here.Union(all.Gone)})
		return err
	})
	return errors.Join(err, reader.close(ctx))
}

// killOne kills a process as kill -9 does, and returns how many seconds its users stay in another's view.
func (f *chatFleet) killOne(ctx context.Context) (float64, error) {
	last := len(f.servers) - 1
	victim, survivors := f.servers[last], f.servers[:last]
	want, err := f.model(ctx, survivors)
	if err != nil {
		return 0, err
	}
	lost, err := f.model(ctx, f.servers[last:])
	if err != nil {
		return 0, err
	}
	killed := time.Now()
	victim.kill()
	f.servers, f.followers = survivors, f.followers[:last]
	if f.plan.Tracker.Method != viaRollcall {
		heartbeat, err := f.lastHeartbeat(ctx, lost.Here)
		return heartbeat.Add(heartbeatTimeout).Sub(killed).Seconds(), err
	}
	if err := awaitView(ctx, survivors[0], want.Here); err != nil {
		return 0, err
	}
	stayed := time.Since(killed)
	return stayed.Seconds(), f.awaitViews(ctx)
}

// lastHeartbeat reads the latest score of some users. That says when the recipe's readers stop counting them, with no need to wait.
func (f *chatFleet) lastHeartbeat(ctx context.Context, users *bitset.BitSet) (time.Time, error) {
	recipe := recipePresence{namespace: f.plan.Tracker.Namespace}
	pipe := f.bed.rdb.Pipeline()
	var scores []*redis.FloatCmd
	for number := range users.EachSet() {
		u := user{number: uint32(number)}
		scores = append(scores, pipe.ZScore(ctx, recipe.key(f.plan.eventOf(u.number)), u.String()))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return time.Time{}, err
	}
	return time.Unix(int64(slices.Max(mapSlice(scores, (*redis.FloatCmd).Val))), 0), nil
}
