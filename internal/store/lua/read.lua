-- Reads pages and sheets of one lane, each page's two keys at one instant.
-- Each comes with the header that the caller already has, and with what the caller wants. Of a page:
--   ''           both keys
--   '-'          the packed key
--   '?1 20 300'  those bits, as a text of 0 and 1; the packed key only if it is small
--   '!1 20 300'  the same, and the packed key too if either has any of the bits
--   any other    both keys, but the plain one only if the lane's write version differs from this
-- Of a sheet:
--   '=' and offsets of three bytes each: the sheet, unless it holds none of those given
-- Of a summary: '+', then what is wanted as of a page, and the summary's own inputs.
-- Returns {epoch, write version, journal's head, its tag, fold mark, the retention's revision},
-- then (packed, plain) for each: a text, 0 for "as you have it", or {error}. A
-- packed key or sheet that was only looked into is -2. One that the caller is to
-- GET is (its bytes, its header), and has no plain key beside it. For any other
-- page without room the pair is (-1, its bytes). A summary that cannot be used is -3.
local stateKey, namesKey = takeKeys(2)
-- The last is the room for large values that a GET could fetch.
local dictionaryVersions, mostBytes, mostLargeBytes = takeArgs(3)

if not hasVersions(namesKey, dictionaryVersions) then return redis.error_reply(STALE) end
local epoch, writeVersion, head, tag, folded, keepRevision =
  unpack(call('HMGET', stateKey, 'epoch', 'written', 'head', 'last', 'folded', 'keep_revision'))
local NO_ROOM, LOOKED_INTO, NO_SUMMARY = -1, -2, -3
local SMALL_BYTES = 200
local LARGE_BYTES = 2048 -- from which a GET of its own costs less than a value's way through Lua

local function isKnown(key, known)
  return known ~= '' and try('GETRANGE', key, '0', HEADER_END) == known
end

-- Returns an item of the reply, or else nil and the bytes to get.
local function measure(key, known, most)
  if isKnown(key, known) then return 0, 0 end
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

-- Reports whether a sheet has the three bytes of any wanted user.
local function mayHold(sheet, want)
  for at = 2, #want, 3 do
    -- Most users of a page share their first byte, so a search that leaves it out is quicker.
    local found = string.find(sheet, string.sub(want, at + 1, at + 2), 2, true)
    if found and string.find(sheet, string.sub(want, at, at + 2), found - 1, true) then return true end
  end
  return false
end

-- These return the pair of items, with nil for what is to be got, and its bytes.
local function planSheet(key, known, want)
  if want ~= '=' and not isKnown(key, known) then
    local value = try('GET', key)
    if not value then return '', '', 0 end
    local isSheet = not failed(value) and #value <= MAX_SHEET and string.sub(value, 1, 4) == 'RCS2'
    if isSheet and not mayHold(value, want) then return LOOKED_INTO, '', 0 end
  end
  local sheet, bytes = measure(key, known, MAX_SHEET)
  return sheet, '', bytes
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
    local isSet = (has and has(tonumber(offset))) or (not plain and redis.call('GETBIT', plainKey, offset) == 1)
    found[#found + 1] = isSet and '1' or '0'
  end
  found = table.concat(found)
  if has and not (string.find(found, '1') and string.sub(want, 1, 1) == '!') then packed, bytes = LOOKED_INTO, 0 end
  return packed, found, bytes
end

local function planPage(packedKey, plainKey, known, want)
  local kind = string.sub(want, 1, 1)
  if kind == '?' or kind == '!' then return planBits(packedKey, plainKey, known, want) end
  local packed, bytes = measure(packedKey, known, MAX_VALUE)
  if want == '-' then return packed, '', bytes end
  local plain, plainBytes = measure(plainKey, '', MAX_VALUE)
  if not plain and want == writeVersion then return packed, 0, bytes end
  return packed, plain, bytes + plainBytes
end

-- A summary that stands for all that its days hold is read as a page without a plain key.
local function planSummary(listKey, summary, known, want)
  local isUsable = try('STRLEN', summary.key) ~= 0 and matchesItsDays(listKey, summary) and not hasPlainKeys(summary)
  if not isUsable then return NO_SUMMARY, '', 0 end
  return planPage(summary.key, summary.plainKeys[1], known, want)
end

local reply = {
  epoch or '', writeVersion or '', tonumber(head or 0), tag or '', tonumber(folded or 0), tonumber(keepRevision or 0),
}
local items, room, largeRoom = #reply, tonumber(mostBytes), tonumber(mostLargeBytes)
while argsLeft() > 0 do
  local known, want = takeArgs(2)
  local kind = string.sub(want, 1, 1)
  local packedKey, plainKey, packed, plain, bytes
  if kind == '=' then
    packedKey = takeKeys(1)
    packed, plain, bytes = planSheet(packedKey, known, want)
  elseif kind == '+' then
    local listKey = takeKeys(1)
    want = takeArgs(1)
    local summary = takeSummary()
    packedKey = summary.key
    packed, plain, bytes = planSummary(listKey, summary, known, want)
  else
    packedKey, plainKey = takeKeys(2)
    packed, plain, bytes = planPage(packedKey, plainKey, known, want)
  end
  local isLarge = bytes >= LARGE_BYTES
  if not packed and plain == '' and (bytes > room or (isLarge and bytes > largeRoom)) then
    reply[items + 1], reply[items + 2] = bytes, redis.call('GETRANGE', packedKey, '0', HEADER_END)
  elseif bytes > room then
    reply[items + 1], reply[items + 2] = NO_ROOM, bytes
  else
    room = room - bytes
    if isLarge then largeRoom = largeRoom - bytes end
    reply[items + 1], reply[items + 2] = packed or get(packedKey), plain or get(plainKey)
  end
  items = items + 2
end
return reply
