-- Takes pairs from a holder on behalf of an erase, unless they have joined again since they were read.
local holderName = takeArgs(1)
local state = openState(holderName)
local holderKey = takeKeys(1)
local offered = takePairs()
local times = takeArgList(#offered.texts)

if not state.holder then return {} end
changePairs(state, holderKey, NO_PAIRS, choosePairs(holderKey, offered, true, times))
state.saveHolder()
state.save()
return {}
