package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/httpapi"
)

const (
	visitInterval = 2 * time.Millisecond
	// visitWarmUp is how many requests come before those that count.
	visitWarmUp = 20
)

// appLatency measures the slowest hundredth of the requests to a Gin app, while its aggregator answers a question.
// The app marks users who have come today already, so only questions by day can be asked then and afterwards.
func (h *history) appLatency(q question, when situation) comparison {
	return h.measure(q, when, "a Gin app's p99 during ", inSeconds, func(ctx context.Context) (reading, error) {
		app, err := h.startApp()
		if err != nil {
			return nil, err
		}
		visitor, err := startChild()
		if err != nil {
			return nil, errors.Join(err, app.Close())
		}
		stop := func() (float64, error) {
			defer visitor.kill()
			latencies, err := ask[[]float64](ctx, visitor, "Visitor.Stop", none{})
			return quantile(latencies, 0.99), errors.Join(err, app.Close())
		}
		plan := VisitPlan{URL: "http://" + app.Addr + "/page", IDs: h.idsOf(h.today[:1])}
		if err := tell(ctx, visitor, "Visitor.Start", plan); err != nil {
			visitor.kill()
			return nil, errors.Join(err, app.Close())
		}
		return stop, nil
	})
}

func (h *history) startApp() (*http.Server, error) {
	gin.SetMode(gin.ReleaseMode)
	engine := gin.New()
	engine.Use(func(c *gin.Context) { c.Set(userKey, c.GetHeader(userHeader)) })
	engine.Use(httpapi.Track(h.reader.Aggregator, httpapi.FromContext(userKey)))
	engine.GET("/page", func(c *gin.Context) { c.String(http.StatusOK, "ok") })
	listener, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return nil, err
	}
	app := &http.Server{Addr: listener.Addr().String(), Handler: engine}
	go func() { _ = app.Serve(listener) }() // a failure shows in the visitor
	return app, nil
}

// VisitPlan describes a Visitor's requests to another process.
type VisitPlan struct {
	URL string
	IDs []string
}

// Visitor requests a page at an even pace from a child process. It does not
// wait for the replies, so that a stall of the server delays as many requests as it would in life.
type Visitor struct {
	plan   VisitPlan
	client http.Client
	stop   chan none
	visits sync.WaitGroup

	mu        sync.Mutex
	latencies []float64
	err       error
}

// Start returns once the requests that count have begun.
func (v *Visitor) Start(plan VisitPlan, _ *none) error {
	v.plan = plan
	v.client.Transport = &http.Transport{MaxIdleConnsPerHost: connections}
	v.stop = make(chan none)
	if err := inParallel(visitWarmUp, v.visit); err != nil {
		return err
	}
	v.visits.Go(func() {
		ticks := time.Tick(visitInterval)
		for n := 0; ; n++ {
			v.visits.Go(func() { v.timeVisit(n) })
			select {
			case <-ticks:
			case <-v.stop:
				return
			}
		}
	})
	return nil
}

// Stop replies with the seconds that each request took.
func (v *Visitor) Stop(_ none, latencies *[]float64) error {
	close(v.stop)
	v.visits.Wait()
	*latencies = v.latencies
	return v.err
}

func (v *Visitor) timeVisit(n int) {
	began := time.Now()
	err := v.visit(n)
	took := time.Since(began)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.latencies = append(v.latencies, took.Seconds())
	if err != nil {
		v.err = err
	}
}

func (v *Visitor) visit(n int) error {
	request, err := http.NewRequest(http.MethodGet, v.plan.URL, nil)
	if err != nil {
		return err
	}
	request.Header.Set(userHeader, v.plan.IDs[n%len(v.plan.IDs)])
	_, err = bodyOf(&v.client, request)
	return err
}

// bodyOf sends a request, and fails unless it succeeds.
func bodyOf(client *http.Client, request *http.Request) ([]byte, error) {
	reply, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("the server answered %s: %s", reply.Status, body)
	}
	return body, err
}
