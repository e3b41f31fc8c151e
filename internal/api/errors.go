package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"github.com/rollcall/rollcall/aggregator"
)

// Code names a kind of refusal. Clients match on it, so none is ever renamed.
type Code string

// The codes that a refusal can carry.
const (
	BadRequest       Code = "bad_request"
	BadID            Code = "bad_id"
	BadWindow        Code = "bad_window"
	TooOld           Code = "too_old"
	InFuture         Code = "in_future"
	LimitExceeded    Code = "limit_exceeded"
	Unauthorized     Code = "unauthorized"
	Forbidden        Code = "forbidden"
	NotFound         Code = "not_found"
	MethodNotAllowed Code = "method_not_allowed"
	TooLarge         Code = "too_large"
	Busy             Code = "busy"
	Internal         Code = "internal"
	RedisUnavailable Code = "redis_unavailable"
	BufferFull       Code = "buffer_full"
	ShuttingDown     Code = "shutting_down"
	SettingsConflict Code = "settings_conflict"
)

// kinds is the one mapping between errors, codes and statuses. The first
// match wins, so a specific cause stands above the one it may wrap.
var kinds = []struct {
	code   Code
	status int
	cause  error
}{
	{BadID, http.StatusBadRequest, aggregator.ErrBadID},
	{TooOld, http.StatusBadRequest, aggregator.ErrTooOld},
	{InFuture, http.StatusBadRequest, aggregator.ErrInFuture},
	{BadWindow, http.StatusBadRequest, aggregator.ErrBadWindow},
	{LimitExceeded, http.StatusBadRequest, aggregator.ErrLimitExceeded},
	{BadRequest, http.StatusBadRequest, aggregator.ErrBadRequest},
	{Unauthorized, http.StatusUnauthorized, nil},
	{Forbidden, http.StatusForbidden, nil},
	{NotFound, http.StatusNotFound, nil},
	{MethodNotAllowed, http.StatusMethodNotAllowed, nil},
	{TooLarge, http.StatusRequestEntityTooLarge, nil},
	{Busy, http.StatusTooManyRequests, aggregator.ErrBusy},
	{BufferFull, http.StatusServiceUnavailable, aggregator.ErrBufferFull},
	{ShuttingDown, http.StatusServiceUnavailable, aggregator.ErrClosed},
	{SettingsConflict, http.StatusServiceUnavailable, aggregator.ErrConflict},
	{RedisUnavailable, http.StatusServiceUnavailable, aggregator.ErrUnavailable},
	{RedisUnavailable, http.StatusServiceUnavailable, context.DeadlineExceeded},
	{RedisUnavailable, http.StatusServiceUnavailable, context.Canceled},
}

// Error is a refusal. Its message names the offending value and the cure.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Errorf returns a refusal with a formatted message.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// refusals counts refused requests. It is global, since the sidecar refuses some before they reach a route.
var refusals = struct {
	sync.Mutex
	byCode map[Code]uint64
}{byCode: map[Code]uint64{}}

// Refusals returns how many requests this process has refused with each code.
func Refusals() map[Code]uint64 {
	refusals.Lock()
	defer refusals.Unlock()
	return maps.Clone(refusals.byCode)
}

// Replier is what a refusal needs of a *gin.Context.
type Replier interface {
	Header(name, value string)
	AbortWithStatusJSON(status int, body any)
}

// Refuse answers the request with err and stops the handler chain.
func Refuse(c Replier, err error) {
	failure := CountRefusal(err)
	status := statusOf(failure.Error.Code)
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests {
		SuggestRetry(c)
	}
	c.AbortWithStatusJSON(status, failure)
}

// CountRefusal is FailureOf for an error that ends a request, which it adds to Refusals.
func CountRefusal(err error) Failure {
	failure := FailureOf(err)
	if !errors.Is(err, context.Canceled) { // or else the client has only hung up
		refusals.Lock()
		refusals.byCode[failure.Error.Code]++
		refusals.Unlock()
	}
	return failure
}

// FailureOf gives err its code.
func FailureOf(err error) Failure { return Failure{Error: classify(err)} }

// KindOfBadInput returns the aggregator's kind of error for a refusal with status 400, and nil for any other.
func KindOfBadInput(err error) error {
	code := classify(err).Code
	for _, kind := range kinds {
		if kind.code == code && kind.status == http.StatusBadRequest {
			return kind.cause
		}
	}
	return nil
}

// SuggestRetry tells the client that the request is safe to repeat shortly.
func SuggestRetry(c Replier) { c.Header("Retry-After", "1") }

func classify(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.cause) {
			return &Error{Code: kind.code, Message: err.Error()}
		}
	}
	return &Error{Code: Internal, Message: err.Error()}
}

func statusOf(code Code) int {
	for _, kind := range kinds {
		if kind.code == code {
			return kind.status
		}
	}
	return http.StatusInternalServerError
}
