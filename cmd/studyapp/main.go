// Studyapp is an example Gin app that needs to know who is online, not only how
// many. Learners review cards. When one comes online, a background job recomputes
// their forgetting curve, and each course shows who has it open now.
//
// It needs no set-up; pass -redis redis://127.0.0.1:6379 to use a real Redis.
//
//	go run ./cmd/studyapp
//
//	curl -H 'Authorization: Bearer ada' localhost:8081/reviews -d '{"card":"hola","recalled":true}'
//	curl -H 'Authorization: Bearer ada' localhost:8081/curve
//	curl -H 'Authorization: Bearer grace' -X POST localhost:8081/heartbeat
//	curl -H 'Authorization: Bearer grace' localhost:8081/courses/spanish
//	curl -H 'Authorization: Bearer ada' localhost:8081/courses
//	curl -u admin:admin 'localhost:8081/admin/activity/v1/active?last=2h'
//
// To see who is here, open http://localhost:8081/ in two browsers, and sign in as ada and grace.
// The dashboard is at http://localhost:8081/admin/activity/, with the login admin:admin.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
)

const stopTimeout = 10 * time.Second

func main() {
	listen := flag.String("listen", "127.0.0.1:8081", "address to listen on")
	redisURL := flag.String("redis", "", "Redis URL (default: embedded, in memory)")
	flag.Parse()

	if err := run(*listen, *redisURL); err != nil {
		fmt.Fprintln(os.Stderr, "studyapp:", err)
		os.Exit(1)
	}
}

func run(listen, redisURL string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	gin.SetMode(gin.ReleaseMode)
	log, err := zap.NewProduction()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	return serve(ctx, listener, redisURL, log)
}

// serve runs the app until ctx ends, then delivers the last marks.
func serve(ctx context.Context, listener net.Listener, redisURL string, log *zap.Logger) error {
	rdb, closeRedis, err := openRedis(redisURL)
	if err != nil {
		return err
	}
	defer closeRedis()

	agg, err := aggregator.New(rdb, aggregator.WithLogger(log))
	if err != nil {
		return err
	}
	app, err := newApp(agg, time.Now)
	if err != nil {
		return errors.Join(err, agg.Close(ctx))
	}
	server := &http.Server{Handler: app.routes(), ReadHeaderTimeout: 5 * time.Second}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var running sync.WaitGroup
	var serveErr, jobErr error
	running.Go(func() {
		defer cancel()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			serveErr = err
		}
	})
	running.Go(func() {
		defer cancel()
		jobErr = app.keepCurvesFresh(ctx)
	})
	log.Info("listening", zap.Stringer("address", listener.Addr()))
	<-ctx.Done()

	// Stopping needs a fresh deadline, as ctx has ended. Requests finish
	// first, so that Close delivers their marks too. Shutdown leaves WebSockets
	// alone, but Close ends their connections.
	stopCtx, cancelStop := context.WithTimeout(context.Background(), stopTimeout)
	defer cancelStop()
	shutdownErr := server.Shutdown(stopCtx)
	running.Wait()
	return errors.Join(serveErr, jobErr, shutdownErr, agg.Close(stopCtx))
}
