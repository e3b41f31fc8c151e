-- The steps that take users, or whole keys, out of pages.
local job = openJob()
local steps = {}

-- Clears the offsets, of three bytes each, in a plain key. It neither creates nor grows the key.
local function clearBits(plainKey, offsets)
  for at = 1, #offsets, 3 do
    local high, middle, low = string.byte(offsets, at, at + 2)
    local offset = string.format('%d', high * 65536 + middle * 256 + low)
    if call('GETBIT', plainKey, offset) == 1 then call('SETBIT', plainKey, offset, '0') end
  end
end

-- Takes users out of pages. Returns {the numbers of the pages whose packed key or sheet had changed}.
function steps.clear()
  local erasingKey = takeKeys(1)
  local stillErasing = takeArgs(1) -- the members that the set must still have, a line each
  for member in string.gmatch(stillErasing, '[^\n]+') do
    if call('SISMEMBER', erasingKey, member) == 0 then return redis.error_reply(STALE) end
  end
  job.noteUnlistedChange()

  local changed, number = {}, 0
  while argsLeft() > 0 do
    local packedKey = takeKeys(1)
    -- A value of '' leaves the packed key as it is. The offsets are '-' for a sheet, which has no plain key.
    local expectedHeader, value, offsets = takeArgs(3)
    if offsets ~= '-' then
      local plainKey = takeKeys(1)
      clearBits(plainKey, offsets)
    end
    if call('GETRANGE', packedKey, 0, HEADER_END) ~= expectedHeader then
      changed[#changed + 1] = number
    elseif value ~= '' then
      call('SET', packedKey, value, 'KEEPTTL')
    end
    number = number + 1
  end
  return {changed}
end

-- Deletes keys.
function steps.delete()
  local keys = takeKeyList(keysLeft())
  job.noteUnlistedChange()
  for _, key in ipairs(keys) do
    call('DEL', key)
  end
end

return job.run(steps)
