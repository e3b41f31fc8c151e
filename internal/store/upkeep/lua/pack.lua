-- Replaces each page's two keys with one packed value, if neither has changed since it was read.
-- Returns {the index members of the pages that had changed}.
local stateKey, expiryKey, indexKey = takeKeys(3)
local fallbackTTL = takeArgs(1) -- for a page that has lost its own

local expiry = openExpiry(stateKey, expiryKey)

local function setPacked(packedKey, plainKey, value)
  local ttl = math.max(call('TTL', packedKey), call('TTL', plainKey))
  if ttl >= 0 then
    expiry.set(packedKey, value, digits(math.max(ttl, 1)))
  elseif expiry.list(packedKey, fallbackTTL, 'NX') then -- it stays due when the plain key was
    call('SET', packedKey, value)
  else
    call('SET', packedKey, value, 'EX', fallbackTTL)
  end
end

local changed = {}
while keysLeft() > 0 do
  local packedKey, plainKey = takeKeys(2)
  -- The value is '' if the plain key adds nobody.
  local indexMember, expectedHeader, expectedPlainSHA1, value = takeArgs(4)
  local bits = try('GET', plainKey) or ''
  local isUnchanged = not failed(bits) and redis.sha1hex(bits) == expectedPlainSHA1
    and try('GETRANGE', packedKey, 0, HEADER_END) == expectedHeader
  if isUnchanged then
    call('ZREM', indexKey, indexMember)
    if value ~= '' then setPacked(packedKey, plainKey, value) end
    call('DEL', plainKey)
  else
    changed[#changed + 1] = indexMember
  end
end
return {changed}
