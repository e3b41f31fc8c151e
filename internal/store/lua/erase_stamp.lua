-- Makes every writer catch up before it writes to the lane again. KEYS[1] is the lane's state.
local function advanceEraseStamp()
  local time = redis.call('TIME')
  local stamp = string.format('%.0f', math.max(time[1] * 1000000 + time[2], tonumber(call('HGET', KEYS[1], 'erased') or 0) + 1))
  call('HSET', KEYS[1], 'erased', stamp)
  return stamp
end

