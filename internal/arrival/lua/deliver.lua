-- Leases entries to the caller: new ones, and those whose lease has run out. Returns {the entries as by appendEntries}.
--
-- Arrivals that always fail must not keep others waiting. So new entries get half of the places, and every other
-- odd one, and the search for expired ones goes on from where the last has ended.
local wantedID = takeArgs(1)
local limit = tonumber(takeArgs(1))

local id, lease, cursor, turn = unpack(call('HMGET', stateKey, 'id', 'lease', 'cursor', 'turn'))
if id ~= wantedID or call('XLEN', streamKey) == 0 then return {{}} end
cursor, turn = cursor or '-', tonumber(turn or 0)

-- One more than can be delivered is listed, to be the next cursor.
local expired, isListed = {}, {}
local function listExpired(start)
  for _, pending in ipairs(call('XPENDING', streamKey, GROUP, 'IDLE', lease, start, '+', limit + 1)) do
    if not isListed[pending[1]] then expired[#expired + 1] = pending[1] end
    isListed[pending[1]] = true
  end
end
listExpired(cursor)
if cursor ~= '-' and #expired <= limit then listExpired('-') end

local delivered = {}
local roomForNew = limit - math.min(#expired, math.floor((limit + turn) / 2))
if roomForNew > 0 then
  local read = redis.call('XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', roomForNew, 'STREAMS', streamKey, '>')
  if read and read[1] then appendEntries(delivered, read[1][2]) end
end

if #expired > 0 then
  local count = math.min(#expired, limit - #delivered / 3)
  if count > 0 then appendEntries(delivered, call('XCLAIM', streamKey, GROUP, CONSUMER, 0, unpack(expired, 1, count))) end
  call('HSET', stateKey, 'cursor', expired[count + 1] or '-', 'turn', 1 - turn)
end
return {delivered}
