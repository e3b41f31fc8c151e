-- Deletes the keys of some events and holders of a damaged state, and returns the next ones. When none
-- are left, it begins a new epoch. A state that is not damaged, which another process has wiped, stays.
local stateKey, leasesKey, changesKey, eventsKey, sharedKey = takeKeys(5)
local most, eventCount, holderCount = takeArgs(3)
local events, holders = takeArgList(eventCount), takeArgList(holderCount)
local keys = takeKeyList(keysLeft())

if call('HEXISTS', stateKey, 'damaged') == 0 then return {{}, {}} end
-- Readers load again, and keep those who are merely absent for a while.
local now = digits(nowInMilliseconds())
call('HSET', stateKey, 'epoch', unique('e'), 'lost_at', now)

if keys[1] then call('UNLINK', unpack(keys)) end
if events[1] then call('ZREM', eventsKey, unpack(events)) end
if holders[1] then call('ZREM', leasesKey, unpack(holders)) end

events = call('ZRANGE', eventsKey, '0', digits(most - 1))
holders = call('ZRANGE', leasesKey, '0', digits(most - 1))
if not events[1] and not holders[1] then
  call('UNLINK', stateKey, changesKey, sharedKey)
  call('HSET', stateKey, 'epoch', unique('w'), 'head', '0-0', 'lost_at', now, 'rebuilt', '1')
end
return {events, holders}
