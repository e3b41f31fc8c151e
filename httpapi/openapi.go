package httpapi

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/internal/api"
)

func (handlers) openAPI(c *gin.Context) {
	c.Data(http.StatusOK, "application/yaml", api.OpenAPIDocument)
}
