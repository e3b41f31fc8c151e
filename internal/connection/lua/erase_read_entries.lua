-- Reads the stream from one ID through another, which if empty is the newest, until about so many bytes are read.
-- Returns that last ID, and each entry's ID followed by all its pairs as lines.
local stateKey, changesKey = takeKeys(2)
local from, last, room = takeArgs(3)
room = tonumber(room)
if last == '' then last = call('HGET', stateKey, 'head') or '0-0' end

-- An entry may be large, so few are read at a time. Each counts as some bytes, so that few are deleted at a time too.
local ENTRIES_AT_ONCE, ENTRY_COST = 8, 256
local texts = {}
while room > 0 and from ~= '(' .. last do
  local entries = call('XRANGE', changesKey, from, last, 'COUNT', ENTRIES_AT_ONCE)
  for _, entry in ipairs(entries) do
    local id, joined, left = entry[1], entry[2][4], entry[2][6]
    texts[#texts + 1] = id
    texts[#texts + 1] = joined .. '\n' .. left
    room = room - #joined - #left - ENTRY_COST
    from = '(' .. id
  end
  if #entries < ENTRIES_AT_ONCE then break end
end
return {last, texts}
