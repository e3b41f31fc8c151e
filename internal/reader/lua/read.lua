-- Reads pages of one lane, each page's two keys at one instant.
-- KEYS: 1 lane state, 2 names, then (packed, plain) for each page.
-- ARGV: 1 proofs, 2 the most bytes to return, then for each page the packed
--       header that the caller already has, and what it wants of the plain key:
--   ''        its bytes          '-'          nothing
--   '#'       its count of bits  '?1 20 300'  those bits, as a text of 0 and 1
--   any other its bytes, unless the lane's write stamp still equals this
-- Returns {epoch, write stamp}, then (packed, plain) for each page: a text,
-- a number (a count, or 0 for "as you have it"), or {error}. A page for which
-- there is no room is (-1, its bytes).
if not proven(KEYS[2], ARGV[1]) then return redis.error_reply(STALE) end
local state = call('HMGET', KEYS[1], 'epoch', 'written')
local reply, room = {state[1] or '', state[2] or ''}, tonumber(ARGV[2])

-- This and the next two return an item of the reply, or else nil and the bytes to get.
local function measure(key)
  local length = try('STRLEN', key)
  if failed(length) then return {length.err}, 0 end
  if length > MAX_VALUE then return {'its ' .. length .. ' bytes are more than a page'}, 0 end
  if length == 0 then return '', 0 end
  return nil, length
end

local function measurePacked(key, known)
  if known ~= '' and try('GETRANGE', key, '0', HEADER_END) == known then return 0, 0 end
  return measure(key)
end

local function measurePlain(key, want)
  if want == '-' then return '', 0 end
  local item, length = measure(key)
  if item or want == '' then return item, length end
  if want == state[2] then return 0, 0 end
  if want == '#' then return redis.call('BITCOUNT', key), 0 end
  if string.sub(want, 1, 1) ~= '?' then return nil, length end
  local found = {}
  for offset in string.gmatch(want, '%d+') do
    found[#found + 1] = redis.call('GETBIT', key, offset) == 1 and '1' or '0'
  end
  return table.concat(found), 0
end

local function get(key)
  local value = try('GET', key)
  return failed(value) and {value.err} or value
end

for i = 3, #KEYS, 2 do
  local packed, packedBytes = measurePacked(KEYS[i], ARGV[i])
  local plain, plainBytes = measurePlain(KEYS[i + 1], ARGV[i + 1])
  if packedBytes + plainBytes > room then
    reply[i], reply[i + 1] = -1, packedBytes + plainBytes
  else
    room = room - packedBytes - plainBytes
    reply[i], reply[i + 1] = packed or get(KEYS[i]), plain or get(KEYS[i + 1])
  end
end
return reply
