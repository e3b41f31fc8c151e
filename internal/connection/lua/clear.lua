-- Takes some pairs from a holder whose lease has run out, or that is being released, and with its last pair
-- deletes the holder. A release quotes the holder's record, so that a late one spares a holder that has called since.
-- Returns 'gone', 'more', or 'alive' if the holder is not to be cleared.
local holderName = takeArgs(1)
local state = openState(holderName)
local holderKey = takeKeys(1)
local releasedRecord = takeArgs(1)
local offered = takePairs()

local holder = state.holder
if not holder and call('ZSCORE', state.leasesKey, holderName) then state.noteDamage() end
if not holder or state.isDamaged then return {'gone'} end

if holder.version ~= CLEARING then
  local clock = state.tick()
  local hasRunOut = tonumber(call('ZSCORE', state.leasesKey, holderName) or 0) <= clock
  if not hasRunOut and releasedRecord ~= state.record then return {'alive'} end
  holder.version = CLEARING
  call('ZADD', state.leasesKey, 'XX', '0', holderName) -- so that any process carries on if this one ends
end
if releasedRecord == '' then openLease(state.key, 'clearing_at', state.now).take() end

changePairs(state, holderKey, NO_PAIRS, choosePairs(holderKey, offered, true))
local size = call('HLEN', holderKey)
if size ~= holder.size then state.noteDamage() end
if size == 0 then state.deleteHolder() else state.saveHolder() end
state.save()
return {size == 0 and 'gone' or 'more'}
