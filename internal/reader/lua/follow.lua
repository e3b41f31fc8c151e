-- Tells a reader what is new in a lane's journal.
-- KEYS: 1 lane state, 2 names, 3 the journal, 4 the users being erased.
-- ARGV: 1 proofs, 2 the reader's offset or -1, 3 its tag, 4 the most bytes to return,
--       5 the fold mark that it has seen, 6 its line.
-- Returns {epoch, write stamp, head, its tag, fold mark, restarted, {records}, {users being erased}, undone}.
-- The records follow the reader's position. If that is unknown, trimmed away
-- or far behind, restarted is 1 and they follow the fold mark. Undone is the
-- reader's line if Redis has lost something that the reader saw, and else 0.
if ARGV[1] ~= '' and not proven(KEYS[2], ARGV[1]) then return redis.error_reply(STALE) end
local state, offset, records = journalState(), tonumber(ARGV[2]), {}
local undone = state.folded < tonumber(ARGV[5])
local restarted = undone
if not undone and (offset ~= state.head or ARGV[3] ~= state.last) then
  local start = ARGV[2] .. ' ' .. ARGV[3] .. ' '
  if offset >= 0 and offset >= state.folded - KEPT_BYTES then records = recordsAfter(KEYS[3], offset, ARGV[4]) end
  restarted = string.sub(records[1] or '', 1, #start) ~= start
  undone = restarted and offset >= state.folded -- where nothing is ever trimmed
end
if restarted then records = recordsAfter(KEYS[3], state.folded, ARGV[4]) end
return {state.epoch, state.written, state.head, state.last, state.folded, restarted and 1 or 0, records,
  call('SMEMBERS', KEYS[4]), undone and tonumber(ARGV[6]) or 0}
