-- Helpers that are put in front of every script.

local STALE = 'STALE the lane is not as this process remembers it'

local try = redis.pcall

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

-- Is redis.call, except that a WRONGTYPE error says which of KEYS it is about.
local function call(command, key, ...)
  local reply = try(command, key, ...)
  if not failed(reply) then return reply end
  if string.find(reply.err, 'WRONGTYPE', 1, true) then
    for i = 1, #KEYS do
      if KEYS[i] == key then error('WRONGTYPE in key ' .. i) end
    end
  end
  return redis.call(command, key, ...) -- fails again, in Redis's own words
end

-- Returns a text that no other run of a script has, even one with the same token.
local function unique(token)
  local now = redis.call('TIME')
  return token .. '.' .. now[1] .. '.' .. now[2]
end

