-- One script of a fold: some of its sheets, or its end.
-- KEYS: 1 lane state, 2 this fold's receipt, 3 the journal, 4 the busy list, 5 the expiry list, then sheets.
-- ARGV: 1 how many scripts came before, 2 the fold mark and 3 the erase stamp as they
--       were read, 4 the end and 5 the tag of the last record, 6 the step, then its own:
--   sheets  (expected-header value ttl)...    an empty value only checks the sheet
--   busy    member...
--   park    changes token ttl    logs again what a damaged sheet cannot take
--   finish
-- Each script counts only if it did all its work, so the last one moves the
-- fold mark only if every sheet was written, and no failover has undone one.
local state = journalState()
if tonumber(call('GET', KEYS[2]) or 0) ~= tonumber(ARGV[1]) or state.folded ~= tonumber(ARGV[2])
  or (call('HGET', KEYS[1], 'erased') or '') ~= ARGV[3] then
  return redis.error_reply(STALE)
end
-- The receipt shows that later scripts see the same records as the first.
if ARGV[1] == '0' and ARGV[5] ~= state.last then
  local record = call('ZRANGEBYSCORE', KEYS[3], ARGV[4], ARGV[4])[1] or ''
  if string.match(record, '^%d+ %x* (%x+)\n') ~= ARGV[5] then return redis.error_reply(STALE) end
end

local step, expiry = ARGV[6], openExpiry(KEYS[5])
if step == 'sheets' then
  for i = 6, #KEYS do
    local arg = 7 + 3 * (i - 6)
    if try('GETRANGE', KEYS[i], '0', HEADER_END) ~= ARGV[arg] then return redis.error_reply(STALE) end
    if ARGV[arg + 1] ~= '' then expiry.set(KEYS[i], ARGV[arg + 1], ARGV[arg + 2]) end
  end
elseif step == 'busy' then
  local KEPT_PAGES, BUSY_TTL = 2000, 2 * 86400
  local listed = tonumber(call('HGET', KEYS[1], 'busy') or 0)
  for arg = 7, #ARGV do
    listed = listed + 1
    try('ZADD', KEYS[4], digits(listed), ARGV[arg]) -- a spoilt list only keeps pages in sheets
  end
  try('ZREMRANGEBYSCORE', KEYS[4], '-inf', digits(listed - KEPT_PAGES))
  expiry.expire(KEYS[4], BUSY_TTL)
  call('HSET', KEYS[1], 'busy', digits(listed))
elseif step == 'park' then
  append(KEYS[3], state, newTag(ARGV[8]), ARGV[7], true)
  expiry.expire(KEYS[3], ARGV[9])
else
  call('HSET', KEYS[1], 'folded', ARGV[4])
  call('DEL', KEYS[2])
  return {}
end
expiry.set(KEYS[2], digits(ARGV[1] + 1), 600)
return {}
