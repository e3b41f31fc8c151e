package httpapi

import (
	_ "embed"
	"net/http"

	"github.com/gin-gonic/gin"
)

//go:embed openapi.yaml
var openAPIDocument []byte

func (handlers) openAPI(c *gin.Context) { c.Data(http.StatusOK, "application/yaml", openAPIDocument) }
