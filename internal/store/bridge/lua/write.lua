-- Sets bits in a hand-written minute key, and gives it at least the TTL.
local key = takeKeys(1)
local ttl = takeArgs(1)
local offsets = takeArgList(argsLeft())

local fields = {}
for _, offset in ipairs(offsets) do
  local n = #fields
  fields[n + 1], fields[n + 2], fields[n + 3], fields[n + 4] = 'SET', 'u1', offset, '1'
end
local reply = try('BITFIELD', key, unpack(fields))
if failed(reply) then -- not every server has BITFIELD
  for _, offset in ipairs(offsets) do
    call('SETBIT', key, offset, '1')
  end
end
if call('TTL', key) < tonumber(ttl) then call('EXPIRE', key, ttl) end
return {}
