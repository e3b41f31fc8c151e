package failuretest

import (
	"errors"
	"maps"
	"strconv"
	"sync"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

const (
	sessionTTL   = 5 * time.Second // the shortest there is
	gatewayPause = 150 * time.Millisecond
)

// gateway keeps its users in a session, by the rule of docs/connections.md. Each call goes to any process.
type gateway struct {
	chat *chat
	name string
	stop func()

	// sending is held during a call.
	sending  sync.Mutex
	session  string
	sessions int
	calls    int64
	replaced []string

	mu             sync.Mutex
	users, changed map[member]bool
}

func (c *chat) startGateway() *gateway {
	g := &gateway{chat: c, name: c.newID("gateway "), users: map[member]bool{}, changed: map[member]bool{}}
	g.session = g.name
	g.stop = repeat(c.t, gatewayPause, g.send)
	return g
}

func (g *gateway) join(who member) {
	g.chat.members.hold(holding{who, g.name})
	g.mu.Lock()
	defer g.mu.Unlock()
	g.users[who], g.changed[who] = true, true
}

func (g *gateway) leave(who member) {
	g.chat.members.release(func(h holding) bool { return h == holding{who, g.name} })
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.users[who] {
		delete(g.users, who)
		g.changed[who] = true
	}
}

// forget drops users without telling Redis, and returns once no call that has them is under way.
func (g *gateway) forget(matches func(member) bool) {
	g.sending.Lock()
	defer g.sending.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, users := range []map[member]bool{g.users, g.changed} {
		maps.DeleteFunc(users, func(who member, _ bool) bool { return matches(who) })
	}
}

func (g *gateway) send() {
	g.sending.Lock()
	defer g.sending.Unlock()
	for {
		g.calls++
		reply, err := g.chat.anyReachable().UpdateSession(ctx, g.session, g.takeUpdate())
		if err != nil {
			if !errors.Is(err, aggregator.ErrUnavailable) && !errors.Is(err, aggregator.ErrClosed) {
				g.chat.complain("a call of %s has failed: %w", g.name, err)
			}
			return
		}
		if reply.Seq == g.calls {
			break
		}
		g.startOver()
	}
	for _, session := range g.replaced {
		_ = g.chat.anyReachable().EndSession(ctx, session) // or else it runs out
	}
	g.replaced = nil
}

func (g *gateway) takeUpdate() aggregator.SessionUpdate {
	g.mu.Lock()
	defer g.mu.Unlock()
	update := aggregator.SessionUpdate{TTL: sessionTTL}
	for who := range g.changed {
		users := aggregator.SessionUsers{Event: who.room, IDs: []string{who.user}}
		if g.users[who] {
			update.Join = append(update.Join, users)
		} else {
			update.Leave = append(update.Leave, users)
		}
	}
	clear(g.changed)
	return update
}

func (g *gateway) startOver() {
	g.replaced = append(g.replaced, g.session)
	g.sessions++
	g.session, g.calls = g.name+", session "+strconv.Itoa(g.sessions), 0
	g.mu.Lock()
	defer g.mu.Unlock()
	g.changed = maps.Clone(g.users)
}
