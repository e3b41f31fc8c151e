-- Replaces each page's two keys with one packed value, if neither has changed since it was read.
-- Returns {the conflicts}, as rewrite.lua has them.
local stateKey, expiryKey, indexKey = takeKeys(3)
local fallbackTTL = takeArgs(1) -- for a page that has lost its own

local expiry = openExpiry(stateKey, expiryKey)

local function setPacked(packedKey, plainKey, value)
  local ttl = math.max(call('TTL', packedKey), call('TTL', plainKey))
  if ttl >= 0 then
    expiry.set(packedKey, value, digits(math.max(ttl, 1)))
  elseif expiry.list(packedKey, fallbackTTL, 'NX') then -- NX keeps the time at which the plain key was due
    call('SET', packedKey, value)
  else
    call('SET', packedKey, value, 'EX', fallbackTTL)
  end
end

local conflicts = rewritePages(function(page)
  local indexMember, plainSHA1 = takeArgs(2)
  local bits = try('GET', page.plainKey) or ''
  if failed(bits) or redis.sha1hex(bits) ~= plainSHA1 then return false end
  if not hasHeader(try, page.key, page.header) then return false end
  call('ZREM', indexKey, indexMember)
  -- There is no value if the plain key adds nobody.
  if page.value ~= '' then setPacked(page.key, page.plainKey, page.value) end
  call('DEL', page.plainKey)
  return true
end)
return {conflicts}
