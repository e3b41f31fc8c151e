package api

import (
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// ArrivalsPath is the start of the path of an arrival group.
const ArrivalsPath = "/v1/arrivals/"

// MaxArrivalsWait is the longest that a request waits for arrivals, whatever it asks for.
const MaxArrivalsWait = 5 * time.Minute

// Acknowledgements is the body of POST /v1/arrivals/{group}.
type Acknowledgements struct {
	Ack []string `json:"ack"`
}

// Arrivals answers POST /v1/arrivals/{group}.
type Arrivals struct {
	Arrivals []aggregator.Arrival `json:"arrivals"`
}

// ArrivalGroup is an entry of "arrival_groups" in the status.
type ArrivalGroup struct {
	Name           string `json:"name"`
	Event          string `json:"event"`
	Gap            string `json:"gap"`
	Lease          string `json:"lease"`
	Waiting        int    `json:"waiting"`
	Unacknowledged int    `json:"unacknowledged"`
	Position       string `json:"position,omitempty"` // absent while the group is being created
}
