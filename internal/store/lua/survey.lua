-- Reads the meta and parts of the registry.
-- KEYS: 1 meta, 2 events, then the registry key of each event.
-- ARGV: 1 is '1' to list the events.
-- Returns {meta, Redis's time in seconds, number of events, events, {pages}...}.
local events = {}
if ARGV[1] == '1' then events = redis.call('SMEMBERS', KEYS[2]) end
local reply = {redis.call('HGETALL', KEYS[1]), tonumber(redis.call('TIME')[1]), redis.call('SCARD', KEYS[2]), events}
for i = 3, #KEYS do
  reply[#reply + 1] = redis.call('HGETALL', KEYS[i])
end
return reply
