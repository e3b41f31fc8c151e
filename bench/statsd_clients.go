package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/DataDog/datadog-go/v5/statsd"
)

// sidecarClient is a tracker that cannot read, so the sidecar's namespace is verified instead.
type sidecarClient struct{}

func (sidecarClient) verify(context.Context, *exactSet) (float64, error) {
	return 0, errors.ErrUnsupported
}

func (sidecarClient) close(context.Context) error { return nil }

type datadogClient struct {
	sidecarClient
	client *statsd.Client
}

// openDatadog sends its sets once a second, and waits for a full socket instead of dropping.
func openDatadog(address string) (tracker, error) {
	client, err := statsd.New(address, statsd.WithAggregationInterval(defaultFlushInterval), statsd.WithWriteTimeout(time.Minute))
	return datadogClient{client: client}, err
}

func (d datadogClient) mark(_ context.Context, u user) error {
	return d.client.Set("active", u.String(), nil, 1)
}

// flush closes the client, since its own Flush does not wait for a write that is under way.
func (d datadogClient) flush(context.Context) error { return d.client.Close() }

type requestPerMark struct {
	sidecarClient
	client *http.Client
	route  string
}

func openRequests(address string) tracker {
	return requestPerMark{client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}, route: "http://" + address + "/v1/marks/"}
}

func (r requestPerMark) mark(_ context.Context, u user) error {
	response, err := r.client.Post(r.route+u.String(), "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode == http.StatusAccepted {
		return err
	}
	return fmt.Errorf("the sidecar answered %s", response.Status)
}

func (requestPerMark) flush(context.Context) error { return nil }
