package store

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redisrun"
)

// Names returns the names at some ascending offsets of a page, with "" for
// a user who has been erased.
func (s *Store) Names(ctx context.Context, dictionary *Dictionary, page bitpage.Page, offsets []uint32) ([]string, error) {
	names := make([]string, 0, len(offsets))
	for len(names) < len(offsets) {
		var blocks []uint32
		for _, offset := range offsets[len(names):] {
			if block := (page.Base() + offset) / blockNames; len(blocks) == 0 || block != blocks[len(blocks)-1] {
				if len(blocks) >= s.Redis.TripBytes()/maxBlockBytes {
					break
				}
				blocks = append(blocks, block)
			}
		}
		lines, err := s.readBlocks(ctx, dictionary, page.Lane, blocks)
		if err != nil {
			return nil, err
		}
		for _, offset := range offsets[len(names):] {
			ordinal := page.Base() + offset
			block, read := lines[ordinal/blockNames]
			if !read {
				break
			}
			if int(ordinal%blockNames) >= len(block)-1 { // the last line ends in a newline too
				return nil, s.Redis.BadKey(s.Keys.Names(page.Lane), errors.New("it has no name for ordinal "+strconv.Itoa(int(ordinal))))
			}
			name, _, _ := strings.Cut(block[ordinal%blockNames], "\t")
			names = append(names, strings.Clone(name))
		}
	}
	return names, nil
}

// readBlocks returns the lines of each block.
func (s *Store) readBlocks(ctx context.Context, dictionary *Dictionary, lane bitpage.Lane, blocks []uint32) (map[uint32][]string, error) {
	var calls []redisrun.Call
	for some := range redisrun.Split(blocks, func(uint32) redisrun.Load { return redisrun.Load{Args: 1, Bytes: maxBlockBytes} }) {
		c := namesScript.Call([]string{s.Keys.Names(lane)}, redisrun.AppendPointers([]any{dictionary.Versions(lane).String()}, some)...)
		c.ReplyBytes = len(some) * maxBlockBytes
		calls = append(calls, c)
	}
	lines := make(map[uint32][]string, len(blocks))
	for _, result := range s.Redis.Run(ctx, calls...) {
		var texts []string
		if err := result.Scan(&texts); err != nil {
			return nil, err
		}
		for _, text := range texts {
			lines[blocks[len(lines)]] = strings.Split(text, "\n")
		}
	}
	return lines, nil
}
