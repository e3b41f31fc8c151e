-- Tells a reader what is new in the journals of some lanes. Every warm query
-- runs it, so it does no more than it must, and returns few items in a flat list.
-- Returns for each lane, until the bytes are used up: its state as one text, the number of records, and those.
-- The text is the fields below and then the users who are being erased, parted by NUL. Spaces part those users.
local function followLanes()
  local mostBytes, laneBytes = takeArgs(2)

  local room = tonumber(mostBytes)
  local reply, items = {}, 0
  for _ = 1, keysLeft() / 4 do
    local stateKey, journalKey, namesKey, erasingKey = takeKeys(4)
    local dictionaryVersions, offset = takeArgs(2) -- an offset of '' stands for the fold mark
    if dictionaryVersions ~= '' and not hasVersions(namesKey, dictionaryVersions) then return redis.error_reply(STALE) end

    local head, folded, eraseVersion, tag, epoch, writeVersion, reclaimed, ordinals, allocationTag = unpack(call('HMGET',
      stateKey, 'head', 'folded', 'erased', 'last', 'epoch', 'written', 'reclaimed', 'ordinals', 'tag'))
    local erasing = eraseVersion and table.concat(call('SMEMBERS', erasingKey), ' ') or ''
    if offset == '' then offset = folded or '0' end
    local records = offset ~= head and recordsAfter(journalKey, offset, laneBytes) or {}

    reply[items + 1] = (head or '') .. '\0' .. (folded or '') .. '\0' .. (eraseVersion or '') .. '\0' .. (tag or '')
      .. '\0' .. (epoch or '') .. '\0' .. (writeVersion or '') .. '\0' .. (reclaimed or '') .. '\0' .. (ordinals or '')
      .. '\0' .. (allocationTag or '') .. '\0' .. erasing
    reply[items + 2] = #records
    for i = 1, #records do reply[items + 2 + i] = records[i] end
    items = items + 2 + #records
    room = room - #(records[1] or '') -- only a first record can pass a lane's bytes
    if room < 0 then break end
  end
  return reply
end
