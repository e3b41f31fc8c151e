package main

import (
	"net/http"
	"strings"

	"github.com/gin-gonic/gin"
)

// userIDKey is where the token check leaves the caller's ID, for the handlers
// and for rollcall.
const userIDKey = "userID"

// These tokens stand in for an app's real authentication.
var (
	learnerTokens = map[string]string{"ada": "1", "grace": "2", "alan": "3"}
	adminTokens   = map[string]string{"admin": "100"}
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
