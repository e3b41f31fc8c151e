package main

import (
	"context"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// meter is a hook that counts one client's traffic, which INFO cannot tell from that of others.
type meter struct {
	pipelines atomic.Int64
	alone     atomic.Int64 // commands outside pipelines
	commands  atomic.Int64 // alone or in a pipeline
	received  atomic.Int64 // bytes
}

// usage is what a meter has counted.
type usage struct{ trips, commands, bytes float64 }

func (m *meter) reading() usage {
	return usage{float64(m.pipelines.Load() + m.alone.Load()), float64(m.commands.Load()), float64(m.received.Load())}
}

func (u usage) since(earlier usage) usage {
	return usage{u.trips - earlier.trips, u.commands - earlier.commands, u.bytes - earlier.bytes}
}

func (u usage) plus(more usage) usage {
	return usage{u.trips + more.trips, u.commands + more.commands, u.bytes + more.bytes}
}

func (u usage) per(answers int) usage {
	n := float64(answers)
	return usage{u.trips / n, u.commands / n, u.bytes / n}
}

func (m *meter) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		if err != nil {
			return nil, err
		}
		metered := meteredConn{conn, &m.received}
		if raw, ok := conn.(syscall.Conn); ok {
			// The client probes such a connection before each use, and that belongs in the timings.
			return struct {
				meteredConn
				syscall.Conn
			}{metered, raw}, nil
		}
		return metered, nil
	}
}

func (m *meter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		m.alone.Add(1)
		m.commands.Add(1)
		return next(ctx, command)
	}
}

func (m *meter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		m.pipelines.Add(1)
		m.commands.Add(int64(len(commands)))
		return next(ctx, commands)
	}
}

type meteredConn struct {
	net.Conn
	received *atomic.Int64
}

func (c meteredConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	c.received.Add(int64(n))
	return n, err
}
