-- One script of a fold: some of its sheets, or its end. Its session guards the erase version.
--
-- A script is counted only if it did all its work, and runs only if exactly those before it were counted. So
-- the last one moves the fold mark only if every sheet was written, and no failover has undone one.
local session = openSession()
local journalKey, busyKey = takeKeys(2)
-- The fold takes the records from foldMark to endOffset. The last of them has endTag.
local foldMark, endOffset, endTag, isFirstScript, stepName = takeArgs(5)

local stateKey, expiry = session.stateKey, session.expiry
local journal = openJournal(stateKey, journalKey)
if not session.isCurrent or session.ahead > 0 or journal.folded ~= tonumber(foldMark) then
  return redis.error_reply(STALE)
end
-- The receipt shows that later scripts see the same records as the first.
if isFirstScript == '1' and endTag ~= journal.last then
  local record = call('ZRANGEBYSCORE', journalKey, endOffset, endOffset)[1] or ''
  if string.match(record, '^%d+ %x* (%x+)\n') ~= endTag then return redis.error_reply(STALE) end
end

local steps = {}

-- Replaces sheets. An empty value only checks the sheet. Any conflict fails the whole fold, so the reply lists none.
function steps.sheets()
  local conflicts = rewritePages(function(sheet)
    local ttl = takeArgs(1)
    if not hasHeader(try, sheet.key, sheet.header) then return false end
    if sheet.value ~= '' then expiry.set(sheet.key, sheet.value, ttl) end
    return true
  end)
  if #conflicts > 0 then return redis.error_reply(STALE) end
  openLease(stateKey, 'lease', nowInMilliseconds()).take() -- a large fold outlasts one lease
  return {session.count(), conflicts}
end

-- Adds members to the list of busy pages.
function steps.busy()
  local KEPT_PAGES, BUSY_TTL = 2000, 2 * 86400
  local members = takeArgList(argsLeft())
  local listed = tonumber(call('HGET', stateKey, 'busy') or 0)
  for _, member in ipairs(members) do
    listed = listed + 1
    try('ZADD', busyKey, digits(listed), member) -- a damaged list only keeps pages in sheets
  end
  try('ZREMRANGEBYSCORE', busyKey, '-inf', digits(listed - KEPT_PAGES))
  expiry.expire(busyKey, BUSY_TTL)
  call('HSET', stateKey, 'busy', digits(listed))
  session.count()
end

-- Appends to the journal again the users whom a damaged sheet cannot take.
function steps.park()
  local changes, token, journalTTL = takeArgs(3)
  appendRecord(journal, newTag(token), changes, true)
  expiry.expire(journalKey, journalTTL)
  session.count()
end

-- Moves the fold mark, notes what decides when the next fold is due, and ends the lease and the session.
function steps.finish()
  local foldedAt, foldBytes = takeArgs(2)
  call('HSET', stateKey, 'folded', endOffset, 'folded_at', foldedAt, 'fold_bytes', foldBytes)
  call('HDEL', stateKey, 'lease')
  call('DEL', session.receiptKey)
end

return steps[stepName]() or {}
