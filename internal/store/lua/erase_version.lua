-- Gives a lane a new erase version, and returns it. Every writer's session guards that field,
-- so each writer is refused until it has read the lane's erase log.
local function advanceEraseVersion(stateKey)
  local now = nowInMicroseconds()
  local version = digits(math.max(now, tonumber(call('HGET', stateKey, 'erased') or 0) + 1))
  call('HSET', stateKey, 'erased', version)
  return version
end
