package main

import (
	"context"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
)

// childEnv makes this binary take its orders from standard input.
const childEnv = "ROLLCALL_BENCH_CHILD"

// pipes joins the two directions of a child's standard streams into one connection.
type pipes struct {
	io.Reader
	io.WriteCloser
}

func isChild() bool { return os.Getenv(childEnv) != "" }

// serveParent returns when the parent closes the pipe or dies.
func serveParent() {
	for _, role := range []any{new(Worker), new(WebServer), new(Visitor), new(ChatServer), new(Consumer)} {
		if err := rpc.Register(role); err != nil {
			panic(err)
		}
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
}

// child is another process of this binary. Calls may overlap.
type child struct {
	cmd    *exec.Cmd
	client *rpc.Client
}

func startChild() (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), childEnv+"=1")
	cmd.Stderr = os.Stderr
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &child{cmd, rpc.NewClient(pipes{replies, orders})}, nil
}

// none is an order or a reply that carries nothing.
type none = struct{}

// ask calls a method in the child, such as "Worker.Run", and returns its reply.
func ask[Reply any](ctx context.Context, c *child, method string, order any) (Reply, error) {
	var reply, zero Reply
	select {
	case call := <-c.client.Go(method, order, &reply, nil).Done:
		if call.Error != nil {
			return zero, fmt.Errorf("%s in process %d: %w", method, c.cmd.Process.Pid, call.Error)
		}
		return reply, nil
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// askEach calls a method in several children at once.
func askEach[Reply any](ctx context.Context, children []*child, method string, order any) ([]Reply, error) {
	replies := make([]Reply, len(children))
	err := inParallel(len(children), func(i int) (err error) {
		replies[i], err = ask[Reply](ctx, children[i], method, order)
		return err
	})
	return replies, err
}

// tell is ask for a method without a reply.
func tell(ctx context.Context, c *child, method string, order any) error {
	_, err := ask[none](ctx, c, method, order)
	return err
}

// kill returns once the process can write no more keys. Killing twice is harmless.
func (c *child) kill() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}
