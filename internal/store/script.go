package store

import (
	"embed"
	"fmt"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
)

//go:embed lua
var luaFiles embed.FS

// lua returns the source of the last file, behind the helpers in the others.
func lua(files ...string) string {
	source := fmt.Sprintf("local HEADER_END, MAX_VALUE, BLOCK_NAMES, DEFAULT_EVENT, TOKEN_MARK = '%d', %d, %d, %q, %q\n",
		bitpage.HeaderBytes-1, bitpage.MaxValueBytes, blockNames, ident.DefaultEvent, tokenMark)
	for _, file := range files {
		text, err := luaFiles.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err) // a misspelt name, which any test run finds
		}
		source += string(text)
	}
	return source
}
