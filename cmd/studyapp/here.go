package main

import (
	"context"
	"embed"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

// pingInterval is also how long a browser has to answer a ping.
const pingInterval = 15 * time.Second

// holdSocket has the learner in the course for as long as their WebSocket is open.
// A real app would send its messages over it too.
func (a *app) holdSocket(c *gin.Context) {
	// Accept refuses a page of another origin, which could otherwise connect with the user's cookie.
	socket, err := websocket.Accept(c.Writer, c.Request, nil)
	if err != nil {
		return // Accept has replied
	}
	defer socket.Close(websocket.StatusNormalClosure, "")

	// Each tab counts, and the last one's end has a grace of five seconds, so a reload does not show.
	defer a.courseOf(c).event.ConnectString(c.GetString(userIDKey))()

	signedIn := c.Request.Context()
	open := socket.CloseRead(context.WithoutCancel(signedIn))
	pings := time.Tick(a.pingInterval)
	for {
		select {
		case <-signedIn.Done():
			return
		case <-open.Done():
			return
		case <-pings:
			// A laptop that sleeps closes nothing, and without this its user would stay for hours.
			if !answersPing(open, socket, a.pingInterval) {
				return
			}
		}
	}
}

func answersPing(ctx context.Context, socket *websocket.Conn, patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return socket.Ping(ctx) == nil
}

// whoIsHere says what a learner's browser may follow: the connected users of one course, and nothing else.
// An app with private courses checks here, and in holdSocket, that the learner is a member.
func (a *app) whoIsHere(c *gin.Context) (httpapi.Scope, error) {
	return httpapi.Scope{
		User:      c.GetString(userIDKey),
		Event:     eventOf(c.Param("name")),
		Window:    aggregator.Connected(),
		Everybody: true,
	}, nil
}

//go:embed page
var page embed.FS

func servePage(file string) gin.HandlerFunc {
	return func(c *gin.Context) {
		c.Header("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.ServeFileFS(c.Writer, c.Request, page, "page/"+file)
	}
}
