package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/statsd"
	"github.com/rollcall/rollcall/internal/ident"
)

// StatsDConfig says where StatsD sets are taken as marks.
type StatsDConfig struct {
	Addresses []string // each udp://HOST:PORT or unixgram:///PATH
	Events    []string // the names and patterns that may be marked; none is the default event
	Public    bool     // allows UDP beyond loopback
}

func (cfg StatsDConfig) check() error {
	if len(cfg.Addresses) == 0 && (cfg.Public || len(cfg.Events) > 0) {
		return errors.New("--statsd-events and --statsd-public need --statsd, such as udp://127.0.0.1:8125")
	}
	for _, selector := range cfg.Events {
		if err := ident.CheckSelector(selector); err != nil {
			return fmt.Errorf("--statsd-events: %w", err)
		}
	}
	return nil
}

// bind returns the sockets of all the addresses, or leaves none open.
func (cfg StatsDConfig) bind() ([]statsd.Socket, error) {
	var all []statsd.Socket
	for _, url := range cfg.Addresses {
		sockets, err := cfg.bindAddress(url)
		if err != nil {
			closeStatsD(all)
			return nil, fmt.Errorf("--statsd %q: %w", url, err)
		}
		all = append(all, sockets...)
	}
	return all, nil
}

func (cfg StatsDConfig) bindAddress(url string) ([]statsd.Socket, error) {
	if strings.HasPrefix(url, "unixgram:") {
		socket, err := bindUnix(url, net.ListenUnixgram)
		if err != nil {
			return nil, err
		}
		return []statsd.Socket{socket}, nil
	}
	// Resolved once, so that the address that is checked is the one that is bound.
	address, err := cfg.udpAddress(url)
	if err != nil {
		return nil, err
	}
	return statsd.ListenUDP(address)
}

const statsDAddressForms = "use udp://HOST:PORT, such as udp://127.0.0.1:8125, or unixgram:///PATH"

func (cfg StatsDConfig) udpAddress(url string) (*net.UDPAddr, error) {
	hostPort, isUDP := strings.CutPrefix(url, "udp://")
	// An empty port, usually an unset variable, would be a random one, which no sender could notice.
	if !isUDP || hostPort == "" || strings.HasSuffix(hostPort, ":") {
		return nil, errors.New(statsDAddressForms)
	}
	address, err := net.ResolveUDPAddr("udp", hostPort)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, statsDAddressForms)
	}
	if !address.IP.IsLoopback() && !cfg.Public {
		return nil, errors.New("it can be reached from other machines, and StatsD has no token; " +
			"listen on 127.0.0.1, or set --statsd-public")
	}
	return address, nil
}

func closeStatsD(sockets []statsd.Socket) {
	for _, socket := range sockets {
		if file, isFile := socket.LocalAddr().(*net.UnixAddr); isFile {
			_ = os.Remove(file.Name) // while it is still ours; Go removes only the files of stream sockets
		}
		_ = socket.Close()
	}
}

// startStatsD reads the sockets until stop, which returns once all that has arrived is marked.
// If reading fails before that, it calls failed, and stop returns the cause.
func startStatsD(
	sockets []statsd.Socket, agg *aggregator.Aggregator, cfg Config, hosting *api.Hosting, failed func(),
) (stop func(context.Context) error) {
	events := cfg.StatsD.Events
	if len(events) == 0 {
		events = []string{aggregator.DefaultEvent}
	}
	listener := statsd.NewListener(sockets, agg, events, cfg.Log)
	hosting.StatsD = listener.Counts
	var addresses []string
	for _, socket := range sockets {
		addresses = append(addresses, socket.LocalAddr().String())
	}
	for _, address := range slices.Compact(addresses) { // a UDP address may have many sockets
		cfg.Log.Info("taking StatsD sets as marks", zap.String("address", address), zap.Strings("events", events))
	}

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
