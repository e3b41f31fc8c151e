-- Reads pages of one lane, each page's two keys at one instant.
-- KEYS: 1 lane state, 2 names, then (packed, plain) for each page, or one key for a sheet.
-- ARGV: 1 proofs, 2 the most bytes to return, then for each the header that the
--       caller already has, and what it wants. Of a page:
--   ''           both keys             '-'  the packed key
--   '?1 20 300'  those bits, as a text of 0 and 1; the packed key only if it is small
--   '!1 20 300'  the same, and the packed key too if either has any of the bits
--   any other    both keys, but the plain one only if the lane's write stamp differs from this
--       Of a sheet:
--   '=' and offsets of three bytes each: the sheet, unless it holds none of those given
-- Returns {epoch, write stamp, journal's head, its tag, fold mark, the retention's revision},
-- then (packed, plain) for each: a text, 0 for "as you have it", or {error}. A
-- packed key or sheet that was only looked into is -2. Where there is no room
-- the pair is (-1, its bytes).
if not proven(KEYS[2], ARGV[1]) then return redis.error_reply(STALE) end
local state = call('HMGET', KEYS[1], 'epoch', 'written', 'head', 'last', 'folded', 'keep_revision')
local reply = {state[1] or '', state[2] or '', tonumber(state[3] or 0), state[4] or '', tonumber(state[5] or 0), tonumber(state[6] or 0)}
local room = tonumber(ARGV[2])
local LOOKED_INTO, SMALL_BYTES = -2, 200

-- Returns an item of the reply, or else nil and the bytes to get.
local function measure(key, known, most)
  if known ~= '' and try('GETRANGE', key, '0', HEADER_END) == known then return 0, 0 end
  local length = try('STRLEN', key)
  if length == 0 then return '', 0 end
  if failed(length) then return {length.err}, 0 end
  if length > most then return {'its ' .. length .. ' bytes are more than a page'}, 0 end
  return nil, length
end

local function get(key)
  local value = try('GET', key)
  return failed(value) and {value.err} or value
end

-- These three return the pair of items, with nil for what is to be got, and its bytes.
local function planSheet(key, known, want)
  local sheet, bytes = measure(key, known, MAX_SHEET)
  if sheet or want == '=' then return sheet, '', bytes end
  local value = redis.call('GET', key)
  for at = 2, #want, 3 do
    if string.find(value, string.sub(want, at, at + 2), 1, true) then return nil, '', bytes end
  end
  if string.sub(value, 1, 4) ~= 'RCS2' then return nil, '', bytes end
  return LOOKED_INTO, '', 0
end

local function planBits(packedKey, plainKey, known, want)
  local packed, bytes = measure(packedKey, known, MAX_VALUE)
  local plain = measure(plainKey, '', MAX_VALUE)
  if type(plain) == 'table' then return '', plain, 0 end
  local _, wanted = string.gsub(want, ' ', '')
  local has = bytes > SMALL_BYTES * wanted and lookInside(packedKey, bytes)
  if plain and not has then return packed, '', bytes end
  local found = {}
  for offset in string.gmatch(want, '%d+') do
    found[#found + 1] = (has and has(tonumber(offset)) or not plain and redis.call('GETBIT', plainKey, offset) == 1) and '1' or '0'
  end
  found = table.concat(found)
  if has and not (string.find(found, '1') and string.sub(want, 1, 1) == '!') then packed, bytes = LOOKED_INTO, 0 end
  return packed, found, bytes
end

local function planPage(packedKey, plainKey, known, want)
  local packed, bytes = measure(packedKey, known, MAX_VALUE)
  if want == '-' then return packed, '', bytes end
  local plain, plainBytes = measure(plainKey, '', MAX_VALUE)
  if not plain and want == state[2] then return packed, 0, bytes end
  return packed, plain, bytes + plainBytes
end

local plans, key = {['?'] = planBits, ['!'] = planBits}, 3
for arg = 3, #ARGV, 2 do
  local kind, first, second = string.sub(ARGV[arg + 1], 1, 1), KEYS[key], KEYS[key + 1]
  local packed, plain, bytes
  if kind == '=' then
    key, packed, plain, bytes = key + 1, planSheet(first, ARGV[arg], ARGV[arg + 1])
  else
    key, packed, plain, bytes = key + 2, (plans[kind] or planPage)(first, second, ARGV[arg], ARGV[arg + 1])
  end
  if bytes > room then
    reply[arg + 4], reply[arg + 5] = -1, bytes
  else
    room = room - bytes
    reply[arg + 4], reply[arg + 5] = packed or get(first), plain or get(second)
  end
end
return reply
