-- Sets bits in a hand-written minute key.
-- KEYS: 1 the key.
-- ARGV: 1 its TTL, then offsets.
local fields = {}
for i = 2, #ARGV do
  local n = #fields
  fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4] = 'SET', 'u1', ARGV[i], '1'
end
if failed(try('BITFIELD', KEYS[1], unpack(fields))) then
  for i = 2, #ARGV do
    call('SETBIT', KEYS[1], ARGV[i], '1')
  end
end
if call('TTL', KEYS[1]) < tonumber(ARGV[1]) then call('EXPIRE', KEYS[1], ARGV[1]) end
return {}
