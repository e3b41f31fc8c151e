-- Sets bits in a hand-written minute key.
-- KEYS: 1 the key.
-- ARGV: 1 its TTL, then offsets.
local length = redis.pcall('STRLEN', KEYS[1])
if failed(length) then return {length.err} end
local fields = {}
for i = 2, #ARGV do
  local n = #fields
  fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4] = 'SET', 'u1', ARGV[i], '1'
end
if failed(redis.pcall('BITFIELD', KEYS[1], unpack(fields))) then
  for i = 2, #ARGV do
    redis.call('SETBIT', KEYS[1], ARGV[i], '1')
  end
end
if redis.call('TTL', KEYS[1]) < tonumber(ARGV[1]) then redis.call('EXPIRE', KEYS[1], ARGV[1]) end
return {}
