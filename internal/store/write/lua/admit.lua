-- The opening of a script that writes on a process's behalf.
-- KEYS: 1 lane state, 2 receipt, 3 names, 4 the expiry list.
-- ARGV: 1 receipt, 2 epoch, 3 erase stamp and 4 proofs as the process knows
--       them, 5 a token, 6 the receipt's TTL.
local expiry = openExpiry(KEYS[4])

-- Returns the new receipt, or nil if the process must catch up first. INCR is
-- the first write, so a full or read-only Redis refuses the script whole.
local function admit()
  local state = call('HMGET', KEYS[1], 'epoch', 'erased')
  if tonumber(call('GET', KEYS[2]) or 0) < tonumber(ARGV[1])
    or (ARGV[2] ~= '' and state[1] ~= ARGV[2])
    or (state[2] or '') ~= ARGV[3]
    or not proven(KEYS[3], ARGV[4]) then
    return nil
  end
  local receipt = call('INCR', KEYS[2])
  expiry.expire(KEYS[2], ARGV[6])
  if not state[1] then
    state[1] = unique(ARGV[5])
    call('HSET', KEYS[1], 'epoch', state[1])
  end
  return {receipt, state[1]}
end

