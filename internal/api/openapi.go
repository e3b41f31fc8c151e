package api

import _ "embed"

// OpenAPIDocument describes the routes.
//
//go:embed openapi.yaml
var OpenAPIDocument []byte
