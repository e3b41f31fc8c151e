-- Trims a lane's journal, and leases its unfolded records to one process. It needs journal.lua and lease.lua.
-- Returns {head, its tag, fold mark, erase version, {users being erased}, 1 if there is work, {records},
-- the retention's revision, Redis's time if any record waits, the last fold's time, the size of its sheets}.
local stateKey, journalKey, erasingKey = takeKeys(3)
local now, mostBytes = takeArgs(2)
-- 'look' claims nothing, and 'urgent' claims whoever has the lease.
-- An offset claims if that is still the fold mark, and nobody has the lease.
local mode = takeArgs(1)

local LEASE_MILLISECONDS, TRIM_SECONDS = 4000, 90
local journal = openJournal(stateKey, journalKey)
local eraseVersion, lastTrim, keepRevision, foldedAt, foldBytes =
  unpack(call('HMGET', stateKey, 'erased', 'trim', 'keep_revision', 'folded_at', 'fold_bytes'))

-- Each trim removes what was older than the head at the trim before.
local trimTo, trimmedAt = string.match(lastTrim or '0 0', '(%d+) (%d+)')
if journal.head > 0 and now - trimmedAt >= TRIM_SECONDS then
  local removed = call('ZREMRANGEBYSCORE', journalKey, '-inf', digits(math.min(tonumber(trimTo), journal.folded)))
  if removed > 0 or tonumber(trimTo) ~= journal.head then
    call('HSET', stateKey, 'trim', digits(journal.head) .. ' ' .. now)
  end
end

local isGranted, records, erasing, milliseconds = false, {}, {}, 0
if journal.folded < journal.head then
  milliseconds = nowInMilliseconds()
  local lease = openLease(stateKey, 'lease', milliseconds)
  isGranted = mode == 'urgent' or (mode == digits(journal.folded) and not lease.isHeld(LEASE_MILLISECONDS))
  if isGranted then
    lease.take()
    records = recordsAfter(journalKey, digits(journal.folded), mostBytes)
    erasing = call('SMEMBERS', erasingKey)
  end
end
return {
  journal.head, journal.last, journal.folded, eraseVersion or '', erasing,
  isGranted and 1 or 0, records, tonumber(keepRevision or 0),
  math.floor(milliseconds / 1000), tonumber(foldedAt or 0) or 0, tonumber(foldBytes or 0) or 0,
}
