package store

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store/journal"
)

// The Lua helpers that scripts of several packages use. A script lists those that it needs before its own source.
var (
	//go:embed lua/versions.lua
	VersionsLua string
	//go:embed lua/ordinals.lua
	OrdinalsLua string
	//go:embed lua/erase_version.lua
	EraseVersionLua string
	//go:embed lua/erase_log.lua
	EraseLogLua string
	//go:embed lua/expiry.lua
	ExpiryLua string
	//go:embed lua/journal.lua
	JournalLua string
	//go:embed lua/registry.lua
	RegistryLua string
	//go:embed lua/metadata.lua
	MetadataLua string
	//go:embed lua/session.lua
	SessionLua string
)

// NewScript is [redisrun.NewScript] for the stored format's constants, followed by some Lua sources.
func NewScript(sources ...string) *redisrun.Script {
	return redisrun.NewScript(joinLua(sources))
}

// NewGrowingScript is the same for [redisrun.NewGrowingScript].
func NewGrowingScript(sources ...string) *redisrun.Script {
	return redisrun.NewGrowingScript(joinLua(sources))
}

// luaConstants gives every script the constants of the stored format.
var luaConstants = strings.Join([]string{
	fmt.Sprintf("local HEADER_END = '%d'", bitpage.HeaderBytes-1),
	fmt.Sprintf("local MAX_VALUE, MAX_SHEET = %d, %d", bitpage.MaxValueBytes, bitpage.MaxSheetBytes),
	fmt.Sprintf("local RECORD_BYTES, KEPT_BYTES = %d, %d", journal.RecordBytes, journal.KeptBytes),
	fmt.Sprintf("local MAX_SCORE = %d", int64(MaxEraseScore)),
	fmt.Sprintf("local BLOCK_NAMES = %d", blockNames),
	fmt.Sprintf("local DEFAULT_EVENT, TOKEN_MARK = %q, %q", ident.DefaultEvent, tokenMark),
	fmt.Sprintf("local SHEETS_FIELD, LANE_SHEETS_FIELD = %q, %q", sheetsField, laneSheetsPrefix),
}, "\n")

func joinLua(sources []string) string { return luaConstants + "\n" + strings.Join(sources, "\n") }
