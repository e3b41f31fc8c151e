-- Helpers that are put in front of every script.

local STALE = 'STALE the lane is not as this process remembers it'

-- A script reads its inputs in order, into named variables:
--
--   local state, journal = takeKeys(2)
--   local token = takeArgs(1)
--
-- Each call goes on where the last one ended, so a shared opening can take its
-- own inputs and no file has to know how many another one took. No other file
-- may touch KEYS or ARGV.
local keysTaken, argsTaken = 0, 0

local function takeKeys(count)
  keysTaken = keysTaken + count
  return unpack(KEYS, keysTaken - count + 1, keysTaken)
end

local function takeArgs(count)
  argsTaken = argsTaken + count
  return unpack(ARGV, argsTaken - count + 1, argsTaken)
end

-- These two return a list, which may be long.
local function takeKeyList(count)
  keysTaken = keysTaken + count
  return {unpack(KEYS, keysTaken - count + 1, keysTaken)}
end

local function takeArgList(count)
  argsTaken = argsTaken + count
  return {unpack(ARGV, argsTaken - count + 1, argsTaken)}
end

local function keysLeft() return #KEYS - keysTaken end
local function argsLeft() return #ARGV - argsTaken end

local try = redis.pcall

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

-- Works like redis.call, except that a WRONGTYPE error says which of KEYS it is about.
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

-- Reports whether this server is a replica, which would answer from what it has copied so far.
-- It removes a field that never exists, which only a replica refuses. INFO would tell too,
-- but some hosts and users may not run it, so it is only for a user who may not write.
local function isReplica()
  local refusal = failed(try('HDEL', KEYS[1], ''))
  if not refusal or string.find(refusal, 'WRONGTYPE', 1, true) then return false end
  local info = try('INFO', 'replication')
  return string.find(refusal, 'READONLY', 1, true) or (type(info) == 'string' and string.find(info, 'role:slave', 1, true))
end

-- Writes a whole number in full. Lua would give a large one an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

-- These three read Redis's clock. The seconds are digits, and the others are numbers.
local function nowInSeconds()
  return redis.call('TIME')[1]
end

local function nowInMilliseconds()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function nowInMicroseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- Returns a text that no other run of a script has, even one with the same token.
local function unique(token)
  local now = redis.call('TIME')
  return token .. '.' .. now[1] .. '.' .. now[2]
end

