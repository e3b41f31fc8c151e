-- Reads from some holders the pairs that are wanted, or without any all pairs. It may return more than those.
-- Returns two items for each holder: 1 if it is too large for that, and its pairs, each followed by the time of its join.
takeKeys(1) -- the state, for the check for a replica
local small = tonumber((takeArgs(1)))
local wanted = takeArgList(argsLeft())

local function readWanted(holderKey)
  local fields = {}
  for i, since in ipairs(call('HMGET', holderKey, unpack(wanted))) do
    if since then
      fields[#fields + 1] = wanted[i]
      fields[#fields + 1] = since
    end
  end
  return fields
end

local reply = {}
while keysLeft() > 0 do
  local holderKey = takeKeys(1)
  local isLarge, fields = 0, {}
  if wanted[1] and (#wanted <= small or call('HLEN', holderKey) > small) then
    fields = readWanted(holderKey)
  elseif call('HLEN', holderKey) <= small then
    fields = call('HGETALL', holderKey)
  else
    isLarge = 1
  end
  reply[#reply + 1] = isLarge
  reply[#reply + 1] = fields
end
return reply
