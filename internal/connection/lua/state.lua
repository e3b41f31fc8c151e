-- The opening of every script that changes connections. Holders.call sends its inputs.
--
-- Its first command is the script's first write, which decides whether a full Redis lets the script go on.
-- So such a script is made by store.NewGrowingScript, and must add nothing but stream entries if state.isFull.
--
-- The state has a field for each holder, "VERSION SIZE CALLS TOKENS". VERSION grows with each script that
-- the holder sends, and is CLEARING once its pairs have begun to leave. SIZE is the number of its pairs.
-- CALLS counts the calls of Holders.Apply, and TOKENS has those of the latest, newest first.
local CLEARING = -1

local function openState(holderName)
  local stateKey, leasesKey, changesKey, eventsKey, sharedKey = takeKeys(5)
  local maxGap, manualClock = takeArgs(2)
  local state = {key = stateKey, leasesKey = leasesKey, changesKey = changesKey, eventsKey = eventsKey, sharedKey = sharedKey}

  -- Neither command changes anything. A full Redis refuses the first, and after the second it refuses nothing.
  local refusal = failed(try('ZADD', leasesKey, 'XX', '0', ''))
  if refusal then
    state.isFull = string.find(refusal, 'OOM', 1, true) ~= nil
    if not state.isFull then call('ZADD', leasesKey, 'XX', '0', '') end
    call('HDEL', stateKey, '')
  end

  local holderField = 'holder:' .. (holderName or '')
  local found = call('HMGET', stateKey, 'epoch', 'head', 'bytes', 'pairs', 'events', 'erased', 'damaged', 'rebuilt', holderField)
  local head, bytes, events = found[2] or '0-0', tonumber(found[3] or 0), tonumber(found[5] or 0)
  state.exists = found[1] ~= false
  state.pairs = tonumber(found[4] or 0)
  state.erased = found[6] or ''
  state.isDamaged = found[7] ~= false
  state.wasRebuilt = found[8] ~= false
  state.now = nowInMilliseconds()

  local writes = {}
  function state.set(field, value)
    writes[#writes + 1] = field
    writes[#writes + 1] = value
  end

  -- Has everything rebuilt, because a key is missing. See damage.go.
  function state.noteDamage()
    state.isDamaged = true
    call('HSET', stateKey, 'damaged', '1')
  end

  -- Changes one of the numbers that say how many members another key must have.
  function state.count(field, change)
    if change ~= 0 then call('HINCRBY', stateKey, field, digits(change)) end
  end

  function state.countEvents(change)
    if change == 0 then return end
    if events == 0 then call('PERSIST', changesKey) end
    events = events + change
    state.set('events', digits(events))
  end

  state.record = found[9]
  if state.record then
    local version, size, calls, tokens = string.match(state.record, '^(%S+) (%S+) (%S+) (.*)$')
    state.holder = {version = tonumber(version), size = tonumber(size), calls = tonumber(calls), tokens = tokens}
  end

  function state.saveHolder()
    local holder = state.holder
    state.set(holderField, string.format('%.0f %.0f %.0f %s', holder.version, holder.size, holder.calls, holder.tokens))
  end

  function state.deleteHolder()
    call('HDEL', stateKey, holderField)
    state.count('holders', -call('ZREM', leasesKey, holderName))
  end

  local function nextID(time)
    local lastTime, number = string.match(head, '^(%d+)-(%d+)$')
    return string.format('%.0f-%.0f', math.max(time, tonumber(lastTime)), number + 1)
  end

  -- Deletes the entries from before the last trim, so that each is kept for one to two periods.
  local function trim()
    local before = call('HGET', stateKey, 'trim_before')
    if before then call('XTRIM', changesKey, 'MINID', before) end
    state.set('trim_before', nextID(0))
    state.set('trimmed_at', digits(state.now))
    state.set('bytes', '0')
  end

  -- Moves the clock that leases go by, and returns its time. It stands still while no process comes by, so an
  -- outage uses up no lease. This is also where the keys are checked, and where old entries go.
  function state.tick()
    call('XLEN', changesKey) -- a user who may not use streams must fail before anything has changed
    local last = call('HMGET', stateKey, 'clock', 'seen_at', 'trimmed_at', 'holders', 'shared')
    state.holders = call('ZCARD', leasesKey)
    local isWhole = state.holders == tonumber(last[4] or 0) and call('ZCARD', eventsKey) == events
      and call('HLEN', sharedKey) == tonumber(last[5] or 0)
    if not isWhole then state.noteDamage() end

    local clock = tonumber(last[1] or 0)
    local gap = state.now - tonumber(last[2] or 0)
    if manualClock ~= '' then
      clock = tonumber(manualClock)
    elseif gap > 0 and gap <= tonumber(maxGap) then
      clock = clock + gap
    end
    state.clock = clock
    state.isTrimDue = math.abs(state.now - tonumber(last[3] or 0)) >= TRIM_MILLISECONDS
    return clock
  end

  -- Returns the milliseconds until the first lease runs out, or -1 if there is none. It needs tick.
  function state.untilFirstEnd()
    local first = call('ZRANGE', leasesKey, '0', '0', 'WITHSCORES')
    if not first[1] then return -1 end
    return math.max(tonumber(first[2]) - state.clock, 0)
  end

  local entry
  -- Has save append an entry. Further fields may follow the two texts.
  function state.append(joined, left, ...)
    local id = nextID(state.now)
    entry = {id, 'prev', head, 'joined', joined, 'left', left, ...}
    head = id
    bytes = bytes + ENTRY_BYTES + #joined + #left
    state.set('head', id)
    state.set('bytes', digits(bytes))
  end

  function state.save()
    if not state.exists then
      call('UNLINK', changesKey)
      state.set('epoch', unique('e'))
      if not entry then state.set('head', head) end
    end
    if state.clock then
      state.set('clock', digits(state.clock))
      state.set('seen_at', digits(state.now))
    end
    if state.isTrimDue or bytes >= TRIM_BYTES then trim() end
    if writes[1] then call('HSET', stateKey, unpack(writes)) end
    if not entry then return end
    -- This comes last, so that if it fails, readers find a gap and nothing else is amiss.
    call('XADD', changesKey, unpack(entry))
    if events == 0 then call('PEXPIRE', changesKey, digits(2 * TRIM_MILLISECONDS)) end
  end

  return state
end
