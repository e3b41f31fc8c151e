package main

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
)

// userIDKey is where the token check leaves the caller's ID, for the handlers
// and for rollcall.
const userIDKey = "userID"

// These stand in for an app's real authentication.
var (
	learnerTokens = map[string]string{"ada": "1", "grace": "2", "alan": "3"}
	admins        = gin.Accounts{"admin": "admin"}
)

func requireToken(userIDByToken map[string]string) gin.HandlerFunc {
	return func(c *gin.Context) {
		token, isBearer := strings.CutPrefix(c.GetHeader("Authorization"), "Bearer ")
		userID, known := userIDByToken[token]
		if !isBearer || !known {
			c.AbortWithStatusJSON(http.StatusUnauthorized, gin.H{"error": "send a valid token as Authorization: Bearer <token>"})
			return
		}
		c.Set(userIDKey, userID)
	}
}
