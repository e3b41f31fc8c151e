-- Reads pages of one lane, each page's two keys at one instant.
-- KEYS: 1 lane state, 2 names, then (packed, plain) for each page.
-- ARGV: 1 proofs, 2 unused, then for each page the packed header that the
--       caller already has, and what it wants of the plain key:
--   ''        its bytes          '-'          nothing
--   '#'       its count of bits  '?1 20 300'  those bits, as a text of 0 and 1
--   any other its bytes, unless the lane's write stamp still equals this
-- Returns {epoch, write stamp}, then (packed, plain) for each page: a text,
-- a number (a count, or 0 for "as you have it"), or {error}.
if not proven(KEYS[2], ARGV[1]) then return redis.error_reply(STALE) end
local state = redis.call('HMGET', KEYS[1], 'epoch', 'written')
local reply = {state[1] or '', state[2] or ''}
local try = redis.pcall

local function readPacked(key, known)
  if known ~= '' and try('GETRANGE', key, '0', HEADER_END) == known then return 0 end
  return try('GET', key)
end

local function readPlain(key, want)
  if want == '' then return try('GET', key) end
  if want == '-' then return '' end
  if want == '#' then return try('BITCOUNT', key) end
  if string.sub(want, 1, 1) == '?' then
    local found = {}
    for offset in string.gmatch(want, '%d+') do
      local bit = try('GETBIT', key, offset)
      if failed(bit) then return bit end
      found[#found + 1] = bit == 1 and '1' or '0'
    end
    return table.concat(found)
  end
  if want == state[2] then
    local length = try('STRLEN', key)
    if type(length) == 'number' and length > 0 then return 0 end
  end
  return try('GET', key)
end

local function item(value)
  if type(value) == 'table' then return {value.err} end
  return value or ''
end

for i = 3, #KEYS, 2 do
  reply[i] = item(readPacked(KEYS[i], ARGV[i]))
  reply[i + 1] = item(readPlain(KEYS[i + 1], ARGV[i + 1]))
end
return reply
