package redisrun_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func newRunner(client redis.UniversalClient) *redisrun.Runner {
	return redisrun.New(client, zap.NewNop(), func(string) string { return "the cure" })
}

func TestScanDecodesEveryKindOfItem(t *testing.T) {
	script := redisrun.NewScript(`return {'text', 7, 8, 1, {'a', 'b'}, {1, 2}, 'field\0value', {9, 'inner'}, 'not asked for'}`)
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		var got struct {
			text    string
			number  int
			long    int64
			flag    bool
			texts   []string
			numbers []int64
			hash    map[string]string
			inner   redisrun.Reply
		}
		err := newRunner(server.Client()).RunOne(t.Context(), script.Call([]string{"key"}),
			&got.text, &got.number, &got.long, &got.flag, &got.texts, &got.numbers, &got.hash, &got.inner)
		if want := "{text 7 8 true [a b] [1 2] map[field:value] [9 inner]}"; err != nil || fmt.Sprint(got) != want {
			t.Errorf("got %v, %v, want %s", got, err, want)
		}
	})
}

func TestScanNamesTheItemThatDoesNotFit(t *testing.T) {
	for _, test := range []struct {
		reply redisrun.Reply
		into  any
	}{
		{redisrun.Reply{"first"}, new(int)},
		{redisrun.Reply{"first", "7"}, new(int)},
		{redisrun.Reply{"first", int64(7)}, new(string)},
		{redisrun.Reply{"first", []any{"a", int64(7)}}, new([]string)},
		{redisrun.Reply{"first", int64(7)}, new(float64)},
	} {
		if err := test.reply.Scan(new(string), test.into); redisrun.CauseOf(err) != redisrun.Refused || !strings.Contains(err.Error(), "item 2") {
			t.Errorf("%v into %T: got %v, want item 2 refused", test.reply, test.into, err)
		}
	}
	if err := (redisrun.Result{Err: redisrun.ErrConflict}).Scan(); !errors.Is(err, redisrun.ErrConflict) {
		t.Errorf("a failed call scans as %v", err)
	}
}

func TestAKeyOfTheWrongTypeIsNamedAndFailsOnlyItsCall(t *testing.T) {
	script := redisrun.NewScript(`return {call('SCARD', KEYS[2])}`)
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		server.Do("SET", "text", "x")
		server.Do("SADD", "set", "a", "b")
		results := newRunner(server.Client()).Run(t.Context(), script.Call([]string{"key", "text"}), script.Call([]string{"key", "set"}))
		if err := results[0].Err; redisrun.CauseOf(err) != redisrun.BadKey || !strings.Contains(err.Error(), `"text" cannot be used: the cure`) {
			t.Errorf("got %v, want the key and its cure", err)
		}
		var members int
		if err := results[1].Scan(&members); err != nil || members != 2 {
			t.Errorf("the other call got %d, %v, want 2", members, err)
		}
	})
}

func TestAScriptIsSentInFullOnlyToAServerThatLacksIt(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		client := server.Client()
		sent, runner, call := redistest.Record(client), newRunner(client), redisrun.NewScript(`return {}`).Call([]string{"key"})
		err := errors.Join(runner.RunOne(t.Context(), call), runner.RunOne(t.Context(), call))
		if want := []string{"evalsha", "eval", "evalsha"}; err != nil || !slices.Equal(sent.Commands(), want) {
			t.Errorf("sent %q, %v, want %q", sent.Commands(), err, want)
		}
	})
}

func TestACommandPastTheArgumentLimitIsNeverSent(t *testing.T) {
	const most = 3999 - 4 // EVALSHA, the hash, the number of keys and the key count too
	client, script := redistest.Real(t).Client(), redisrun.NewScript(`return {#ARGV}`)
	sent, runner := redistest.Record(client), newRunner(client)
	call := func(args int) redisrun.Call { return script.Call([]string{"key"}, slices.Repeat([]any{1}, args)...) }

	if err := runner.RunOne(t.Context(), call(most+1)); err == nil || !strings.Contains(err.Error(), "4000 arguments") || sent.RoundTrips() > 0 {
		t.Errorf("got %v after %d round trips, want a refusal before any", err, sent.RoundTrips())
	}
	var arrived int
	if err := runner.RunOne(t.Context(), call(most), &arrived); err != nil || arrived != most {
		t.Errorf("%d arguments arrived, %v, want %d", arrived, err, most)
	}
}

func TestAClusterClientIsFoundInsideAnAppsWrappers(t *testing.T) {
	type Traced struct{ redis.UniversalClient }
	type Concrete struct{ *redis.ClusterClient }
	type WithSpare struct {
		Spare *redis.ClusterClient
		*redis.Client
	}
	server := redistest.Mini(t)
	cluster := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{server.Addr}})
	defer cluster.Close()
	for name, test := range map[string]struct {
		client  redis.UniversalClient
		sharded bool
	}{
		"bare":                       {cluster, true},
		"embedded as an interface":   {Traced{cluster}, true},
		"embedded twice, by pointer": {&Traced{Concrete{cluster}}, true},
		"a single server":            {Traced{server.Client()}, false},
		"in a field of its own":      {WithSpare{cluster, server.Client()}, false},
	} {
		if got := newRunner(test.client).Sharded(); got != test.sharded {
			t.Errorf("%s: sharded = %t, want %t", name, got, test.sharded)
		}
	}
}
