-- Helpers for the scripts that use the registry: the list of events, and a hash of pages for each event.

local function parseDays(text)
  return string.match(text, '^(%d+) (%d+)$')
end

local function openRegistry(metaKey, eventsKey)
  -- damage is what the audits have found, as fields and values of the meta, for a user who may not write them there.
  local registry = {damage = {}}

  -- Makes the days of an event's page include first and last.
  function registry.widen(pagesKey, event, page, first, last)
    local known = call('HGET', pagesKey, page)
    local knownFirst, knownLast = parseDays(known or '')
    if knownFirst then
      if tonumber(knownFirst) < tonumber(first) then first = knownFirst end
      if tonumber(knownLast) > tonumber(last) then last = knownLast end
    elseif known then
      call('HSET', metaKey, 'damaged:pages:' .. event, 'surely')
    end
    if known ~= first .. ' ' .. last then call('HSET', pagesKey, page, first .. ' ' .. last) end
  end

  -- A key that is rightly missing is called unused in the meta, so that it does not look lost.
  local function setUnused(name, isUnused)
    if isUnused then
      call('HSET', metaKey, 'unused:' .. name, '1')
    else
      call('HDEL', metaKey, 'unused:' .. name)
    end
  end

  -- Follows a change to the list of events that may have emptied it.
  function registry.noteListUse()
    setUnused('events', call('SCARD', eventsKey) == 0)
  end

  -- Follows a change to an event's key that may have emptied it.
  function registry.noteUse(pagesKey, event)
    local isEmpty = call('HLEN', pagesKey) == 0
    if event == DEFAULT_EVENT then return setUnused('pages:' .. event, isEmpty) end
    local changed = call(isEmpty and 'SREM' or 'SADD', eventsKey, event)
    if changed == 1 then registry.noteListUse() end
  end

  function registry.noteDamage(name, certainty)
    try('HSET', metaKey, 'damaged:' .. name, certainty)
    table.insert(registry.damage, 'damaged:' .. name)
    table.insert(registry.damage, certainty)
  end

  -- Notes that a key of the registry has lost entries, where that shows: an event
  -- is listed without pages or has pages without being listed, or a key is
  -- missing that the meta does not call unused. Returns whether the event is listed.
  function registry.audit(event, pageCount)
    local isListed = event == DEFAULT_EVENT or call('SISMEMBER', eventsKey, event) == 1
    if pageCount > 0 and not isListed then
      try('SADD', eventsKey, event)
      registry.noteDamage('events', 'surely')
      return true
    elseif pageCount > 0 and event == DEFAULT_EVENT then
      try('HDEL', metaKey, 'unused:pages:' .. event)
    elseif pageCount == 0 and isListed and call('HEXISTS', metaKey, 'unused:pages:' .. event) == 0 then
      registry.noteDamage('pages:' .. event, 'surely')
    end
    return isListed
  end

  -- Audits the list of events as a whole, and returns its size. A meta that release fd3c02a
  -- made calls nothing unused, so a list that never existed may look lost.
  function registry.auditList()
    local size = call('SCARD', eventsKey)
    local epoch, unused, damaged = unpack(call('HMGET', metaKey, 'epoch', 'unused:events', 'damaged:events'))
    if size > 0 and unused then
      try('HDEL', metaKey, 'unused:events')
    elseif size == 0 and epoch and not unused and not damaged then
      registry.noteDamage('events', string.find(epoch, TOKEN_MARK, 1, true) and 'surely' or 'maybe')
    end
    return size
  end

  return registry
end
