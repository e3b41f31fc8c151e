package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-json-experiment/json"

	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/sidecar"
)

const (
	// requestTimeout outlasts the server's limits, whose error says more than a timeout here.
	requestTimeout = sidecar.RequestLimit + 20*time.Second
	busyPatience   = 30 * time.Second

	jsonType = "application/json"
)

// client holds the flags that say how to reach a server, and calls it.
type client struct {
	Server secret `placeholder:"URL" help:"The running server, as an HTTP URL or unix:///PATH. Default: where ROLLCALL_LISTEN points, else http://${listen}."`
	Token  secret `help:"The server's bearer token."`
}

func (c client) get(ctx context.Context, path string, query api.Params, reply any) error {
	return c.call(ctx, http.MethodGet, path, query, nil, reply)
}

func (c client) post(ctx context.Context, path string, query api.Params, body, reply any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return c.call(ctx, http.MethodPost, path, query, encoded, reply)
}

// call decodes the JSON of a success into reply, and returns an *api.Error for a refusal.
// It waits out a busy server, which would otherwise end a long listing or import half way.
func (c client) call(ctx context.Context, method, path string, query api.Params, body []byte, reply any) error {
	_, err := retryWhile(ctx, isBusy, func() (struct{}, error) {
		return struct{}{}, c.callOnce(ctx, method, path, query, body, reply)
	})
	return err
}

// retryWhile calls try again, for up to busyPatience, while it fails with an error that is temporary.
func retryWhile[T any](ctx context.Context, isTemporary func(error) bool, try func() (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		result, err := try()
		if err != nil && !isTemporary(err) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithMaxElapsedTime(busyPatience))
}

func isBusy(err error) bool { return refusalCode(err) == api.Busy }

// refusalCode is empty unless the server refused the request.
func refusalCode(err error) api.Code {
	if refusal, refused := errors.AsType[*api.Error](err); refused {
		return refusal.Code
	}
	return ""
}

func (c client) callOnce(ctx context.Context, method, path string, query api.Params, body []byte, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.send(ctx, method, path, query, body)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	return c.readReply(response, reply)
}

// readReply decodes the JSON of a success into reply.
func (c client) readReply(response *http.Response, reply any) error {
	if response.StatusCode < http.StatusMultipleChoices && json.UnmarshalRead(response.Body, reply) == nil {
		return nil
	}
	return c.failureOf(response)
}

// send returns a response of any status, whose body the caller must close.
func (c client) send(ctx context.Context, method, path string, query api.Params, body []byte) (*http.Response, error) {
	var content io.Reader
	if body != nil {
		content = bytes.NewReader(body)
	}
	request, err := c.newRequest(ctx, method, path, query, content, jsonType)
	if err != nil {
		return nil, err
	}
	return c.do(request)
}

func (c client) newRequest(
	ctx context.Context, method, path string, query api.Params, body io.Reader, contentType string,
) (*http.Request, error) {
	server, err := c.server()
	if err != nil {
		return nil, err
	}
	target := server.base.JoinPath(path)
	target.RawQuery = url.Values(query).Encode()

	request, err := http.NewRequestWithContext(ctx, method, target.String(), body)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", contentType)
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+string(c.Token))
	}
	return request, nil
}

func (c client) do(request *http.Request) (*http.Response, error) {
	server, _ := c.server() // the request was made from it
	response, err := server.httpClient().Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from %s (%w); start `rollcall serve`, or set --server",
			server, errors.Unwrap(err))
	}
	return response, nil
}

// withCode words a refusal for the user.
func withCode(refusal *api.Error) error { return fmt.Errorf("%w (%s)", refusal, refusal.Code) }

// failureOf explains a response that is not the expected one.
func (c client) failureOf(response *http.Response) error {
	var failure api.Failure
	failed := response.StatusCode >= http.StatusMultipleChoices
	if failed && json.UnmarshalRead(response.Body, &failure) == nil && failure.Error != nil {
		return withCode(failure.Error)
	}
	status := response.StatusCode
	if status == http.StatusRequestHeaderFieldsTooLarge || status == http.StatusRequestURITooLong {
		return errors.New("the request's URL is too long for the server; name fewer events, or use a pattern")
	}
	server, _ := c.server() // the request was sent to it
	if status == http.StatusRequestEntityTooLarge {
		return fmt.Errorf("a proxy at %s refused the request's size (413); "+
			"raise its limit, which in nginx is client_max_body_size", server)
	}
	return fmt.Errorf("%s answered %d without a whole rollcall reply; check --server", server, status)
}
