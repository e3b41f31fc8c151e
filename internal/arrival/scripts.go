package arrival

import (
	"embed"

	"github.com/rollcall/rollcall/internal/store"
)

//go:embed lua
var luaFiles embed.FS

var (
	createScript   = store.NewScript(lua("group"), lua("create"))
	deleteScript   = store.NewScript(lua("group"), lua("delete"))
	stateScript    = store.NewScript(lua("group"), lua("state"))
	statusScript   = store.NewScript(lua("group"), lua("status"))
	batchesScript  = store.NewScript(lua("group"), lua("batches"))
	announceScript = store.NewGrowingScript(lua("group"), lua("announce"))
	changeScript   = store.NewScript(lua("group"), lua("change"))
	scanScript     = store.NewScript(lua("group"), lua("entries"), lua("scan"))
	deliverScript  = store.NewScript(lua("group"), lua("entries"), lua("deliver"))
	settleScript   = store.NewScript(lua("group"), lua("settle"))
	listScript     = store.NewScript(lua("list"))
	erasesScript   = store.NewScript(store.EraseLogLua, lua("erases"))
)

func lua(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}
