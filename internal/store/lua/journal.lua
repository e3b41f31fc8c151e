-- Helpers for the scripts that use a lane's journal.
-- A record is "start tag-before tag\n" and its changes, scored by where it ends.

-- Returns the journal's keys and its position.
local function openJournal(stateKey, journalKey)
  local state = call('HMGET', stateKey, 'head', 'last', 'folded', 'written')
  return {
    stateKey = stateKey,
    key = journalKey,
    head = tonumber(state[1] or 0),
    last = state[2] or '',
    folded = tonumber(state[3] or 0),
    written = state[4] or '',
  }
end

-- Returns the records that end within some bytes after an offset in digits, and at least one if there is any.
local function recordsAfter(journalKey, offset, bytes)
  local after = '(' .. offset
  local records = call('ZRANGEBYSCORE', journalKey, after, digits(offset + bytes))
  return records[1] and records or call('ZRANGEBYSCORE', journalKey, after, '+inf', 'LIMIT', 0, 1)
end

local function newTag(token)
  return string.sub(redis.sha1hex(unique(token)), 1, 12)
end

-- Appends one record. Any further arguments are fields and values to set in the state.
-- The caller renews the journal's TTL.
local function appendRecord(journal, tag, changes, isUnfolded, ...)
  local TRIM_EVERY_BYTES = 65536
  -- The write version is the tag of the last record, unless something has changed the lane without a record.
  -- A zero byte tells readers of such a change.
  if journal.written ~= journal.last then changes = '\0' .. changes end
  local head = journal.head + #changes + RECORD_BYTES
  local folded = (journal.folded == journal.head and not isUnfolded) and head or journal.folded
  call('ZADD', journal.key, digits(head), digits(journal.head) .. ' ' .. journal.last .. ' ' .. tag .. '\n' .. changes)
  call('HSET', journal.stateKey,
    'head', digits(head), 'last', tag, 'written', tag, 'folded', digits(folded), 'format', '2', ...)
  if math.floor(head / TRIM_EVERY_BYTES) > math.floor(journal.head / TRIM_EVERY_BYTES) then
    call('ZREMRANGEBYSCORE', journal.key, '-inf', digits(math.min(folded, head - KEPT_BYTES)))
  end
  journal.head, journal.folded = head, folded
  journal.last, journal.written = tag, tag
end
