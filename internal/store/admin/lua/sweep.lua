-- The steps that take users, or whole keys, out of pages.
local lane = openLane()
local steps = {}

-- Clears the offsets, of three bytes each, in a plain key. It neither creates nor grows the key.
local function clearBits(plainKey, offsets)
  for at = 1, #offsets, 3 do
    local high, middle, low = string.byte(offsets, at, at + 2)
    local offset = string.format('%d', high * 65536 + middle * 256 + low)
    if call('GETBIT', plainKey, offset) == 1 then call('SETBIT', plainKey, offset, '0') end
  end
end

-- Takes users out of pages. Returns {the conflicts}, as rewrite.lua has them.
function steps.clear()
  local erasingKey = takeKeys(1)
  local stillErasing = takeArgs(1) -- the members that the set must still have, a line each
  for member in string.gmatch(stillErasing, '[^\n]+') do
    if call('SISMEMBER', erasingKey, member) == 0 then return redis.error_reply(STALE) end
  end
  lane.noteUnlistedChange()

  local conflicts = rewritePages(function(page)
    local offsets = takeArgs(1)
    if page.plainKey then clearBits(page.plainKey, offsets) end
    if not hasHeader(call, page.key, page.header) then return false end
    if page.value ~= '' then call('SET', page.key, page.value, 'KEEPTTL') end
    return true
  end)
  return {conflicts}
end

-- Deletes keys.
function steps.delete()
  local keys = takeKeyList(keysLeft())
  lane.noteUnlistedChange()
  for _, key in ipairs(keys) do
    call('DEL', key)
  end
end

-- Returns {the names of a page's summaries}.
function steps.listSummaries()
  local listKey = takeKeys(1)
  local pageNumber = takeArgs(1)
  return {listSummaries(listKey, '^%d+:' .. pageNumber .. ':')}
end

function steps.deleteSummaries()
  deleteRemainingSummaries(takeKeys(1))
end

return lane.runStep(steps)
