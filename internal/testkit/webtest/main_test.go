package webtest

import (
	"testing"

	"github.com/gin-gonic/gin"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	defer func() { closeChromium() }()
	m.Run()
}
