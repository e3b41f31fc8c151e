-- Helpers that are put in front of every script of this package.

-- Reports whether the dictionary still holds each "block:tag" in proofs. A
-- tag is written with the names of one allocation, so finding it shows that
-- every ordinal up to there still means the same user.
local function proven(names, proofs)
  for block, tag in string.gmatch(proofs, '(%d+):(%x+)') do
    local lines = call('HGET', names, block)
    if not lines or not string.find(lines, '\t' .. tag, 1, true) then
      return false
    end
  end
  return true
end

-- The opening of a script that writes on a process's behalf.
-- KEYS: 1 lane state, 2 receipt, 3 names.
-- ARGV: 1 receipt, 2 epoch, 3 erase stamp and 4 proofs as the process knows
--       them, 5 a token, 6 the receipt's TTL.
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
  call('EXPIRE', KEYS[2], ARGV[6])
  if not state[1] then
    state[1] = unique(ARGV[5])
    call('HSET', KEYS[1], 'epoch', state[1])
  end
  return {receipt, state[1]}
end

