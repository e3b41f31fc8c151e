-- Moves the leases' clock, and hands out holders whose lease has run out to one process at a time.
-- It writes nothing while there are no holders.
-- Returns whether the keys are damaged, the milliseconds until the first lease runs out or -1, and the holders.
local state = openState()
local isClearer, turnLength, most = takeArgs(3)

local clock = state.tick()
if state.isDamaged then return {1, 0, {}} end
if state.holders == 0 then return {0, -1, {}} end

local overdue = {}
local turn = openLease(state.key, 'clearing_at', state.now)
if isClearer == '1' or not turn.isHeld(turnLength) then
  overdue = call('ZRANGEBYSCORE', state.leasesKey, '-inf', digits(clock), 'LIMIT', '0', most)
  if overdue[1] then
    turn.take()
  elseif isClearer == '1' then
    call('HDEL', state.key, 'clearing_at')
  end
end
state.save()
return {0, state.untilFirstEnd(), overdue}
