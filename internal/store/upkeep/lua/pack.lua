-- Replaces each page's two keys with one packed value, if neither has changed.
-- KEYS: 1 lane state, 2 the expiry list, 3 the index of plain pages, then (packed, plain) for each page.
-- ARGV: 1 the TTL for a page that has lost its own, then for each page: its
--       index member, the packed header and the plain key's SHA-1 as they
--       were read, and the new value or '' if the plain key adds nobody.
-- Returns the members of the pages that had changed.
local changed, expiry = {}, openExpiry(KEYS[2])
for i = 4, #KEYS, 2 do
  local packed, plain, arg = KEYS[i], KEYS[i + 1], 2 * i - 6
  local bits = try('GET', plain) or ''
  if not failed(bits) and redis.sha1hex(bits) == ARGV[arg + 2]
    and try('GETRANGE', packed, 0, HEADER_END) == ARGV[arg + 1] then
    call('ZREM', KEYS[3], ARGV[arg])
    if ARGV[arg + 3] ~= '' then
      local ttl = math.max(call('TTL', packed), call('TTL', plain))
      if ttl >= 0 then
        expiry.set(packed, ARGV[arg + 3], string.format('%d', math.max(ttl, 1)))
      elseif expiry.list(packed, ARGV[1], 'NX') then -- it stays due when the plain key was
        call('SET', packed, ARGV[arg + 3])
      else
        call('SET', packed, ARGV[arg + 3], 'EX', ARGV[1])
      end
    end
    call('DEL', plain)
  else
    changed[#changed + 1] = ARGV[arg]
  end
end
return {changed}
