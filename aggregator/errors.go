package aggregator

import "github.com/rollcall/rollcall/internal/fault"

// The kinds of error, for errors.Is. Each error's text names the value at
// fault and the cure.
var (
	// ErrBadRequest is an option, event name, cursor or other argument that is not valid.
	ErrBadRequest = fault.ErrBadRequest
	// ErrBadID is a value that is not a user ID.
	ErrBadID = fault.ErrBadID
	// ErrBadWindow is a window that is missing, is empty, does not exist or would have
	// to be widened, or a cursor's that has expired.
	ErrBadWindow = fault.ErrBadWindow
	// ErrTooOld is a mark or a window from before what is kept.
	ErrTooOld = fault.ErrTooOld
	// ErrInFuture is a mark more than five minutes ahead.
	ErrInFuture = fault.ErrInFuture
	// ErrLimitExceeded is a request past a stated limit, such as that on events or names.
	ErrLimitExceeded = fault.ErrLimitExceeded
	// ErrBufferFull refuses a mark because too many are undelivered. Try again later.
	ErrBufferFull = fault.ErrBufferFull
	// ErrBusy is a live view or a consumer of changes too many, or a consumer that has fallen too far behind.
	ErrBusy = fault.ErrBusy
	// ErrUnavailable means that Redis could not do its part. Try again later.
	ErrUnavailable = fault.ErrUnavailable
	// ErrClosed is a mark or a query after Close.
	ErrClosed = fault.ErrClosed
	// ErrConflict is a zone, retention or storage format that differs from the
	// namespace's, a spool folder that belongs to another process or prefix, a new
	// namespace on a Redis that may evict it, or a backup that the retention would cut short.
	ErrConflict = fault.ErrConflict
	// ErrIncomparable is a set that can no longer be listed or combined: it
	// comes from another aggregator, or the dictionary has changed under it.
	ErrIncomparable = fault.ErrIncomparable
)
