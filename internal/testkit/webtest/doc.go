// Package webtest has only tests: the dashboard and the stream in a browser and
// behind nginx, the routes against their OpenAPI document, and the examples in the
// docs with real clients. It is a module of its own, so that apps which embed the
// library do not inherit what these tests depend on.
package webtest
