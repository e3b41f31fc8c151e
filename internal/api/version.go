package api

import (
	"cmp"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
)

// Version returns rollcall's version, also inside an app that embeds it.
var Version = sync.OnceValue(func() string {
	const unknown = "(devel)"
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return unknown
	}
	own := strings.TrimSuffix(reflect.TypeFor[Hosting]().PkgPath(), "/internal/api")
	for _, module := range append([]*debug.Module{&build.Main}, build.Deps...) {
		if module.Path == own {
			return cmp.Or(module.Version, unknown)
		}
	}
	return unknown
})
