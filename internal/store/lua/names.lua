-- Reads blocks of names.
-- KEYS: 1 names.
-- ARGV: 1 proofs, then block numbers.
if not proven(KEYS[1], ARGV[1]) then return redis.error_reply(STALE) end
local blocks = call('HMGET', KEYS[1], unpack(ARGV, 2))
for i = 1, #ARGV - 1 do
  blocks[i] = blocks[i] or ''
end
return {blocks}
