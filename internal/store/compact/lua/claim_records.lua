-- Trims a lane's journal, and leases its unfolded records to one process. It needs journal.lua and lease.lua.
-- Returns {head, its tag, fold mark, erase version, {users being erased}, 1 if there is work, {records},
-- the retention's revision}.
local stateKey, journalKey, erasingKey = takeKeys(3)
local now, ignoresLease, mostBytes = takeArgs(3)

local LEASE_MILLISECONDS, TRIM_SECONDS = 4000, 90
local journal = openJournal(stateKey, journalKey)
local eraseVersion, lastTrim, keepRevision = unpack(call('HMGET', stateKey, 'erased', 'trim', 'keep_revision'))

-- Each trim removes what was older than the head at the trim before.
local trimTo, trimmedAt = string.match(lastTrim or '0 0', '(%d+) (%d+)')
if journal.head > 0 and now - trimmedAt >= TRIM_SECONDS then
  local removed = call('ZREMRANGEBYSCORE', journalKey, '-inf', digits(math.min(tonumber(trimTo), journal.folded)))
  if removed > 0 or tonumber(trimTo) ~= journal.head then
    call('HSET', stateKey, 'trim', digits(journal.head) .. ' ' .. now)
  end
end

local erasing = call('SMEMBERS', erasingKey)
local isGranted, records = false, {}
if journal.folded < journal.head then
  local lease = openLease(stateKey, 'lease', nowInMilliseconds())
  isGranted = ignoresLease == '1' or not lease.isHeld(LEASE_MILLISECONDS)
  if isGranted then
    lease.take()
    records = recordsAfter(journalKey, digits(journal.folded), mostBytes)
  end
end
return {
  journal.head, journal.last, journal.folded, eraseVersion or '', erasing,
  isGranted and 1 or 0, records, tonumber(keepRevision or 0),
}
