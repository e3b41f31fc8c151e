-- Helpers for the scripts that use a lane's journal. KEYS[1] is the lane's state.
-- A record is "start tag-before tag\n" and its changes, scored by where it ends.

local function digits(number)
  return string.format('%d', number)
end

local function journalState()
  local state = call('HMGET', KEYS[1], 'head', 'last', 'folded', 'written', 'epoch')
  return {head = tonumber(state[1] or 0), last = state[2] or '', folded = tonumber(state[3] or 0), written = state[4] or '', epoch = state[5] or ''}
end

-- Returns the records that end within some bytes after an offset in digits, and at least one if there is any.
local function recordsAfter(journal, offset, bytes)
  local after = '(' .. offset
  local records = call('ZRANGEBYSCORE', journal, after, digits(offset + bytes))
  return records[1] and records or call('ZRANGEBYSCORE', journal, after, '+inf', 'LIMIT', 0, 1)
end

local function newTag(token)
  return string.sub(redis.sha1hex(unique(token)), 1, 12)
end

-- The write stamp is the tag of the last record, unless something changed the lane without one.
-- The caller renews the journal's TTL. Any further arguments are fields and values to set in the state.
local function append(journal, state, tag, changes, unfolded, ...)
  if state.written ~= state.last then changes = '\0' .. changes end
  local head = state.head + #changes + RECORD_BYTES
  local folded = (state.folded == state.head and not unfolded) and head or state.folded
  call('ZADD', journal, digits(head), digits(state.head) .. ' ' .. state.last .. ' ' .. tag .. '\n' .. changes)
  call('HSET', KEYS[1], 'head', digits(head), 'last', tag, 'written', tag, 'folded', digits(folded), 'format', '2', ...)
  if math.floor(head / 65536) > math.floor(state.head / 65536) then
    call('ZREMRANGEBYSCORE', journal, '-inf', digits(math.min(folded, head - KEPT_BYTES)))
  end
  state.head, state.last, state.written, state.folded = head, tag, tag, folded
end

