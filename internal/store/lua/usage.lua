-- Tells how much a lane holds. For the meta lane, the second key is the list of events.
-- KEYS: 1 lane state, 2 ordinals or events, 3 the erase log.
-- ARGV: 1 the command that counts the second key's members.
-- Returns {their number, the journal's head, the fold mark, the erase log's size or -1 if the user may not ask}.
local state = call('HMGET', KEYS[1], 'head', 'folded')
local erases = try('ZCARD', KEYS[3])
return {call(ARGV[1], KEYS[2]), tonumber(state[1] or 0), tonumber(state[2] or 0), failed(erases) and -1 or erases}
