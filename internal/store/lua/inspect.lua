-- Tells a process what has happened to a lane.
-- Returns {a part of the erase log, 1 if more follows, the time in microseconds, receipt, epoch, the erase version
-- up to which the log has been read, 1 if the dictionary has the versions, {busy pages}, how far those go,
-- the retention's revision, the journal's head, 1 if the lane has no_ttl}.
local stateKey, receiptKey, namesKey, logKey, busyKey, expiryKey = takeKeys(6)
local dictionaryVersions, knownEraseVersion = takeArgs(2)
local oldestMarkAge = takeArgs(1) -- in microseconds, of the oldest mark that the process could hold
local receiptTTL = takeArgs(1)
local busyRead = takeArgs(1) -- how far the process has read the busy list, or -1 to leave it
local metaHasNoTTL = takeArgs(1) == '1'
local erasesWaitMilliseconds = takeArgs(1) -- for how long new erases should wait

local MOST_ERASES, MOST_BUSY = 1000, 500
local epoch, eraseVersion, busyListed, keepRevision, head, noTTL, erasesWaitUntil =
  unpack(call('HMGET', stateKey, 'epoch', 'erased', 'busy', 'keep_revision', 'head', 'no_ttl', 'erases_wait'))
if metaHasNoTTL and not noTTL then try('HSET', stateKey, 'no_ttl', '1') end
if erasesWaitMilliseconds ~= '0' then
  local wanted = nowInMilliseconds() + erasesWaitMilliseconds
  if wanted > tonumber(erasesWaitUntil or 0) then try('HSET', stateKey, 'erases_wait', digits(wanted)) end
end

local receipt = tonumber(call('GET', receiptKey) or 0)
if receipt > 0 and (metaHasNoTTL or call('TTL', receiptKey) < receiptTTL / 2) then
  openExpiry(stateKey, expiryKey).expire(receiptKey, receiptTTL)
end

-- A log that has outlived the state gets a new version, so that every writer reads it.
if not eraseVersion and call('ZRANGEBYSCORE', logKey, '-inf', '+inf', 'LIMIT', 0, 1)[1] then
  eraseVersion = digits(nowInMicroseconds())
  call('HSET', stateKey, 'erased', eraseVersion)
end

local log, hasMore, now = {}, 0, 0
if eraseVersion and eraseVersion ~= knownEraseVersion then
  now = nowInMicroseconds()
  local after = now - oldestMarkAge
  -- A version that went back belongs to a log that lost its tail, which is read again in full.
  if knownEraseVersion ~= '' and tonumber(knownEraseVersion) < tonumber(eraseVersion) then
    after = math.max(after, tonumber(knownEraseVersion))
  end
  log, hasMore = readEraseLog(logKey, digits(after), MOST_ERASES)
  if hasMore == 1 then eraseVersion = digits(tonumber(log[#log])) end
end

local busy = {}
busyListed = tonumber(busyListed or 0)
if tonumber(busyRead) >= 0 and tonumber(busyRead) ~= busyListed then
  local after = tonumber(busyRead) < busyListed and busyRead or '0'
  local list = try('ZRANGEBYSCORE', busyKey, '(' .. after, '+inf', 'WITHSCORES', 'LIMIT', 0, MOST_BUSY)
  for i = 1, failed(list) and 0 or #list / 2 do
    busy[i] = list[2 * i - 1]
  end
  if #busy == MOST_BUSY then busyListed = tonumber(list[#list]) end
end

return {
  log, hasMore, now, receipt, epoch or '', eraseVersion or '',
  hasVersions(namesKey, dictionaryVersions) and 1 or 0, busy, busyListed,
  tonumber(keepRevision or 0), tonumber(head or 0), noTTL and 1 or 0,
}
