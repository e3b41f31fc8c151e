package httpapi

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

const (
	// uploadPatience is the longest pause in an operation's body.
	uploadPatience = time.Minute

	maxLongBodyBytes = 64 << 20
	maxLongBodyIDs   = 1_000_000
)

// requestUpload is an operation's body. A deadline for each read replaces the server's ReadTimeout.
type requestUpload struct {
	body    io.Reader
	control *http.ResponseController
	err     error // the one that ended it, which may be io.EOF
	// ended is err != nil, for other goroutines than the reader.
	ended atomic.Bool
}

// uploadKey holds a request's upload in its gin.Context.
type uploadKey struct{}

// isUploading reports whether some of the request's body is still to be read.
func isUploading(c *gin.Context) bool {
	u, opened := c.Get(uploadKey{})
	return opened && !u.(*requestUpload).ended.Load()
}

func openUpload(c *gin.Context) *requestUpload {
	u := &requestUpload{body: c.Request.Body, control: http.NewResponseController(c.Writer)}
	if u.body == nil || u.body == http.NoBody {
		u.err = io.EOF
		u.ended.Store(true)
	}
	c.Set(uploadKey{}, u)
	return u
}

func (u *requestUpload) Read(p []byte) (n int, err error) {
	// Past the end, a deadline would hit the server's own watch for a hang-up.
	if u.err != nil {
		return 0, u.err
	}
	// Middleware may hide the connection, which leaves the server's own deadline in force.
	_ = u.control.SetReadDeadline(time.Now().Add(uploadPatience))
	n, u.err = u.body.Read(p)
	switch {
	case u.err == nil:
	case errors.Is(u.err, io.EOF):
		_ = u.control.SetReadDeadline(time.Time{})
	case errors.Is(u.err, os.ErrDeadlineExceeded):
		u.err = api.Errorf(api.BadRequest, "the body did not arrive in time, and nothing was changed; "+
			"send it without pausing")
	default:
		u.err = api.Errorf(api.BadRequest, "the body could not be read (%v), and nothing was changed; send it again",
			u.err)
	}
	u.ended.Store(u.err != nil)
	return n, u.err
}

var errLongBodyTooLarge = api.Errorf(api.TooLarge, "the body is over %d MiB; split it into several requests",
	maxLongBodyBytes>>20)

// readLongBody is readBody with an operation's limits. The result needs no release.
func readLongBody(c *gin.Context) (*body, error) {
	if c.Request.ContentLength > maxLongBodyBytes {
		return nil, errLongBodyTooLarge
	}
	b := &body{maxIDs: maxLongBodyIDs}
	if _, err := b.buffer.ReadFrom(io.LimitReader(openUpload(c), maxLongBodyBytes+1)); err != nil {
		return nil, err
	}
	if b.buffer.Len() > maxLongBodyBytes {
		return nil, errLongBodyTooLarge
	}
	b.begin()
	return b, nil
}
