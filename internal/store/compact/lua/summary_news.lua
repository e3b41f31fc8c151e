-- Tells what has happened in a lane since its summaries were last checked. It needs journal.lua and own_erases.lua.
-- Returns {the journal's head, its tag, the fold mark, the erase version, the latest that may have left a user in a summary,
-- 1 during an erase or a drop,
-- about how many summaries there are, Redis's time, and the list's checked_for, checked_to, checked_tag and checked_at},
-- or with an offset {{the records after it}}.
local stateKey, journalKey, listKey, erasingKey, erasingFromKey = takeKeys(5)

if argsLeft() > 0 then
  local offset, mostBytes = takeArgs(2)
  return {recordsAfter(journalKey, offset, mostBytes)}
end

local count = try('HLEN', listKey)
if failed(count) then -- the list is of another type, and the summaries can all be made again
  redis.call('DEL', listKey)
  count = 0
end
local checked = call('HMGET', listKey, 'checked_for', 'checked_to', 'checked_tag', 'checked_at')
local journal = openJournal(stateKey, journalKey)
local eraseVersion, dropping = unpack(call('HMGET', stateKey, 'erased', 'dropping'))
local isRemoving = dropping or call('SCARD', erasingKey) + call('SCARD', erasingFromKey) > 0
local ownErases = openOwnErases(listKey, stateKey, erasingKey, erasingFromKey)
local CHECKED_FIELDS = 5
return {
  journal.head, journal.last, journal.folded, eraseVersion or '', ownErases.otherVersion, isRemoving and 1 or 0,
  math.max(0, count - CHECKED_FIELDS), tonumber(nowInSeconds()),
  checked[1] or '', tonumber(checked[2]) or 0, checked[3] or '', tonumber(checked[4]) or 0,
}
