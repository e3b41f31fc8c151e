package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/statsd"
	"github.com/rollcall/rollcall/internal/wire"
)

// StatsDConfig says where StatsD sets are taken as marks.
type StatsDConfig struct {
	Address string   // udp://HOST:PORT or unixgram:///PATH; "" takes none
	Events  []string // the names and patterns that may be marked; none is the default event
	Public  bool     // allows UDP beyond loopback
}

func (cfg StatsDConfig) check() error {
	if cfg.Address == "" && (cfg.Public || len(cfg.Events) > 0) {
		return errors.New("--statsd-events and --statsd-public need --statsd, such as udp://127.0.0.1:8125")
	}
	for _, selector := range cfg.Events {
		if err := ident.CheckSelector(selector); err != nil {
			return fmt.Errorf("--statsd-events: %w", err)
		}
	}
	return nil
}

func (cfg StatsDConfig) bind() (statsd.Socket, error) {
	if strings.HasPrefix(cfg.Address, "unixgram:") {
		return bindUnix(cfg.Address, net.ListenUnixgram)
	}
	// Resolved once, so that the address that is checked is the one that is bound.
	address, err := cfg.udpAddress()
	if err != nil {
		return nil, err
	}
	return net.ListenUDP("udp", address)
}

const statsDAddressForms = "use udp://HOST:PORT, such as udp://127.0.0.1:8125, or unixgram:///PATH"

func (cfg StatsDConfig) udpAddress() (*net.UDPAddr, error) {
	hostPort, isUDP := strings.CutPrefix(cfg.Address, "udp://")
	// An empty port, usually an unset variable, would be a random one, which no sender could notice.
	if !isUDP || hostPort == "" || strings.HasSuffix(hostPort, ":") {
		return nil, errors.New(statsDAddressForms)
	}
	address, err := net.ResolveUDPAddr("udp", hostPort)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, statsDAddressForms)
	}
	if !address.IP.IsLoopback() && !cfg.Public {
		return nil, errors.New("it can be reached from other machines, and StatsD has no token; listen on 127.0.0.1, or set --statsd-public")
	}
	return address, nil
}

func closeStatsD(socket statsd.Socket) {
	if file, isFile := socket.LocalAddr().(*net.UnixAddr); isFile {
		_ = os.Remove(file.Name) // while it is still ours; Go removes only the files of stream sockets
	}
	_ = socket.Close()
}

// startStatsD reads the socket until stop, which returns once all that has arrived is marked.
// If reading fails before that, it calls failed, and stop returns the cause.
func startStatsD(socket statsd.Socket, agg *aggregator.Aggregator, cfg Config, hosting *wire.Hosting, failed func()) (stop func(context.Context) error) {
	events := cfg.StatsD.Events
	if len(events) == 0 {
		events = []string{aggregator.DefaultEvent}
	}
	listener := statsd.NewListener(socket, agg, events, cfg.Log)
	hosting.StatsD = listener.Counts
	cfg.Log.Info("taking StatsD sets as marks", zap.Stringer("address", socket.LocalAddr()), zap.Strings("events", events))

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		err := listener.Serve(ctx)
		if err != nil {
			failed()
		}
		ended <- err
	}()
	return func(context.Context) error {
		cancel()
		return <-ended
	}
}
