// Package webtest has only tests: the dashboard in a browser, and the routes
// against their OpenAPI document. It is a module of its own, so that apps which
// embed the library do not inherit what these tests depend on.
package webtest
