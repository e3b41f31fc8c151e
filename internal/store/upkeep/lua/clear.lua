-- Takes users out of pages. Returns {the numbers of the pages whose packed key or sheet had changed}.
-- KEYS: 4 a set of users being erased, then for each page its packed and plain keys, or its sheet.
-- ARGV: 6 the members that the set must still have, a line each, then for each page the header
--       as it was read, the new value or '' to leave it, and the
--       offsets to clear in its plain key, in three bytes each, or '-' for a sheet.
function steps.clear()
  for member in string.gmatch(ARGV[6], '[^\n]+') do
    if call('SISMEMBER', KEYS[4], member) == 0 then return redis.error_reply(STALE) end
  end
  noteUnlistedChange()
  local changed, key = {}, 5
  for arg = 7, #ARGV, 3 do
    local packed, offsets = KEYS[key], ARGV[arg + 2]
    local plain = offsets ~= '-' and KEYS[key + 1]
    key = key + (plain and 2 or 1)
    for at = 1, plain and #offsets or 0, 3 do
      local high, middle, low = string.byte(offsets, at, at + 2)
      local offset = digits(high * 65536 + middle * 256 + low)
      if call('GETBIT', plain, offset) == 1 then call('SETBIT', plain, offset, '0') end
    end
    if call('GETRANGE', packed, 0, HEADER_END) ~= ARGV[arg] then
      changed[#changed + 1] = (arg - 7) / 3
    elseif ARGV[arg + 1] ~= '' then
      call('SET', packed, ARGV[arg + 1], 'KEEPTTL')
    end
  end
  return {changed}
end

-- Deletes all the step's keys.
function steps.delete()
  noteUnlistedChange()
  for i = 4, #KEYS do
    call('DEL', KEYS[i])
  end
end

return runStep()
