package store

import (
	"embed"
	"fmt"
	"strings"

	"github.com/rollcall/rollcall/internal/redisrun"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store/journal"
)

//go:embed lua
var luaFiles embed.FS

// The Lua helpers that scripts of several packages use. A script lists those that it needs before its own source.
var (
	//go:embed lua/versions.lua
	VersionsLua string
	//go:embed lua/ordinals.lua
	OrdinalsLua string
	//go:embed lua/erase_version.lua
	EraseVersionLua string
	//go:embed lua/expiry.lua
	ExpiryLua string
	//go:embed lua/journal.lua
	JournalLua string
	//go:embed lua/registry.lua
	RegistryLua string
	//go:embed lua/session.lua
	SessionLua string
)

// NewScript is [redisrun.NewScript] for the stored format's constants, followed by some Lua sources.
func NewScript(sources ...string) *redisrun.Script {
	return redisrun.NewScript(Lua(luaFiles) + strings.Join(sources, "\n"))
}

// NewGrowingScript is the same for [redisrun.NewGrowingScript].
func NewGrowingScript(sources ...string) *redisrun.Script {
	return redisrun.NewGrowingScript(Lua(luaFiles) + strings.Join(sources, "\n"))
}

// Lua returns the source of a script: the format's constants, and then the
// named files of the lua folder in own, or else of this package's, which has the shared helpers.
func Lua(own embed.FS, names ...string) string {
	source := fmt.Sprintf("local HEADER_END, MAX_VALUE, MAX_SHEET, RECORD_BYTES, KEPT_BYTES = '%d', %d, %d, %d, %d\n",
		bitpage.HeaderBytes-1, bitpage.MaxValueBytes, bitpage.MaxSheetBytes, journal.RecordBytes, journal.KeptBytes)
	source += fmt.Sprintf("local BLOCK_NAMES, DEFAULT_EVENT, TOKEN_MARK = %d, %q, %q\n", blockNames, ident.DefaultEvent, tokenMark)
	source += fmt.Sprintf("local SHEETS_FIELD, LANE_SHEETS_FIELD = %q, %q\n", sheetsField, laneSheetsPrefix)
	for _, name := range names {
		text, err := own.ReadFile("lua/" + name + ".lua")
		if err != nil {
			if text, err = luaFiles.ReadFile("lua/" + name + ".lua"); err != nil {
				panic(err) // a misspelt name, which any test run finds
			}
		}
		source += string(text)
	}
	return source
}
