-- A lease is a field of a hash that says when a process was last at work on a task. It only saves work: a failover
-- can keep a lease and lose the work, so every task must be correct if two processes do it at once.
--
-- now is Redis's time in the unit that the field is stored in. A lease's length has the same unit.
local function openLease(key, field, now)
  local lease = {}

  -- A time that is far ahead counts as run out too, since a failover can bring a server whose clock is behind.
  function lease.isHeld(length)
    local takenAt = tonumber(call('HGET', key, field) or 0)
    return math.abs(tonumber(now) - takenAt) < tonumber(length)
  end

  function lease.take()
    call('HSET', key, field, digits(tonumber(now)))
  end

  return lease
end
