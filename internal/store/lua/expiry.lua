-- Helpers for the scripts that give keys a lifetime.
--
-- A volatile-* policy evicts only keys that have a TTL. So in a lane whose state has no_ttl, only minutes,
-- hours, summaries and scratch keys get one. For the others, the lane's expiry list then says when it is due.

-- Returns the member of the expiry list that stands for a key, or nil if the key always has a TTL.
-- A page's two keys share a member, and so do the sheets of a page.
local function expiryMember(key)
  local name = string.match(key, '}:(.*)')
  local kind, place = string.match(name, '^(%a+):(.*)')
  if kind ~= 'plain' and kind ~= 'packed' and kind ~= 'sheet' then return name end
  if string.sub(place, 1, 1) ~= 'd' then return nil end
  if kind == 'sheet' then return 'sheets:' .. string.match(place, '^(.*):') end
  return 'page:' .. place
end

local function openExpiry(stateKey, listKey)
  local noTTL = call('HGET', stateKey, 'no_ttl')
  local now = noTTL and nowInSeconds()
  local expiry = {}

  -- Puts a key on the list, and reports whether it may therefore go without a TTL.
  -- Any further arguments are options of ZADD.
  function expiry.list(key, seconds, ...)
    local member = noTTL and tonumber(seconds) > 0 and expiryMember(key)
    if not member then return false end
    local arguments = {...}
    table.insert(arguments, digits(now + seconds))
    table.insert(arguments, member)
    return not failed(try('ZADD', listKey, unpack(arguments)))
  end

  -- Works like EXPIRE. A user who may not PERSIST renews a TTL that is already there.
  function expiry.expire(key, seconds)
    if not expiry.list(key, seconds) then
      call('EXPIRE', key, seconds)
    elseif call('TTL', key) >= 0 then
      -- Whoever gave the journal a TTL has given days one too.
      if expiryMember(key) == 'journal' then call('HSET', stateKey, 'ttl_seen', '1') end
      if failed(try('PERSIST', key)) then call('EXPIRE', key, seconds) end
    end
  end

  -- Works like expire for a key that is written often. It leaves a TTL that is nearly right, since Redis
  -- passes each EXPIRE on to its append-only file and its replicas. A caller who knows the key's TTL may give it.
  function expiry.renew(key, seconds, ttl)
    local slack = math.min(60, tonumber(seconds) / 20)
    if noTTL or math.abs((ttl or call('TTL', key)) - tonumber(seconds)) > slack then expiry.expire(key, seconds) end
  end

  -- Works like SET with EX.
  function expiry.set(key, value, seconds)
    if expiry.list(key, seconds) then
      redis.call('SET', key, value)
    else
      redis.call('SET', key, value, 'EX', seconds)
    end
  end

  return expiry
end
