-- One lane's part in an upgrade to format 2.
-- KEYS: 1 lane state.
-- ARGV: 1 is '1' to upgrade, and otherwise only to look.
-- Returns {seconds since the first release last wrote here, or -1}.
local state = call('HMGET', KEYS[1], 'written', 'released', 'upgraded')
local releasedAt = releasedWrite(state[1] or '') or state[2]
if ARGV[1] == '1' and not state[3] then
  -- The first release writes whatever the format, but not with a stale erase stamp.
  call('HSET', KEYS[1], 'format', '2', 'upgraded', advanceEraseStamp())
end
return {releasedAt and math.max(0, redis.call('TIME')[1] - releasedAt) or -1}
