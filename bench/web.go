package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	connections      = 64
	linesPerDatagram = 84 // about the 1,432 bytes that DogStatsD's clients send

	startApp     = "WebServer.StartApp"
	startSidecar = "WebServer.StartSidecar"
)

// webLoadPlan is the size of a webLoad.
type webLoadPlan struct {
	name          string
	users, spread int
	duration      time.Duration // of one contender's turn
}

// webLoad is the workload in which requests come as fast as a server answers them. Its figures are users a second.
type webLoad struct {
	plan     webLoadPlan
	bed      *testbed
	workload *workload
}

func newWebLoad(bed *testbed, plan webLoadPlan) webLoad {
	description := fmt.Sprintf("Users a second, as requests go through %s users in turn.\n"+
		"Each turn has a new server process and empty keys, and lasts %v.\n"+
		"HTTP has %d connections, whose client shares the machine's cores with the server and Redis.",
		withCommas(plan.users), plan.duration, connections)
	return webLoad{plan, bed, &workload{name: plan.name, description: description}}
}

func (w webLoad) appWithTrack() comparison {
	views := requestFormat{usersEach: 1, render: func(ids []uint32) string {
		return fmt.Sprintf("GET /page HTTP/1.1\r\nHost: localhost\r\n%s: %d\r\n\r\n", userHeader, ids[0])
	}}
	return w.compare("an app with `Track`", w.serve(startApp, viaRollcall, views),
		contender{"no tracking", w.serve(startApp, "", views)},
		contender{viaSetbitCalls.String(), w.serve(startApp, viaSetbitCalls, views)},
		contender{viaSetbitPipeline.String(), w.serve(startApp, viaSetbitPipeline, views)})
}

func (w webLoad) oneMarkARequest() comparison {
	marks := requestFormat{usersEach: 1, render: func(ids []uint32) string {
		return fmt.Sprintf("POST /v1/marks/%d HTTP/1.1\r\nHost: localhost\r\nContent-Length: 0\r\n\r\n", ids[0])
	}}
	return w.compare("HTTP, one mark a request", w.serve(startSidecar, viaRollcall, marks),
		contender{"an empty Gin handler", w.serve(startApp, "", marks)})
}

func (w webLoad) batchesOverHTTP() comparison {
	batches := requestFormat{usersEach: batchSize, render: func(ids []uint32) string {
		body := `{"ids":` + strings.ReplaceAll(fmt.Sprint(ids), " ", ",") + `}`
		return fmt.Sprintf("POST /v1/marks HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"+
			"Content-Length: %d\r\n\r\n%s", len(body), body)
	}}
	question := fmt.Sprintf("HTTP, %s IDs a request", withCommas(batchSize))
	return w.compare(question, w.serve(startSidecar, viaRollcall, batches), w.straightToRedis())
}

func (w webLoad) statsD() comparison {
	datagrams := requestFormat{usersEach: linesPerDatagram, isStatsD: true, render: func(ids []uint32) string {
		return strings.Join(mapSlice(ids, func(id uint32) string { return fmt.Sprintf("active:%d|s", id) }), "\n")
	}}
	question := fmt.Sprintf("StatsD on a Unix socket, %d lines a datagram", linesPerDatagram)
	return w.compare(question, w.serve(startSidecar, viaRollcall, datagrams), w.straightToRedis())
}

func (w webLoad) compare(question string, rollcall measurement, peers ...contender) comparison {
	return comparison{
		workload:       w.workload,
		question:       question,
		unit:           inNumber,
		higherIsBetter: true,
		rounds:         3,
		rollcall:       rollcall,
		peers:          peers,
	}
}

// straightToRedis is the peer of a client that sends batches: it needs no sidecar.
func (w webLoad) straightToRedis() contender {
	return contender{viaSetbitBatches.String(), func(ctx context.Context) (float64, error) {
		cost, err := w.bed.measure(ctx, load{
			method:        viaSetbitBatches,
			flushInterval: defaultFlushInterval,
			traffic:       TrafficPlan{Users: w.plan.users, Spread: w.plan.spread},
			fleet:         Fleet{Processes: 1, Goroutines: 8}, // enough pipelines in flight to keep Redis busy
			duration:      w.plan.duration,
		})
		return cost.marksPerSecond(), err
	}}
}

// requestFormat is how users are sent to a server.
type requestFormat struct {
	usersEach int
	isStatsD  bool
	render    func(ids []uint32) string
}

// serve measures a new server, which start names, and which marks by the method unless that is "".
func (w webLoad) serve(start string, m method, format requestFormat) measurement {
	return func(ctx context.Context) (float64, error) {
		ids := distinctIDs(w.plan.users, w.plan.spread)
		var requests [][]byte // rendered beforehand, so that the client takes little CPU from the server
		for some := range slices.Chunk(ids, format.usersEach) {
			requests = append(requests, []byte(format.render(some)))
		}

		server, err := startChild()
		if err != nil {
			return 0, err
		}
		defer server.kill()
		plan := WebPlan{RedisURL: w.bed.redisURL, Tracker: w.bed.planTracker(m, defaultFlushInterval)}
		if format.isStatsD {
			plan.StatsDSocket = filepath.Join(w.bed.tempDir, "statsd")
		}
		address, err := ask[string](ctx, server, start, plan)
		if err != nil {
			return 0, err
		}

		client := &loadClient{requests: requests, began: time.Now(), duration: w.plan.duration}
		if format.isStatsD {
			err = client.send(ctx, "unixgram", plan.StatsDSocket)
		} else {
			err = inParallel(connections, func(int) error { return client.send(ctx, "tcp", address) })
		}
		// Only the last request may have fewer users than the others.
		sent := int(client.sent.Load())
		users := sent/len(requests)*len(ids) + sent%len(requests)*format.usersEach
		rate := float64(users) / time.Since(client.began).Seconds()
		if err := cmp.Or(err, tell(ctx, server, "WebServer.Stop", none{})); err != nil || m == "" {
			return rate, err
		}

		server.kill()
		var want exactSet
		for _, id := range ids[:min(users, len(ids))] {
			want.add(user{number: id})
		}
		_, err = w.bed.verifyAndRemove(ctx, plan.Tracker, &want)
		return rate, err
	}
}

// loadClient sends its requests in turn, and starts over after the last. It is safe for concurrent use.
type loadClient struct {
	requests [][]byte
	began    time.Time
	duration time.Duration
	sent     atomic.Int64
}

// send uses one connection until the time is up, and for one request at least. Over TCP it waits for each reply.
func (c *loadClient) send(ctx context.Context, network, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	replies := bufio.NewReader(conn)
	for {
		next := (c.sent.Add(1) - 1) % int64(len(c.requests))
		_, err := conn.Write(c.requests[next])
		if err == nil && network == "tcp" {
			err = awaitSuccess(replies)
		}
		if err != nil || time.Since(c.began) >= c.duration {
			return err
		}
	}
}

func awaitSuccess(replies *bufio.Reader) error {
	reply, err := http.ReadResponse(replies, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusMultipleChoices {
		body, _ := io.ReadAll(reply.Body)
		return fmt.Errorf("the server answered %s: %s", reply.Status, body)
	}
	_, err = io.Copy(io.Discard, reply.Body)
	return err
}
