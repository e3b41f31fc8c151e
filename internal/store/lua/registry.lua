-- Helpers for the scripts that use the registry. KEYS[1] is the meta.

local function parseDays(text)
  return string.match(text, '^(%d+) (%d+)$')
end

local function widen(key, event, page, first, last)
  local known = call('HGET', key, page)
  local knownFirst, knownLast = parseDays(known or '')
  if knownFirst then
    if tonumber(knownFirst) < tonumber(first) then first = knownFirst end
    if tonumber(knownLast) > tonumber(last) then last = knownLast end
  elseif known then
    call('HSET', KEYS[1], 'damaged:pages:' .. event, 'surely')
  end
  if known ~= first .. ' ' .. last then call('HSET', key, page, first .. ' ' .. last) end
end

-- A key that is rightly missing is called unused in the meta, or else it would pass for lost.
local function setUnused(name, unused)
  if unused then call('HSET', KEYS[1], 'unused:' .. name, '1') else call('HDEL', KEYS[1], 'unused:' .. name) end
end

local function noteListUse(events)
  setUnused('events', call('SCARD', events) == 0)
end

-- Follows a change to an event's key that may have emptied it.
local function noteUse(events, key, event)
  local empty = call('HLEN', key) == 0
  if event == DEFAULT_EVENT then return setUnused('pages:' .. event, empty) end
  if call(empty and 'SREM' or 'SADD', events, event) == 1 then noteListUse(events) end
end

-- What the audits have found, as fields of the meta, for a user who may not write them there.
local damage = {}

local function noteDamage(name, certainty)
  try('HSET', KEYS[1], 'damaged:' .. name, certainty)
  table.insert(damage, 'damaged:' .. name)
  table.insert(damage, certainty)
end

-- Notes that a key of the registry has lost entries, where that shows: an event
-- is listed without pages or has pages without being listed, or a key is
-- missing that the meta does not call unused. Returns whether the event is listed.
local function audit(events, event, pages)
  local listed = event == DEFAULT_EVENT or call('SISMEMBER', events, event) == 1
  if pages > 0 and not listed then
    try('SADD', events, event)
    noteDamage('events', 'surely')
    return true
  elseif pages > 0 and event == DEFAULT_EVENT then
    try('HDEL', KEYS[1], 'unused:pages:' .. event)
  elseif pages == 0 and listed and call('HEXISTS', KEYS[1], 'unused:pages:' .. event) == 0 then
    noteDamage('pages:' .. event, 'surely')
  end
  return listed
end

-- Is audit for the list of events as a whole, and returns its size. A meta that fd3c02a
-- made calls nothing unused, so a list that never existed may look lost.
local function auditList(events)
  local size, meta = call('SCARD', events), call('HMGET', KEYS[1], 'epoch', 'unused:events', 'damaged:events')
  local epoch, unused, damaged = meta[1], meta[2], meta[3]
  if size > 0 and unused then
    try('HDEL', KEYS[1], 'unused:events')
  elseif size == 0 and epoch and not unused and not damaged then
    noteDamage('events', string.find(epoch, TOKEN_MARK, 1, true) and 'surely' or 'maybe')
  end
  return size
end

