-- Tells a reader what is new in the journals of some lanes. Every warm query
-- runs it, so it does no more than it must, and returns few items in a flat list.
-- KEYS: for each lane: its state, journal, names, and the users being erased.
-- ARGV: 1 the bytes after which to stop, 2 the bytes for each lane, then for each lane:
--       proofs, and the reader's offset, or '' for the fold mark.
-- Returns for each lane, until it stops: 'head its-tag fold-mark epoch write-stamp users-being-erased...',
-- the number of records, and those.
local room, laneBytes, reply, items = tonumber(ARGV[1]), tonumber(ARGV[2]), {}, 0
for key = 1, #KEYS, 4 do
  local proofs, offset = ARGV[(key + 5) / 2], ARGV[(key + 7) / 2]
  if proofs ~= '' and not proven(KEYS[key + 2], proofs) then return redis.error_reply(STALE) end
  local state = call('HMGET', KEYS[key], 'head', 'last', 'folded', 'epoch', 'written', 'erased')
  if offset == '' then offset = state[3] or '0' end
  local records = offset ~= state[1] and recordsAfter(KEYS[key + 1], offset, laneBytes) or {}
  state[6] = state[6] and table.concat(call('SMEMBERS', KEYS[key + 3]), ' ') or ''
  for i = 1, 5 do state[i] = state[i] or '' end
  reply[items + 1], reply[items + 2] = table.concat(state, ' '), #records
  for i = 1, #records do reply[items + 2 + i] = records[i] end
  items, room = items + 2 + #records, room - #(records[1] or '') -- only a first record can pass a lane's bytes
  if room < 0 then break end
end
return reply
