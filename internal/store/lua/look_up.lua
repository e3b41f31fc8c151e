-- Finds the ordinals of names, and creates none.
-- KEYS: 1 lane state, 2 names, 3 ordinals, 4 the ordinals being erased, 5 those marked by a reclaim.
-- ARGV: 1 proofs, then names.
-- Returns {ordinals handed out, the last allocation's tag, ordinals (-1 for
-- an unknown name), a text that changes with each erase or reclaim, names held,
-- the ordinals being erased, 1 if any are marked}.
if not proven(KEYS[2], ARGV[1]) then return redis.error_reply(STALE) end
local state = call('HMGET', KEYS[1], 'ordinals', 'tag', 'erased', 'reclaimer', 'reclaimed')
if lacksOrdinals(KEYS[3]) then
  if not hasNoNames(KEYS[2], state[1]) then return redis.error_reply('NOORDINALS they must be rebuilt first') end
  try('HSET', KEYS[1], 'emptied', state[1]) -- a user who may not write finds that out each time
  try('HDEL', KEYS[1], 'rebuilding')
end
local ordinals = {}
if #ARGV > 1 then ordinals = call('HMGET', KEYS[3], unpack(ARGV, 2)) end
for i = 1, #ARGV - 1 do
  ordinals[i] = tonumber(ordinals[i] or -1)
end
local erasing = call('SMEMBERS', KEYS[4])
for i = 1, #erasing do
  erasing[i] = tonumber(erasing[i])
end
return {tonumber(state[1] or 0), state[2] or '', ordinals, (state[3] or '') .. (state[5] or ''), call('HLEN', KEYS[3]), erasing,
  state[4] and call('SCARD', KEYS[5]) > 0 and 1 or 0}
