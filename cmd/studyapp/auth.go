package main

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"
)

// This file stands in for an app's real authentication.

const (
	// userIDKey is where the check leaves the caller's ID, for the handlers and for rollcall.
	userIDKey     = "userID"
	sessionCookie = "session"
)

var (
	learnerTokens = map[string]string{"ada": "1", "grace": "2", "alan": "3"}
	admins        = gin.Accounts{"admin": "admin"}
)

// requireToken is for programs, and for signing in.
func requireToken(c *gin.Context) {
	token, isBearer := strings.CutPrefix(c.GetHeader("Authorization"), "Bearer ")
	userID, known := learnerTokens[token]
	if !isBearer || !known {
		c.AbortWithStatusJSON(http.StatusUnauthorized, gin.H{"error": "send a valid token as Authorization: Bearer <token>"})
		return
	}
	c.Set(userIDKey, userID)
}

// sessions are the sign-ins of browsers. An app with several processes
// keeps them in its database, and tells every process of a sign-out.
type sessions struct {
	mu       sync.Mutex
	byCookie map[string]session
}

type session struct {
	userID string
	valid  context.Context // ends at the sign-out
	end    context.CancelFunc
}

func (s *sessions) signIn(c *gin.Context) {
	cookie := rand.Text()
	valid, end := context.WithCancel(context.Background())
	s.mu.Lock()
	s.byCookie[cookie] = session{userID: c.GetString(userIDKey), valid: valid, end: end}
	s.mu.Unlock()
	http.SetCookie(c.Writer, &http.Cookie{
		Name:     sessionCookie,
		Value:    cookie,
		Path:     "/",
		HttpOnly: true,
		Secure:   c.Request.TLS != nil, // behind a proxy that ends TLS, make it true
		SameSite: http.SameSiteStrictMode,
	})
	c.Status(http.StatusNoContent)
}

// require lets a request pass that has a session, and ends its context with that session.
// So a sign-out closes the user's sockets and streams.
func (s *sessions) require(c *gin.Context) {
	cookie, _ := c.Cookie(sessionCookie)
	s.mu.Lock()
	found, ok := s.byCookie[cookie]
	s.mu.Unlock()
	if !ok {
		c.AbortWithStatusJSON(http.StatusUnauthorized, gin.H{"error": "sign in first"})
		return
	}
	ctx, cancel := context.WithCancel(c.Request.Context())
	defer cancel()
	defer context.AfterFunc(found.valid, cancel)()
	c.Request = c.Request.WithContext(ctx)
	c.Set(userIDKey, found.userID)
	c.Next()
}

// signOut ends the user's sessions in every browser.
func (s *sessions) signOut(c *gin.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for cookie, found := range s.byCookie {
		if found.userID == c.GetString(userIDKey) {
			found.end()
			delete(s.byCookie, cookie)
		}
	}
	c.Status(http.StatusNoContent)
}
